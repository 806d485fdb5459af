package randommodel

import (
	"fmt"
	"strings"

	"prism/gguf"
)

// Shape is the architecture and the sizes of a model.
type Shape struct {
	Architecture               string // llama, qwen2, qwen3 or qwen35
	Layers, Width, FeedForward int
	Heads, KVHeads, HeadSize   int
	Vocabulary, Context        int  // the vocabulary has at least 271 tokens
	Tied                       bool // the embedding is also the output head
	KeyHeads, ValueHeads       int  // of qwen35's recurrent layers
	RotationBlock              int  // the size of the Hadamard blocks; 0 when not rotated
}

const (
	attentionInterval = 4 // in qwen35
	convolutionTaps   = 4
	stateSize         = 128
)

var published = map[string]Shape{
	"1.7b": {
		Architecture: "qwen3", Layers: 28, Width: 2048, FeedForward: 6144,
		Heads: 16, KVHeads: 8, HeadSize: 128, Vocabulary: 151669, Context: 32768, Tied: true,
	},
	"4b": {
		Architecture: "qwen3", Layers: 36, Width: 2560, FeedForward: 9728,
		Heads: 32, KVHeads: 8, HeadSize: 128, Vocabulary: 151669, Context: 32768, Tied: true,
	},
	"8b": {
		Architecture: "qwen3", Layers: 36, Width: 4096, FeedForward: 12288,
		Heads: 32, KVHeads: 8, HeadSize: 128, Vocabulary: 151669, Context: 65536,
	},
	"27b": {
		Architecture: "qwen35", Layers: 64, Width: 5120, FeedForward: 17408,
		Heads: 24, KVHeads: 4, HeadSize: 256, Vocabulary: 248320, Context: 262144, KeyHeads: 16, ValueHeads: 48,
	},
}

// Published returns the shape of a Bonsai model by its size. As in Bonsai 2, the 27B is rotated when packed as PQ2_0 or PTQ1_0.
func Published(size string, weights gguf.Type) (Shape, error) {
	shape, ok := published[strings.ToLower(size)]
	if !ok {
		return Shape{}, fmt.Errorf("unknown shape %q; choose 1.7b, 4b, 8b or 27b", size)
	}
	if shape.hybrid() && (weights == gguf.PQ2_0 || weights == gguf.PTQ1_0) {
		shape.RotationBlock = 1024
	}
	return shape, nil
}

// Tiny returns a shape of an architecture that runs in microseconds and whose rows suit every type.
func Tiny(architecture string) Shape {
	shape := Shape{
		Architecture: architecture, Layers: 2, Width: 256, FeedForward: 512,
		Heads: 4, KVHeads: 2, HeadSize: 64, Vocabulary: 301, Context: 4096,
	}
	if shape.hybrid() {
		shape.Layers, shape.KeyHeads, shape.ValueHeads = attentionInterval, 2, 4
	}
	return shape
}

func (s Shape) hybrid() bool { return s.Architecture == "qwen35" }

// role says what values a tensor needs for the model to stay finite.
type role int

const (
	matrix role = iota
	gate
	norm
	bias
	taps
	decay
)

// part is a tensor with its role.
type part struct {
	name  string
	role  role
	shape []int
}

func newPart(name string, r role, shape ...int) part { return part{name, r, shape} }

func (s Shape) parts() []part {
	parts := []part{
		newPart("token_embd.weight", matrix, s.Width, s.Vocabulary),
		newPart("output_norm.weight", norm, s.Width),
	}
	if !s.Tied {
		parts = append(parts, newPart("output.weight", matrix, s.Width, s.Vocabulary))
	}
	for layer := range s.Layers {
		mixer := s.attention()
		if s.hybrid() && (layer+1)%attentionInterval != 0 {
			mixer = s.recurrence()
		}
		for _, p := range append(mixer, s.feedForward()...) {
			p.name = fmt.Sprintf("blk.%d.%s", layer, p.name)
			parts = append(parts, p)
		}
	}
	return parts
}

func (s Shape) feedForward() []part {
	normName := "ffn_norm.weight"
	if s.hybrid() {
		normName = "post_attention_norm.weight"
	}
	return []part{
		newPart(normName, norm, s.Width),
		newPart("ffn_gate.weight", matrix, s.Width, s.FeedForward),
		newPart("ffn_up.weight", matrix, s.Width, s.FeedForward),
		newPart("ffn_down.weight", matrix, s.FeedForward, s.Width),
	}
}

func (s Shape) attention() []part {
	queries, keys := s.Heads*s.HeadSize, s.KVHeads*s.HeadSize
	if s.hybrid() {
		queries *= 2 // each head has a gate
	}
	parts := []part{
		newPart("attn_norm.weight", norm, s.Width),
		newPart("attn_q.weight", matrix, s.Width, queries),
		newPart("attn_k.weight", matrix, s.Width, keys),
		newPart("attn_v.weight", matrix, s.Width, keys),
		newPart("attn_output.weight", matrix, s.Heads*s.HeadSize, s.Width),
	}
	switch s.Architecture {
	case "llama":
		return parts
	case "qwen2":
		return append(parts, newPart("attn_q.bias", bias, queries), newPart("attn_k.bias", bias, keys), newPart("attn_v.bias", bias, keys))
	}
	return append(parts, newPart("attn_q_norm.weight", norm, s.HeadSize), newPart("attn_k_norm.weight", norm, s.HeadSize))
}

func (s Shape) recurrence() []part {
	inner := s.ValueHeads * stateSize
	channels := inner + 2*s.KeyHeads*stateSize
	return []part{
		newPart("attn_norm.weight", norm, s.Width),
		newPart("attn_qkv.weight", matrix, s.Width, channels),
		newPart("attn_gate.weight", matrix, s.Width, inner),
		newPart("ssm_alpha.weight", gate, s.Width, s.ValueHeads),
		newPart("ssm_beta.weight", gate, s.Width, s.ValueHeads),
		newPart("ssm_conv1d.weight", taps, convolutionTaps, channels),
		newPart("ssm_dt.bias", bias, s.ValueHeads),
		newPart("ssm_a", decay, s.ValueHeads),
		newPart("ssm_norm.weight", norm, stateSize),
		newPart("ssm_out.weight", matrix, inner, s.Width),
	}
}
