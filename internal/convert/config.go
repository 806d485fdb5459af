package convert

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"prism/gguf"
	"prism/internal/arch"
)

const maxDimension = 1 << 20

// architectures maps the classes of transformers to the architectures of GGUF.
var architectures = map[string]string{
	"BertModel":                          arch.Bert,
	"BertForMaskedLM":                    arch.Bert,
	bertReranker:                         arch.Bert,
	"Qwen3Model":                         arch.Qwen3,
	"BitNetForCausalLM":                  arch.BitNet,
	"LlamaForCausalLM":                   arch.Llama,
	"MistralForCausalLM":                 arch.Llama,
	"Qwen2ForCausalLM":                   arch.Qwen2,
	"Qwen3ForCausalLM":                   arch.Qwen3,
	"Qwen3MoeForCausalLM":                arch.Qwen3MoE,
	"Qwen3_5MoeForCausalLM":              arch.Qwen35MoE,
	"Qwen3_5MoeForConditionalGeneration": arch.Qwen35MoE,
	"Qwen3_5ForCausalLM":                 arch.Qwen35,
	"Qwen3_5ForConditionalGeneration":    arch.Qwen35,
}

// config is a model's config.json.
type config struct {
	architecture string
	hasMTP       bool // the weights have a block for multi-token prediction

	class        string
	retrieval    arch.Retrieval
	needsPooling bool // its list of modules has one that pools
	lowerCase    bool // texts are put in lower case before the tokenizer sees them
	bertSettings

	experts arch.Experts
	expertSettings

	Quantization *quantization `json:"quantization_config"`

	Layers      int      `json:"num_hidden_layers"`
	Width       int      `json:"hidden_size"`
	FeedForward int      `json:"intermediate_size"`
	Heads       int      `json:"num_attention_heads"`
	KVHeads     int      `json:"num_key_value_heads"`
	HeadSize    int      `json:"head_dim"`
	Vocabulary  int      `json:"vocab_size"`
	Context     uint32   `json:"max_position_embeddings"`
	Epsilon     float32  `json:"rms_norm_eps"`
	Activation  string   `json:"hidden_act"`
	Tied        *bool    `json:"tie_word_embeddings"`
	Window      uint32   `json:"sliding_window"`
	UseWindow   *bool    `json:"use_sliding_window"`
	BOS         tokenIDs `json:"bos_token_id"`
	EOS         tokenIDs `json:"eos_token_id"`

	// Transformers 5 moved the first three into the last.
	Theta          float64 `json:"rope_theta"`
	RotaryFraction float64 `json:"partial_rotary_factor"`
	RopeScaling    *rope   `json:"rope_scaling"`
	Rope           rope    `json:"rope_parameters"`

	LayerTypes        []string `json:"layer_types"`
	AttentionInterval int      `json:"full_attention_interval"`
	ConvKernel        int      `json:"linear_conv_kernel_dim"`
	KeyHeads          int      `json:"linear_num_key_heads"`
	ValueHeads        int      `json:"linear_num_value_heads"`
	KeySize           int      `json:"linear_key_head_dim"`
	ValueSize         int      `json:"linear_value_head_dim"`
}

// tokenIDs is written as a list, one number or null.
type tokenIDs []int

// UnmarshalJSON implements json.Unmarshaler.
func (ids *tokenIDs) UnmarshalJSON(text []byte) error {
	if text[0] != '[' && string(text) != "null" {
		text = slices.Concat([]byte("["), text, []byte("]"))
	}
	return json.Unmarshal(text, (*[]int)(ids))
}

func readConfig(dir string) (*config, error) {
	var text json.RawMessage
	err := readJSON(dir, ConfigFile, &text)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s has no %s, so it is not a Hugging Face model folder", dir, ConfigFile)
	}
	if err != nil {
		return nil, err
	}
	c, err := parseConfig(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", ConfigFile, err)
	}
	return c, c.readRetrieval(dir)
}

func parseConfig(text []byte) (*config, error) {
	var outer struct {
		Classes      [1]string       `json:"architectures"`
		Text         json.RawMessage `json:"text_config"`
		Quantization *quantization   `json:"quantization_config"`
	}
	if err := json.Unmarshal(text, &outer); err != nil {
		return nil, err
	}
	c := &config{
		class:             outer.Classes[0],
		architecture:      architectures[outer.Classes[0]],
		Epsilon:           1e-6,
		Activation:        activationOf(architectures[outer.Classes[0]]),
		AttentionInterval: 4,
	}
	if c.architecture == "" {
		return nil, fmt.Errorf("architecture %.80q is not supported; "+
			"prism converts BERT, BitNet, Llama, Mistral, Qwen2, Qwen3 and Qwen3.5 models", outer.Classes[0])
	}
	if err := checkQuantization(c.architecture, outer.Quantization); err != nil {
		return nil, err
	}
	// A model with vision nests the language model's settings, but may leave some, such as tying, outside.
	if outer.Text != nil {
		if err := json.Unmarshal(outer.Text, c); err != nil {
			return nil, err
		}
	}
	if err := json.Unmarshal(text, c); err != nil {
		return nil, err
	}
	c.KVHeads = cmp.Or(c.KVHeads, c.Heads)
	c.HeadSize = cmp.Or(c.HeadSize, c.Width/max(c.Heads, 1))
	if err := c.settleExperts(); err != nil {
		return nil, err
	}
	if err := c.check(); err != nil {
		return nil, err
	}
	if c.architecture == arch.Bert {
		return c, c.settleBert()
	}
	return c, c.settleRope()
}

