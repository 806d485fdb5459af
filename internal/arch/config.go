package arch

import (
	"slices"

	"prism/gguf"
)

// Limits on a model's dimensions.
const (
	MaxLayers   = 1024
	MaxHeadSize = 1024
)

// The metadata keys, each under its architecture's name. RoPE's are in rope.go.
const (
	keyBlocks      = "block_count"
	keyDraftBlocks = "nextn_predict_layers"
	keyWidth       = "embedding_length"
	keyFeedForward = "feed_forward_length"
	keyContext     = "context_length"
	keyHeads       = "attention.head_count"
	keyKVHeads     = "attention.head_count_kv"
	keyKeySize     = "attention.key_length"
	keyValueSize   = "attention.value_length"
	keyEpsilon     = "attention.layer_norm_rms_epsilon"

	keyRecurrentLayers   = "attention.recurrent_layers"
	keyAttentionInterval = "full_attention_interval"
	keyDeltaTaps         = "ssm.conv_kernel"
	keyDeltaKeyHeads     = "ssm.group_count"
	keyDeltaValueHeads   = "ssm.time_step_rank"
	keyDeltaHeadSize     = "ssm.state_size"
	keyDeltaValueWidth   = "ssm.inner_size"
)

// Config is a model's architecture and dimensions.
type Config struct {
	Architecture string // the value of general.architecture
	Layers       int    // without multi-token prediction blocks
	Width        int    // of a hidden row
	FeedForward  int    // with experts, of all that a token uses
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
	// Blocks counts the layers and then the file's blocks for multi-token prediction.
	Blocks int
	// Experts is zero in a dense model.
	Experts Experts
	// Retrieval is zero in a model that neither embeds nor ranks texts.
	Retrieval Retrieval
}

// DeltaNet is the shape of a Gated DeltaNet layer.
type DeltaNet struct {
	Taps       int // of the causal convolution
	KeyHeads   int
	ValueHeads int
	HeadSize   int
}

// KeyWidth returns the width of a token's keys, and of its queries.
func (d DeltaNet) KeyWidth() int { return d.KeyHeads * d.HeadSize }

// ValueWidth returns the width of a token's values.
func (d DeltaNet) ValueWidth() int { return d.ValueHeads * d.HeadSize }

// Channels returns the width of what is convolved: queries, then keys, then values.
func (d DeltaNet) Channels() int { return 2*d.KeyWidth() + d.ValueWidth() }

// QueryWidth returns the outputs of an attention layer's query projection, gates included.
func (c *Config) QueryWidth() int {
	if FamilyOf(c.Architecture).Gated {
		return 2 * c.Heads * c.HeadSize
	}
	return c.Heads * c.HeadSize
}

// RecurrentLayers returns the number of Gated DeltaNet layers.
func (c *Config) RecurrentLayers() int {
	count := 0
	for _, recurrent := range c.Recurrent {
		if recurrent {
			count++
		}
	}
	return count
}

// RecurrentBetween returns the [Config.Recurrent] of a model in which every interval-th layer attends.
func RecurrentBetween(interval, layers int) []bool {
	recurrent := make([]bool, layers)
	for i := range recurrent {
		recurrent[i] = (i+1)%interval != 0
	}
	return recurrent
}

// ReadConfig reads and checks a file's metadata. [Bind] checks its tensors.
func ReadConfig(file *gguf.File) (Config, error) {
	name, err := readArchitecture(file)
	if err != nil {
		return Config{}, err
	}
	keys := &Keys{Metadata: file.Metadata, Prefix: name + "."}
	c := Config{Architecture: name}
	if embedding, ok := file.Tensor(EmbeddingName); ok {
		c.Vocabulary = embedding.Rows()
	}
	c.readSizes(keys)
	if keys.Err != nil { // what follows allocates by these sizes
		return Config{}, keys.Err
	}
	c.readRetrieval(file, keys)
	if !c.IsEncoder() {
		c.RoPE = readRoPE(keys, &c)
	}
	c.Recurrent = make([]bool, c.Layers)
	if FamilyOf(name).Hybrid {
		c.readRecurrent(keys)
	}
	if c.RecurrentLayers() > 0 {
		c.DeltaNet = readDeltaNet(keys)
	}
	return c, keys.Err
}

