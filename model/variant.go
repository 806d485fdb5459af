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
