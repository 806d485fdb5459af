package model

import (
	"bytes"
	"context"
	"maps"
	"slices"

	"prism/gguf"
)

// Encoding is the data of a matrix as a GGUF file would hold it.
type Encoding struct {
	Type gguf.Type
	Data []byte
}

// Variant returns a model in which the named matrices, the embedding among them, have other encodings. It shares all
// other matrices with m, so it is cheap to make, and keeps m's memory alive until it is closed itself. Replacing the
// embedding keeps its Data, which must not change afterwards.
func (m *Model) Variant(ctx context.Context, replacements map[string]Encoding) (*Model, error) {
	variant, err := describe(m.file, m.options)
	if err != nil {
		return nil, err
	}
	if err := m.lifetime.enter(); err != nil {
		return nil, err
	}
	m.lifetime.pause()
	variant.parent, variant.tokenizer, variant.vocabulary = m, m.tokenizer, m.vocabulary
	variant.weights.embedding = m.weights.embedding
	for name, l := range variant.weights.linears {
		*l = *m.weights.linears[name]
	}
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
	t, _ := m.file.Tensor(name)
	l, data := m.weights.linears[name], bytes.NewReader(e.Data)
	if l == nil && name != embeddingName {
		return invalid("the model has no matrix %q", name)
	}
	t.Type = e.Type
	if block := t.Type.BlockWeights(); block == 0 || t.Columns()%block != 0 || t.Size() != data.Size() {
		return invalid("%d bytes of %v do not encode %q, of shape %v", data.Size(), t.Type, name, t.Shape)
	}
	if name == embeddingName {
		m.weights.embedding.tensor = t
		if err := m.weights.embedding.load(ctx, data); err != nil || l == nil {
			return err
		}
	}
	l.tensor = t
	return m.loadMatrix(ctx, l, data)
}