func (c *Config) readSizes(keys *Keys) {
	c.Blocks = keys.Size(keyBlocks)
	c.Layers = c.Blocks - Optional(keys, keyDraftBlocks, 0)
	c.Width = keys.Size(keyWidth)
	c.readFeedForward(keys)
	c.Context = keys.Size(keyContext)
	c.Heads = keys.Size(keyHeads)
	epsilon := Required[float64](keys, c.epsilonKey())
	keys.checkPositive(c.epsilonKey(), epsilon)
	c.Epsilon = float32(epsilon)
	c.KVHeads = c.readKVHeads(keys)
	c.HeadSize = keys.sizeOr(keyKeySize, c.Width/c.Heads)

	keys.Check(c.Layers >= 1 && c.Layers <= min(c.Blocks, MaxLayers),
		keyBlocks, "leaves %d layers, not 1 to %d", c.Layers, MaxLayers)
	keys.Check(c.Heads%c.KVHeads == 0,
		keyKVHeads, "is %d, which does not divide the %d heads", c.KVHeads, c.Heads)
	keys.checkRange(keyKeySize, c.HeadSize, MaxHeadSize)
	valueSize := keys.sizeOr(keyValueSize, c.HeadSize)
	keys.Check(valueSize == c.HeadSize, keyValueSize, "differs from the key length")
}

func (c *Config) readRecurrent(keys *Keys) {
	if heads := kvHeadsByLayer(keys); len(heads) >= c.Layers && slices.Contains(heads, 0) {
		for layer := range c.Recurrent {
			c.Recurrent[layer] = heads[layer] == 0
		}
		return
	}
	if !keys.Has(keyRecurrentLayers) {
		c.Recurrent = RecurrentBetween(keys.sizeOr(keyAttentionInterval, 4), c.Layers)
		return
	}
	// The list may go on to cover the blocks for multi-token prediction.
	listed := Required[[]bool](keys, keyRecurrentLayers)
	keys.Check(len(listed) >= c.Layers,
		keyRecurrentLayers, "has %d entries for %d layers", len(listed), c.Layers)
	copy(c.Recurrent, listed)
}

func readDeltaNet(keys *Keys) DeltaNet {
	d := DeltaNet{
		Taps:       keys.Size(keyDeltaTaps),
		KeyHeads:   keys.Size(keyDeltaKeyHeads),
		ValueHeads: keys.Size(keyDeltaValueHeads),
		HeadSize:   keys.Size(keyDeltaHeadSize),
	}
	keys.checkRange(keyDeltaHeadSize, d.HeadSize, MaxHeadSize)
	keys.Check(d.ValueHeads%d.KeyHeads == 0,
		keyDeltaKeyHeads, "is %d, which does not divide the %d value heads", d.KeyHeads, d.ValueHeads)
	keys.Check(keys.Size(keyDeltaValueWidth) == d.ValueWidth(),
		keyDeltaValueWidth, "is not %d heads of %d", d.ValueHeads, d.HeadSize)
	checkValueHeadOrder(keys, d)
	return d
}

// Metadata returns the keys that describe the configuration: the inverse of [ReadConfig]. Blocks and the
// optional fields of [RoPE] may be left zero.
func Metadata(c *Config) gguf.Metadata {
	keys := gguf.Metadata{
		keyBlocks:      uint32(max(c.Blocks, c.Layers)),
		keyWidth:       uint32(c.Width),
		keyFeedForward: uint32(c.FeedForward),
		keyContext:     uint32(c.Context),
		keyHeads:       uint32(c.Heads),
		keyKVHeads:     uint32(c.KVHeads),
		keyKeySize:     uint32(c.HeadSize),
		keyValueSize:   uint32(c.HeadSize),
		c.epsilonKey(): c.Epsilon,
	}
	if c.Blocks > c.Layers {
		keys[keyDraftBlocks] = uint32(c.Blocks - c.Layers)
	}
	c.RoPE.addKeys(keys)
	c.Experts.addKeys(keys)
	if FamilyOf(c.Architecture).Hybrid {
		c.addHybridKeys(keys)
	}
	metadata := gguf.Metadata{"general.architecture": c.Architecture}
	for key, value := range keys {
		metadata[c.Architecture+"."+key] = value
	}
	c.addRetrievalKeys(metadata)
	return metadata
}

func (c *Config) addHybridKeys(keys gguf.Metadata) {
	keys[keyDeltaTaps] = uint32(c.DeltaNet.Taps)
	keys[keyDeltaKeyHeads] = uint32(c.DeltaNet.KeyHeads)
	keys[keyDeltaValueHeads] = uint32(c.DeltaNet.ValueHeads)
	keys[keyDeltaHeadSize] = uint32(c.DeltaNet.HeadSize)
	keys[keyDeltaValueWidth] = uint32(c.DeltaNet.ValueWidth())

	interval := slices.Index(c.Recurrent, false) + 1
	if interval == 0 { // no layer attends
		interval = c.Layers + 1
	}
	keys[keyAttentionInterval] = uint32(interval)
	// Older readers know only the interval, so the list is written only where no interval fits.
	if !slices.Equal(c.Recurrent, RecurrentBetween(interval, c.Layers)) {
		keys[keyRecurrentLayers] = c.Recurrent
	}
}
