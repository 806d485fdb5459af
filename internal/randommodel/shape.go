package randommodel

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"prism/gguf"
	"prism/internal/arch"
)

// Shape is the architecture and the sizes of a model.
type Shape struct {
	Architecture               string // one of [arch.Names]
	Layers, Width, FeedForward int
	Heads, KVHeads, HeadSize   int
	Vocabulary, Context        int          // the vocabulary has at least 271 tokens
	Tied                       bool         // the embedding is also the output head
	KeyHeads, ValueHeads       int          // of qwen35's recurrent layers
	Sees                       bool         // the vocabulary has the tokens for images, as its last three
	RotationBlock              int          // the size of the Hadamard blocks; 0 when not rotated
	MTP                        bool         // a block for multi-token prediction follows the layers
	Experts                    arch.Experts // in the architectures that have them
	MixesTypes                 bool         // the most sensitive matrices are Q6_K, as in Q4_K_M
	FloatEmbedding             bool         // the embedding is F16, whatever the other matrices are
}

// attentionInterval is how many layers a hybrid model has for each that attends.
const attentionInterval = 4

var published = map[string]Shape{
	"1.7b": {
		Architecture: arch.Qwen3, Layers: 28, Width: 2048, FeedForward: 6144,
		Heads: 16, KVHeads: 8, HeadSize: 128, Vocabulary: 151669, Context: 32768, Tied: true,
	},
	"4b": {
		Architecture: arch.Qwen3, Layers: 36, Width: 2560, FeedForward: 9728,
		Heads: 32, KVHeads: 8, HeadSize: 128, Vocabulary: 151669, Context: 32768, Tied: true,
	},
	"8b": {
		Architecture: arch.Qwen3, Layers: 36, Width: 4096, FeedForward: 12288,
		Heads: 32, KVHeads: 8, HeadSize: 128, Vocabulary: 151669, Context: 65536,
	},
	"27b": {
		Architecture: arch.Qwen35, Layers: 64, Width: 5120, FeedForward: 17408,
		Heads: 24, KVHeads: 4, HeadSize: 256, Vocabulary: 248320, Context: 262144,
		KeyHeads: 16, ValueHeads: 48,
	},
	"bitnet": {
		Architecture: arch.BitNet, Layers: 30, Width: 2560, FeedForward: 6912,
		Heads: 20, KVHeads: 5, HeadSize: 128, Vocabulary: 128256, Context: 4096, Tied: true,
		FloatEmbedding: true,
	},
	"35b-a3b": {
		Architecture: arch.Qwen35MoE, Layers: 40, Width: 2048,
		Heads: 16, KVHeads: 2, HeadSize: 256, Vocabulary: 248320, Context: 262144,
		KeyHeads: 16, ValueHeads: 32,
		Experts: arch.Experts{Count: 256, Used: 8, FeedForward: 512, SharedFeedForward: 512},
	},
}

// Sizes lists the names that [Published] knows.
const Sizes = "1.7b, 4b, 8b, 27b, 35b-a3b or bitnet"

// ParsePublished is [Published] for the name of a type, or for Q4_K_M.
func ParsePublished(size, weights string) (Shape, gguf.Type, error) {
	mixes := strings.EqualFold(weights, "Q4_K_M")
	if mixes {
		weights = gguf.Q4_K.String()
	}
	kind, err := gguf.ParseType(weights)
	if err != nil {
		return Shape{}, 0, err
	}
	shape, err := Published(size, kind)
	shape.MixesTypes = mixes
	return shape, kind, err
}

// Published returns the shape of a Bonsai model by its size, or that of Qwen3.5-35B-A3B or BitNet b1.58.
// As in Bonsai 2, a hybrid is rotated when packed as PQ2_0 or PTQ1_0.
func Published(size string, weights gguf.Type) (Shape, error) {
	shape, ok := published[strings.ToLower(size)]
	if !ok {
		return Shape{}, fmt.Errorf("unknown shape %q; choose %s", size, Sizes)
	}
	if shape.hybrid() && (weights == gguf.PQ2_0 || weights == gguf.PTQ1_0) {
		shape.RotationBlock = min(1024, cmp.Or(shape.Experts.FeedForward, shape.FeedForward))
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
		shape.Layers = attentionInterval
		shape.KeyHeads = 2
		shape.ValueHeads = 4
	}
	if family := arch.FamilyOf(architecture); family.Experts {
		shape.Experts = arch.Experts{Count: 6, Used: 2, FeedForward: 256}
		if family.SharedExpert {
			shape.Experts.SharedFeedForward = 512
		}
	}
	return shape
}

func (s Shape) hybrid() bool { return arch.FamilyOf(s.Architecture).Hybrid }

// config fills in what a Shape leaves unsaid as the Bonsai models have it.
func (s Shape) config() *arch.Config {
	c := &arch.Config{
		Architecture: s.Architecture,
		Layers:       s.Layers,
		Width:        s.Width,
		FeedForward:  s.FeedForward,
		Vocabulary:   s.Vocabulary,
		Context:      s.Context,
		Heads:        s.Heads,
		KVHeads:      s.KVHeads,
		HeadSize:     s.HeadSize,
		Experts:      s.Experts,
		Epsilon:      1e-6,
		RoPE:         arch.RoPE{Dimensions: s.HeadSize, Base: 1e6},
		Recurrent:    make([]bool, s.Layers),
	}
	if s.hybrid() {
		c.RoPE = arch.RoPE{Dimensions: 64, Base: 1e7, Sections: [4]int{11, 11, 10, 0}}
		c.Recurrent = arch.RecurrentBetween(attentionInterval, s.Layers)
		c.DeltaNet = arch.DeltaNet{Taps: 4, KeyHeads: s.KeyHeads, ValueHeads: s.ValueHeads, HeadSize: 128}
	}
	if s.MTP {
		c.Blocks = s.Layers + 1
	}
	return c
}

// mtpTensors lists those of the block for multi-token prediction, if there is one.
func (s Shape) mtpTensors() []arch.Tensor {
	if !s.MTP {
		return nil
	}
	isRare := func(t arch.Tensor) bool { return t.Presence == arch.Sometimes }
	return slices.DeleteFunc(arch.MTPTensors(s.config()), isRare)
}

// tensors lists those that a published model of this shape has.
func (s Shape) tensors() []arch.Tensor {
	return slices.DeleteFunc(arch.Tensors(s.config()), func(t arch.Tensor) bool {
		if t.Name == arch.HeadName {
			return s.Tied
		}
		return t.Presence == arch.Sometimes
	})
}
