// Package arch knows the model architectures that prism runs: how each departs from the plain transformer,
// its metadata keys, and the names and shapes of its tensors. It runs nothing and needs no C, so whatever
// reads or writes a model file can share it.
//
// A new architecture is a row of families in family.go. If it has new keys they go in config.go, and new
// tensors in tensors.go; package forward then computes with them, and package convert names their sources.
package arch

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"prism/gguf"
)

// The values of general.architecture.
const (
	Llama  = "llama"
	Qwen2  = "qwen2"
	Qwen3  = "qwen3"
	Qwen35 = "qwen35"

	Qwen3MoE  = "qwen3moe"
	Qwen35MoE = "qwen35moe"
	BitNet    = "bitnet-b1.58"
)

// Family lists how an architecture departs from the plain transformer.
type Family struct {
	AdjacentPairs bool // RoPE turns neighbours rather than a head's two halves
	QKVBiases     bool // the query, key and value projections have biases
	HeadNorms     bool // queries and keys are normalised head by head
	Gated         bool // each head's query is followed by a gate on that head's output
	Hybrid        bool // some layers are Gated DeltaNet
	Experts       bool // every feed-forward branch is a mixture of experts
	SharedExpert  bool // with one more, which every token uses
	SubNorms      bool // each branch is normalised again before its last matrix
	SquaredReLU   bool // gates the feed-forward branch, in place of SiLU
	Rotatable     bool // its matrices may expect Hadamard-transformed inputs

	feedForwardNorm string // the name of the norm before the feed-forward branch
}

var families = map[string]Family{
	Llama: {AdjacentPairs: true, Rotatable: true, feedForwardNorm: "ffn_norm"},
	Qwen2: {QKVBiases: true, feedForwardNorm: "ffn_norm"},
	Qwen3: {HeadNorms: true, Rotatable: true, feedForwardNorm: "ffn_norm"},
	Qwen35: {
		HeadNorms: true, Gated: true, Hybrid: true, Rotatable: true,
		feedForwardNorm: "post_attention_norm",
	},
	BitNet:   {SubNorms: true, SquaredReLU: true, feedForwardNorm: "ffn_norm"},
	Qwen3MoE: {HeadNorms: true, Experts: true, Rotatable: true, feedForwardNorm: "ffn_norm"},
	Qwen35MoE: {
		HeadNorms: true, Gated: true, Hybrid: true, Experts: true, SharedExpert: true, Rotatable: true,
		feedForwardNorm: "post_attention_norm",
	},
}

// drafters are the architectures of files that only guess tokens for another model.
var drafters = []string{"dspark", "dflash", "eagle3"}

// Names lists the architectures of language models in alphabetical order.
func Names() []string { return slices.Sorted(maps.Keys(families)) }

// FamilyOf returns the traits of an architecture. An unknown one has none.
func FamilyOf(architecture string) Family { return families[architecture] }

// ErrUnsupported is wrapped by errors about well-formed files that prism cannot run.
var ErrUnsupported = errors.New("unsupported model")

// Unsupported returns an error that wraps [ErrUnsupported] and gives the reason.
func Unsupported(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrUnsupported, fmt.Sprintf(format, args...))
}

// readArchitecture also names the files that are published beside a model and get mistaken for it.
func readArchitecture(file *gguf.File) (string, error) {
	keys := &Keys{Metadata: file.Metadata}
	name := Required[string](keys, "general.architecture")
	kind := Optional(keys, "general.type", "model")
	if keys.Err != nil {
		return "", keys.Err
	}
	_, known := families[name]

	const remedy = "choose the model file published beside it"
	switch {
	case name == "clip" || kind == "mmproj":
		return "", Unsupported("it is a vision projector (mmproj); %s", remedy)
	case kind == "adapter":
		return "", Unsupported("it is an adapter; open its base model and apply it to that")
	case slices.Contains(drafters, name) || IsMTPSideFile(file):
		return "", Unsupported("it is a drafter, which cannot run alone; %s", remedy)
	case !known && name != Bert:
		choices := anyOf(append(Names(), Bert))
		return "", Unsupported("its architecture is %.40q; choose a %s model", name, choices)
	}
	return name, nil
}

// anyOf joins names as "a, b or c".
func anyOf(names []string) string {
	last := len(names) - 1
	return strings.Join(names[:last], ", ") + " or " + names[last]
}