// A size is a setting that must be between 1 and a limit.
type size struct {
	key          string
	value, limit int
}

func checkSizes(sizes []size) error {
	for _, s := range sizes {
		if s.value < 1 || s.value > s.limit {
			return fmt.Errorf("%s is missing or not between 1 and %d", s.key, s.limit)
		}
	}
	return nil
}

func (c *config) check() error {
	sizes := []size{
		{"num_hidden_layers", c.Layers, arch.MaxLayers},
		{"hidden_size", c.Width, maxDimension},
		{"intermediate_size", c.FeedForward, maxDimension},
		{"num_attention_heads", c.Heads, maxDimension},
		{"num_key_value_heads", c.KVHeads, c.Heads},
		{"head_dim", c.HeadSize, arch.MaxHeadSize},
		{"vocab_size", c.Vocabulary, maxDimension},
		{"max_position_embeddings", int(c.Context), 1 << 30},
	}
	if c.hybrid() {
		sizes = append(sizes, []size{
			{"linear_conv_kernel_dim", c.ConvKernel, maxDimension},
			{"full_attention_interval", c.AttentionInterval, arch.MaxLayers},
			{"linear_num_key_heads", c.KeyHeads, maxDimension},
			{"linear_num_value_heads", c.ValueHeads, maxDimension},
			{"linear_key_head_dim", c.KeySize, arch.MaxHeadSize},
		}...)
	}
	if err := checkSizes(sizes); err != nil {
		return err
	}
	switch {
	case c.Activation != activationOf(c.architecture):
		return fmt.Errorf(
			"hidden_act %.40q is not supported, only %s",
			c.Activation,
			activationOf(c.architecture),
		)
	case c.HeadSize%2 != 0 || c.Heads%c.KVHeads != 0:
		return errors.New("head_dim must be even, and num_attention_heads a multiple of num_key_value_heads")
	case c.hybrid() && (c.KeySize != c.ValueSize || c.ValueHeads%c.KeyHeads != 0):
		return errors.New("linear attention needs keys and values of one size, " +
			"and a whole number of value heads to a key head")
	case c.LayerTypes != nil && len(c.LayerTypes) != c.Layers:
		return fmt.Errorf("layer_types has %d entries for %d layers", len(c.LayerTypes), c.Layers)
	}
	return nil
}

func activationOf(architecture string) string {
	switch architecture {
	case arch.Bert:
		return "gelu"
	case arch.BitNet:
		return "relu2"
	}
	return "silu"
}

func (c *config) hybrid() bool { return arch.FamilyOf(c.architecture).Hybrid }

// describe says the same in prism's terms.
func (c *config) describe() *arch.Config {
	described := &arch.Config{
		Architecture: c.architecture,
		Layers:       c.Layers,
		Width:        c.Width,
		FeedForward:  c.FeedForward,
		Vocabulary:   c.Vocabulary,
		Context:      int(c.contextLength()),
		Heads:        c.Heads,
		KVHeads:      c.KVHeads,
		HeadSize:     c.HeadSize,
		Epsilon:      c.Epsilon,
		RoPE:         c.describeRope(),
		Experts:      c.experts,
		Retrieval:    c.retrieval,
		Recurrent:    c.recurrentLayers(),
	}
	if c.hybrid() {
		described.DeltaNet = arch.DeltaNet{
			Taps:       c.ConvKernel,
			KeyHeads:   c.KeyHeads,
			ValueHeads: c.ValueHeads,
			HeadSize:   c.KeySize,
		}
	}
	if c.hasMTP {
		described.Blocks = c.Layers + 1
	}
	return described
}

func (c *config) recurrentLayers() []bool {
	if c.hybrid() && c.LayerTypes == nil {
		return arch.RecurrentBetween(c.AttentionInterval, c.Layers)
	}
	recurrent := make([]bool, c.Layers)
	for layer, kind := range c.LayerTypes {
		recurrent[layer] = c.hybrid() && kind == "linear_attention"
	}
	return recurrent
}

// contextLength stops at a sliding window: up to there the model attends to everything, as the GGUF
// architectures do.
func (c *config) contextLength() uint32 {
	windowed := c.architecture == arch.Llama // Mistral has no switch for its window; Qwen's is off unless set
	if c.UseWindow != nil {
		windowed = *c.UseWindow
	}
	if windowed && c.Window != 0 {
		return min(c.Context, c.Window)
	}
	return c.Context
}

func (c *config) metadata() gguf.Metadata {
	metadata := arch.Metadata(c.describe())
	metadata["general.type"] = "model"
	metadata["general.quantization_version"] = uint32(2)
	return metadata
}

// generationConfig is a model's generation_config.json.
type generationConfig struct {
	EOS         tokenIDs `json:"eos_token_id"`
	Temperature *float32 `json:"temperature"`
	TopK        *int32   `json:"top_k"`
	TopP        *float32 `json:"top_p"`
	MinP        *float32 `json:"min_p"`
	Penalty     *float32 `json:"repetition_penalty"`
}

func (g generationConfig) addSampling(metadata gguf.Metadata) {
	for key, value := range map[string]*float32{
		"temp":           g.Temperature,
		"top_p":          g.TopP,
		"min_p":          g.MinP,
		"penalty_repeat": g.Penalty,
	} {
		if value != nil {
			metadata["general.sampling."+key] = *value
		}
	}
	if g.TopK != nil {
		metadata["general.sampling.top_k"] = *g.TopK
	}
}
