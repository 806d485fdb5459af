package forward

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"hash"
	"strings"

	"prism"
	"prism/gguf"
	"prism/internal/arch"
)

// The names of an adapted matrix's two factors end in these.
const (
	downSuffix = ".lora_a"
	upSuffix   = ".lora_b"
)

// IsAdapterTensor reports whether a tensor is one of an adapted matrix's factors.
func IsAdapterTensor(name string) bool {
	return strings.HasSuffix(name, downSuffix) || strings.HasSuffix(name, upSuffix)
}

// Adapter is the matrices of a LoRA adapter. It is immutable.
type Adapter struct {
	digest    digest
	matrices  map[string]prism.LowRank // by the name of the tensor that each adapts
	embedding prism.LowRank            // Down has a row for each token, or none if it is not adapted
}

// ScaledAdapter is an adapter at a strength.
type ScaledAdapter struct {
	Adapter *Adapter
	Scale   float32
}

// ReadAdapter reads a LoRA adapter for these weights.
func (w *Weights) ReadAdapter(file *gguf.File) (*Adapter, error) {
	alpha, err := w.readAdapterKeys(file.Metadata)
	if err != nil {
		return nil, err
	}
	r := adapterReader{
		weights: w,
		file:    file,
		alpha:   alpha,
		hash:    sha256.New(),
		adapter: &Adapter{matrices: map[string]prism.LowRank{}},
	}
	for _, t := range file.Tensors {
		if err := r.readTensor(t.Name); err != nil {
			return nil, err
		}
	}
	a := r.adapter
	if len(a.matrices) == 0 && a.embedding.Down.Count() == 0 {
		return nil, arch.Unsupported("the adapter has no LoRA tensors")
	}
	a.digest = digest(r.hash.Sum(nil))
	return a, nil
}

func (w *Weights) readAdapterKeys(metadata gguf.Metadata) (alpha float32, err error) {
	keys := &arch.Keys{Metadata: metadata}
	alpha = arch.Optional[float32](keys, "adapter.lora.alpha", 0)
	keys.Check(Finite(alpha), "adapter.lora.alpha", "is %v", alpha)
	architecture := arch.Optional(keys, "general.architecture", "")
	kind := arch.Optional(keys, "general.type", "")
	method := arch.Optional(keys, "adapter.type", "")
	switch {
	case kind != "adapter" || method != "lora":
		return 0, arch.Unsupported("it is not a LoRA adapter")
	case architecture != w.Config.Architecture:
		return 0, arch.Unsupported("the adapter is for %.40q models, and this one is %s",
			architecture, w.Config.Architecture)
	case keys.Has("adapter.alora.invocation_tokens"):
		return 0, arch.Unsupported("it is an activated LoRA, which starts in the middle of a prompt")
	}
	return alpha, keys.Err
}

type adapterReader struct {
	weights *Weights
	file    *gguf.File
	alpha   float32 // 0 if the file gives none
	hash    hash.Hash
	adapter *Adapter
}

// readTensor reads a pair when it comes to its first half, and checks every other tensor.
func (r *adapterReader) readTensor(name string) error {
	base, isDown := strings.CutSuffix(name, downSuffix)
	base, isUp := strings.CutSuffix(base, upSuffix)
	down, hasDown := r.file.Tensor(base + downSuffix)
	up, hasUp := r.file.Tensor(base + upSuffix)
	switch {
	case strings.HasSuffix(name, "_norm.weight"): // converters copy these from the base model
		return nil
	case isDown == isUp:
		return arch.Unsupported("tensor %q is no part of a LoRA adapter", name)
	case !hasDown || !hasUp:
		return fmt.Errorf("tensor %q lacks the other half of its pair", name)
	case isUp:
		return nil
	}
	return r.readPair(base, down, up)
}

func (r *adapterReader) readPair(name string, down, up gguf.Tensor) error {
	if err := r.checkShapes(name, down, up); err != nil {
		return err
	}
	downValues, downErr := readFloats(r.file, down)
	upValues, upErr := readFloats(r.file, up)
	if err := cmp.Or(downErr, upErr); err != nil {
		return err
	}
	rank := up.Columns()
	term := prism.LowRank{
		Down:  prism.NewRows(downValues, down.Rows(), down.Columns()),
		Up:    prism.NewRows(transpose(upValues, rank), rank, up.Rows()),
		Scale: cmp.Or(r.alpha, float32(rank)) / float32(rank),
	}
	if name == arch.EmbeddingName {
		r.adapter.embedding = term
	} else {
		r.adapter.matrices[name] = term
	}
	writePair(r.hash, name, rank, term.Scale, downValues, upValues)
	return nil
}

func (r *adapterReader) checkShapes(name string, down, up gguf.Tensor) error {
	base, ok := r.weights.Matrix(name)
	if !ok {
		return fmt.Errorf("the model has no matrix %q to adapt", name)
	}
	if l := r.weights.linears[name]; l != nil && l.experts > 0 {
		return arch.Unsupported(
			"the adapter changes the experts in %q; merge it into the model instead",
			name,
		)
	}
	rank := up.Columns()
	downShape := []int{base.Columns(), rank}
	upShape := []int{rank, base.Rows()}
	if name == arch.EmbeddingName { // which is looked up, not multiplied
		downShape = []int{rank, base.Rows()}
		upShape = []int{rank, base.Columns()}
	}
	if !arch.HasShape(down, downShape...) || !arch.HasShape(up, upShape...) {
		return fmt.Errorf("the pair for %q has shapes %v and %v where this model needs %v and %v",
			name, down.Shape, up.Shape, downShape, upShape)
	}
	return nil
}

func (a ScaledAdapter) addToEmbedding(row []float32, token int32) {
	term := &a.Adapter.embedding
	if term.Down.Count() == 0 {
		return
	}
	for r, weight := range term.Down.Row(int(token)) {
		weight *= term.Scale * a.Scale
		for i, value := range term.Up.Row(r) {
			row[i] += weight * value
		}
	}
}
