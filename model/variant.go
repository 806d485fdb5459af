package model

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"

	"prism/gguf"
	"prism/internal/machine"
	"prism/model/internal/forward"
)

// Encoding is the data of a matrix as a GGUF file would hold it.
type Encoding struct {
	Type gguf.Type
	Data []byte
}

// Variant returns a model in which the named matrices, the embedding among them, have other encodings. It
// shares all other matrices with m, so it is cheap to make, and keeps m's memory alive until it is closed
// itself. Replacing the embedding keeps its Data, which must not change afterwards. It drafts only
// from its history.
func (m *Model) Variant(ctx context.Context, replacements map[string]Encoding) (*Model, error) {
	options := m.options
	options.Draft = ""
	options.NoMTP = true
	options.PromptCache = PromptCache{}
	variant, err := describe(m.file, options)
	if err != nil {
		return nil, err
	}
	if err := m.lifetime.retain(); err != nil {
		return nil, err
	}
	variant.parent = m
	variant.info.MemoryBytes = m.info.MemoryBytes // what is free now lacks the weights that they share
	variant.tokenizer = m.tokenizer
	variant.vocabulary = m.vocabulary
	variant.weights.Borrow(m.weights)
	return variant.start(func() error {
		for _, name := range slices.Sorted(maps.Keys(replacements)) {
			if err := variant.replace(ctx, name, replacements[name]); err != nil {
				return err
			}
		}
		return nil
	})
}

func (m *Model) replace(ctx context.Context, name string, e Encoding) error {
	tensor, ok := m.weights.Matrix(name)
	if !ok {
		return invalid("the model has no matrix %q", name)
	}
	tensor.Type = e.Type
	block := e.Type.BlockWeights()
	if block == 0 || tensor.Columns()%block != 0 || tensor.Size() != int64(len(e.Data)) {
		return invalid("%d bytes of %v do not encode %q, of shape %v",
			len(e.Data), e.Type, name, tensor.Shape)
	}
	return m.weights.Replace(ctx, m.packer(), tensor, bytes.NewReader(e.Data))
}

const maxAdapters = 64

// Adapter is a LoRA adapter for one [Model]. It is applied beside the weights, never merged into them, so
// each session chooses its own. It is immutable and needs no closing.
type Adapter struct {
	model    *Model
	matrices *forward.Adapter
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
	// Only an adapter's own tensors count, so that a model given by mistake is called what it is.
	var needed int64
	for _, t := range file.Tensors {
		if forward.IsAdapterTensor(t.Name) {
			needed += 4 * int64(t.Weights())
		}
	}
	if available := machine.FreeMemory(); needed > available {
		return nil, &MemoryError{What: "the adapter", Needed: needed, Available: available}
	}
	matrices, err := m.weights.ReadAdapter(file)
	if err != nil {
		return nil, err
	}
	return &Adapter{model: m, matrices: matrices}, nil
}

// activeAdapters checks adapters and returns those that have an effect.
func (m *Model) activeAdapters(adapters []ScaledAdapter) ([]forward.ScaledAdapter, error) {
	if len(adapters) > maxAdapters {
		return nil, invalid("%d adapters are more than %d", len(adapters), maxAdapters)
	}
	var active []forward.ScaledAdapter
	for _, a := range adapters {
		switch {
		case a.Adapter == nil || a.Adapter.model != m:
			return nil, invalid("an adapter was not opened by this model")
		case !forward.Finite(a.Scale):
			return nil, invalid("an adapter's scale is %v", a.Scale)
		case a.Scale != 0:
			active = append(active, forward.ScaledAdapter{Adapter: a.Adapter.matrices, Scale: a.Scale})
		}
	}
	return active, nil
}

// SetAdapters replaces the session's adapters. Its tokens stay. If anything changed, the state computed from
// them is dropped, and the next call that needs it computes it again.
func (s *Session) SetAdapters(adapters ...ScaledAdapter) error {
	active, err := s.model.activeAdapters(adapters)
	if err != nil {
		return err
	}
	return s.use(func() error {
		s.adapters = active
		id := s.identity()
		id.Adapters = forward.AdaptersFingerprint(active)
		if id != s.identity() {
			s.state.SetIdentity(id)
			s.logits = nil
		}
		return nil
	})
}
