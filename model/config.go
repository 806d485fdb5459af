package model

import (
	"slices"

	"prism/gguf"
)

const (
	maxLayers   = 1024
	maxHeadSize = 1024
)

// Config is a model's architecture and dimensions.
type Config struct {
	Architecture string // llama, qwen2, qwen3 or qwen35
	Layers       int    // without multi-token prediction blocks, which are skipped
	Width        int    // of a hidden row
	FeedForward  int
	Vocabulary   int
	Context      int // the most tokens the model was trained on
	Heads        int
	KVHeads      int
	HeadSize     int
	Epsilon      float32 // of the RMS norms
	RoPE         RoPE
	// Recurrent tells for each layer whether it is Gated DeltaNet rather than attention.
	Recurrent []bool
	// DeltaNet is zero in a model with no recurrent layer.
	DeltaNet DeltaNet

	blocks int // in the file: the layers, then any for multi-token prediction
}

// DeltaNet is the shape of a Gated DeltaNet layer.
type DeltaNet struct {
	Taps       int // of the causal convolution
	KeyHeads   int
	ValueHeads int
	HeadSize   int
}

func (d DeltaNet) keyWidth() int   { return d.KeyHeads * d.HeadSize }
func (d DeltaNet) valueWidth() int { return d.ValueHeads * d.HeadSize }
func (d DeltaNet) channels() int   { return 2*d.keyWidth() + d.valueWidth() }

// An architecture lists how a family of models departs from the plain transformer.
type architecture struct {
	adjacentPairs bool // RoPE turns neighbours rather than a head's two halves
	headNorms     bool // queries and keys are normalised head by head
	gated         bool // the query projection also yields a gate on attention's output
	hybrid        bool // some layers are Gated DeltaNet
	rotatable     bool
	secondNorm    string // the name of the norm before the feed-forward branch
}

var architectures = map[string]architecture{
	"llama":  {adjacentPairs: true, rotatable: true, secondNorm: "ffn_norm"},
	"qwen2":  {secondNorm: "ffn_norm"},
	"qwen3":  {headNorms: true, rotatable: true, secondNorm: "ffn_norm"},
	"qwen35": {headNorms: true, gated: true, hybrid: true, rotatable: true, secondNorm: "post_attention_norm"},
}

// RecurrentLayers returns the number of Gated DeltaNet layers.
func (c *Config) RecurrentLayers() int {
	n := 0
	for _, recurrent := range c.Recurrent {
		if recurrent {
			n++
		}
	}
	return n
}

func readConfig(file *gguf.File) (Config, error) {
	name, err := readArchitecture(file)
	if err != nil {
		return Config{}, err
	}
	k := &keys{metadata: file.Metadata, prefix: name + "."}
	if optional(k, "expert_count", 0) > 0 {
		return Config{}, unsupported("it is a mixture of experts; choose a dense model")
	}
	c := Config{
		Architecture: name,
		Layers:       k.size("block_count") - optional(k, "nextn_predict_layers", 0),
		blocks:       k.size("block_count"),
		Width:        k.size("embedding_length"),
		FeedForward:  k.size("feed_forward_length"),
		Context:      k.size("context_length"),
		Heads:        k.size("attention.head_count"),
	}
	const epsilon = "attention.layer_norm_rms_epsilon"
	c.Epsilon = float32(k.positive(epsilon, required[float64](k, epsilon)))
	c.KVHeads = k.sizeOr("attention.head_count_kv", c.Heads)
	c.HeadSize = k.sizeOr("attention.key_length", c.Width/c.Heads)
	if embedding, ok := file.Tensor(embeddingName); ok {
		c.Vocabulary = embedding.Rows()
	}
	k.check(c.Layers >= 1 && c.Layers <= min(c.blocks, maxLayers), "block_count", "leaves %d layers, not 1 to %d", c.Layers, maxLayers)
	k.check(c.Heads%c.KVHeads == 0, "attention.head_count_kv", "is %d, which does not divide the %d heads", c.KVHeads, c.Heads)
	k.checkHeadSize("attention.key_length", c.HeadSize)
	k.check(k.sizeOr("attention.value_length", c.HeadSize) == c.HeadSize, "attention.value_length", "differs from the key length")
	if k.err != nil {
		return Config{}, k.err
	}
	c.RoPE = readRoPE(k, &c)
	c.Recurrent = make([]bool, c.Layers)
	if architectures[name].hybrid {
		readHybrid(k, &c)
	}
	return c, k.err
}

func (k *keys) checkHeadSize(name string, size int) {
	k.check(size >= 1 && size <= maxHeadSize, name, "is %d, not between 1 and %d", size, maxHeadSize)
}

// readArchitecture also names the files that are published beside a model and get mistaken for it.
func readArchitecture(file *gguf.File) (string, error) {
	k := &keys{metadata: file.Metadata}
	name, kind := required[string](k, "general.architecture"), optional(k, "general.type", "model")
	_, known := architectures[name]
	_, hasFirstLayer := file.Tensor("blk.0.attn_norm.weight")
	switch {
	case k.err != nil:
		return "", k.err
	case name == "clip" || kind == "mmproj":
		return "", unsupported("it is a vision projector (mmproj); choose the model file published beside it")
	case kind == "adapter":
		return "", unsupported("it is an adapter; open its base model and apply it to that")
	case slices.Contains([]string{"dspark", "dflash", "eagle3"}, name), !hasFirstLayer && k.has(name+".nextn_predict_layers"):
		return "", unsupported("it is a drafter, which cannot run alone; choose the model file published beside it")
	case !known:
		return "", unsupported("its architecture is %.40q; choose a llama, qwen2, qwen3 or qwen35 model", name)
	}
	return name, nil
}

func readHybrid(k *keys, c *Config) {
	if listed := "attention.recurrent_layers"; k.has(listed) {
		layers := required[[]bool](k, listed)
		k.check(copy(c.Recurrent, layers) == c.Layers, listed, "has %d entries for %d layers", len(layers), c.Layers)
	} else {
		interval := k.sizeOr("full_attention_interval", 4)
		for i := range c.Recurrent {
			c.Recurrent[i] = (i+1)%interval != 0
		}
	}
	if c.RecurrentLayers() == 0 {
		return
	}
	d := DeltaNet{
		Taps:       k.size("ssm.conv_kernel"),
		KeyHeads:   k.size("ssm.group_count"),
		ValueHeads: k.size("ssm.time_step_rank"),
		HeadSize:   k.size("ssm.state_size"),
	}
	k.checkHeadSize("ssm.state_size", d.HeadSize)
	k.check(d.ValueHeads%d.KeyHeads == 0, "ssm.group_count", "is %d, which does not divide the %d value heads", d.KeyHeads, d.ValueHeads)
	k.check(k.size("ssm.inner_size") == d.valueWidth(), "ssm.inner_size", "is not %d heads of %d", d.ValueHeads, d.HeadSize)
	c.DeltaNet = d
}
