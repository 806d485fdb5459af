package convert

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"prism/gguf"
	"prism/internal/arch"
)

// A source is a tensor to read. A vector counts as rows of one weight, so that it reorders as rows do.
type source struct {
	name          string
	kind          gguf.Type
	rows, columns int
	data          io.ReaderAt
}

// A step produces one tensor of the output.
type step struct {
	tensor gguf.Tensor
	source source
	change change
}

// planTensors takes from weights every tensor that the architecture calls for, and fails if any is left.
// Only matrices get the type kind, and ternary ones stay so.
func planTensors(model *config, weights *checkpoint, kind gguf.Type) ([]step, error) {
	if model.architecture == arch.Bert {
		return planBert(model, weights, kind)
	}
	nameBareModel(model, weights)
	described := model.describe()
	tied := settleTying(model, weights)
	var steps, constants []step
	for _, t := range inOutputOrder(tensorsToWrite(described)) {
		switch {
		case t.Role == arch.RoPEDivisors:
			if model.Rope.Type == "llama3" {
				constants = append(constants, constantStep(t.Name, model.llama3Divisors()))
			}
			continue
		case t.Role == arch.Head && tied, t.Role == arch.ExpertGateUp:
			continue
		case t.Kind == arch.Bias && t.Presence == arch.Sometimes && !weights.has(sourceName(t)):
			continue
		}
		from, err := weights.takeFor(model, t)
		if err != nil {
			return nil, err
		}
		stored := storedType(t, kind)
		if model.isPacked(t) {
			stored = storedType(t, gguf.PQ2_0)
		}
		steps = append(steps, step{
			tensor: gguf.Tensor{Name: t.Name, Type: stored, Shape: t.Shape},
			source: from,
			change: changeFor(described, t),
		})
	}
	return append(steps, constants...), weights.checkUsedUp(model.architecture + " model")
}

// takeFor takes what one of the architecture's tensors is made from.
func (c *checkpoint) takeFor(model *config, t arch.Tensor) (source, error) {
	name := sourceName(t)
	switch {
	case model.isPacked(t):
		return c.takePacked(model, t)
	case t.HoldsExperts():
		return c.takeExperts(t)
	case model.experts.Count > 0 && !t.IsRouter(): // the shared expert has the roles of a dense branch
		name = strings.Replace(name, ".mlp.", ".mlp.shared_expert.", 1)
	}
	return c.take(name, sourceShape(t))
}

// checkUsedUp refuses a tensor that has not been taken for what is being converted.
func (c *checkpoint) checkUsedUp(what string) error {
	if len(c.tensors) == 0 {
		return nil
	}
	first := slices.Min(slices.Collect(maps.Keys(c.tensors)))
	return fmt.Errorf("tensor %.80q has no place in the %s that %s describes", first, what, ConfigFile)
}

func outputTensors(plan []step) []gguf.Tensor {
	tensors := make([]gguf.Tensor, len(plan))
	for i, s := range plan {
		tensors[i] = s.tensor
	}
	return tensors
}

// settleTying reports whether the embedding is also the head, and if so leaves only the embedding in weights.
func settleTying(model *config, weights *checkpoint) (tied bool) {
	const embedding, head = embeddingOrigin + ".weight", headOrigin + ".weight"
	tied = !weights.has(head)
	if model.Tied != nil {
		tied = *model.Tied
	}
	if !tied {
		return false
	}
	// Of two tied tensors, either may be the one that was saved.
	if !weights.has(embedding) && weights.has(head) {
		weights.tensors[embedding] = weights.tensors[head]
	}
	delete(weights.tensors, head)
	return true
}

func originIndex(t arch.Tensor) int {
	return slices.IndexFunc(origins, func(o origin) bool { return o.role == t.Role })
}

// inOutputOrder puts the model's own tensors before the layers, and each bias straight after its matrix.
func inOutputOrder(tensors []arch.Tensor) []arch.Tensor {
	slices.SortStableFunc(tensors, func(a, b arch.Tensor) int {
		return cmp.Or(cmp.Compare(a.Layer, b.Layer), cmp.Compare(originIndex(a), originIndex(b)))
	})
	return tensors
}

func sourceName(t arch.Tensor) string {
	name := origins[originIndex(t)].name
	if t.Layer != arch.NoLayer {
		name = fmt.Sprintf("model.layers.%d.%s", t.Layer, name)
	}
	switch t.Kind {
	case arch.Matrix, arch.Norm:
		return name + ".weight"
	case arch.Bias:
		return name + ".bias"
	}
	return name
}

// sourceShape has the slowest dimension first, as PyTorch does.
func sourceShape(t arch.Tensor) []int {
	shape := slices.Clone(t.Shape)
	slices.Reverse(shape)
	if t.Role == arch.DeltaTaps { // each channel of a depthwise convolution has one input
		return slices.Insert(shape, 1, 1)
	}
	return shape
}

func storedType(t arch.Tensor, kind gguf.Type) gguf.Type {
	switch {
	case t.Kind != arch.Matrix, t.IsRouter():
		return gguf.F32
	case t.Shape[0]%kind.BlockWeights() != 0:
		return gguf.F16
	}
	return kind
}

// constantStep writes a vector that is computed from the config.
func constantStep(name string, values []float32) step {
	data := make([]byte, gguf.F32.RowBytes(len(values)))
	gguf.Encode(gguf.F32, data, values)
	return step{
		tensor: gguf.Tensor{Name: name, Type: gguf.F32, Shape: []int{len(values)}},
		source: source{
			name:    name,
			kind:    gguf.F32,
			rows:    len(values),
			columns: 1,
			data:    bytes.NewReader(data),
		},
	}
}
