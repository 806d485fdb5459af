package model

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strings"

	"prism"
	"prism/gguf"
	"prism/internal/machine"
)

const mostAdapters = 64

// Adapter is a LoRA adapter for one [Model]. It is applied beside the weights, never merged into them, so each session
// chooses its own. It is immutable and needs no closing.
type Adapter struct {
	model     *Model
	digest    [sha256.Size]byte
	matrices  map[string]prism.LowRank
	embedding prism.LowRank // Down has a row for each token, and none if the embedding is not adapted
}

// ScaledAdapter is an adapter at a strength. Scale 1 is as trained, and 0 is as if it were absent.
type ScaledAdapter struct {
	Adapter *Adapter
	Scale   float32
}

// OpenAdapter reads a LoRA adapter for the model from a GGUF file.
func (m *Model) OpenAdapter(path string) (*Adapter, error) {
	file, err := gguf.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	a, err := m.readAdapter(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return a, nil
}

func (m *Model) readAdapter(file *gguf.File) (*Adapter, error) {
	alpha, err := m.readAdapterKeys(file.Metadata)
	if err != nil {
		return nil, err
	}
	if err := checkAdapterSize(file); err != nil {
		return nil, err
	}
	a, digest := &Adapter{model: m, matrices: map[string]prism.LowRank{}}, sha256.New()
	for _, t := range file.Tensors {
		base, isDown := strings.CutSuffix(t.Name, ".lora_a")
		base, isUp := strings.CutSuffix(base, ".lora_b")
		down, hasDown := file.Tensor(base + ".lora_a")
		up, hasUp := file.Tensor(base + ".lora_b")
		switch {
		case strings.HasSuffix(t.Name, "_norm.weight"): // converters copy these from the base model
		case isDown == isUp:
			return nil, unsupported("tensor %q is no part of a LoRA adapter", t.Name)
		case !hasDown || !hasUp:
			return nil, fmt.Errorf("tensor %q lacks the other half of its pair", t.Name)
		case isDown:
			if err := a.readPair(file, base, down, up, alpha, digest); err != nil {
				return nil, err
			}
		}
	}
	if len(a.matrices) == 0 && a.embedding.Down.Count() == 0 {
		return nil, unsupported("the adapter has no LoRA tensors")
	}
	a.digest = [sha256.Size]byte(digest.Sum(nil))
	return a, nil
}

func (m *Model) readAdapterKeys(metadata gguf.Metadata) (alpha float32, err error) {
	k := &keys{metadata: metadata}
	alpha = optional[float32](k, "adapter.lora.alpha", 0)
	k.check(finite(alpha), "adapter.lora.alpha", "is %v", alpha)
	switch architecture := optional(k, "general.architecture", ""); {
	case optional(k, "general.type", "") != "adapter" || optional(k, "adapter.type", "") != "lora":
		return 0, unsupported("it is not a LoRA adapter")
	case architecture != m.info.Architecture:
		return 0, unsupported("the adapter is for %.40q models, and this one is %s", architecture, m.info.Architecture)
	case k.has("adapter.alora.invocation_tokens"):
		return 0, unsupported("it is an activated LoRA, which starts in the middle of a prompt")
	}
	return alpha, k.err
}

func checkAdapterSize(file *gguf.File) error {
	var needed int64
	for _, t := range file.Tensors {
		needed += 4 * int64(t.Weights())
	}
	if available := machine.FreeMemory(); needed > available {
		return &MemoryError{What: "the adapter", Needed: needed, Available: available}
	}
	return nil
}

func (a *Adapter) readPair(file *gguf.File, name string, down, up gguf.Tensor, alpha float32, digest io.Writer) error {
	base, rank := a.model.weights.embedding.tensor, up.Columns()
	downShape, outputs := []int{rank, base.Rows()}, base.Columns()
	if l := a.model.weights.linears[name]; name != embeddingName {
		if l == nil {
			return fmt.Errorf("the model has no matrix %q to adapt", name)
		}
		downShape, outputs = []int{l.tensor.Columns(), rank}, l.tensor.Rows()
	}
	if !hasShape(down, downShape...) || !hasShape(up, rank, outputs) {
		return fmt.Errorf("the pair for %q has shapes %v and %v where this model needs %v and %v",
			name, down.Shape, up.Shape, downShape, []int{rank, outputs})
	}
	downValues, downErr := readFloats(file, down)
	upValues, upErr := readFloats(file, up)
	if err := cmp.Or(downErr, upErr); err != nil {
		return err
	}
	term := prism.LowRank{
		Down:  prism.NewRows(downValues, down.Rows(), down.Columns()),
		Up:    prism.NewRows(transpose(upValues, rank), rank, outputs),
		Scale: cmp.Or(alpha, float32(rank)) / float32(rank),
	}
	if name == embeddingName {
		a.embedding = term
	} else {
		a.matrices[name] = term
	}
	_, _ = fmt.Fprintln(digest, name, rank, term.Scale)
	return binary.Write(digest, binary.LittleEndian, slices.Concat(downValues, upValues))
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

// checkAdapters returns those that have an effect, and their part of an identity.
func (m *Model) checkAdapters(adapters []ScaledAdapter) (active []ScaledAdapter, id [sha256.Size]byte, err error) {
	if len(adapters) > mostAdapters {
		return nil, id, invalid("%d adapters are more than %d", len(adapters), mostAdapters)
	}
	for _, a := range adapters {
		switch {
		case a.Adapter == nil || a.Adapter.model != m:
			return nil, id, invalid("an adapter was not opened by this model")
		case !finite(a.Scale):
			return nil, id, invalid("an adapter's scale is %v", a.Scale)
		case a.Scale != 0:
			active = append(active, a)
			id = sha256.Sum256(fmt.Append(nil, id, a.Adapter.digest, a.Scale))
		}
	}
	return active, id, nil
}

// SetAdapters replaces the session's adapters. Its tokens stay. If anything changed, the state computed from them is
// dropped, and the next call that needs it computes it again.
func (s *Session) SetAdapters(adapters ...ScaledAdapter) error {
	active, id, err := s.model.checkAdapters(adapters)
	if err != nil {
		return err
	}
	return s.use(func() error {
		if s.adapters = active; id != s.identity.Adapters {
			s.identity.Adapters = id
			s.seek(s.history, 0)
		}
		return nil
	})
}
