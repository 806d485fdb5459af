package model

import (
	"context"
	"hash/crc32"
	"io"

	"prism"
	"prism/gguf"
)

// An embedding stays in the file, since a step needs only a few of its rows.
type embedding struct {
	tensor    gguf.Tensor
	rotation  *prism.Rotation
	data      io.ReaderAt
	checksums []uint32 // of each row, so that a file rewritten in place cannot mix two models
}

func (e *embedding) load(ctx context.Context, data io.ReaderAt) error {
	const slabBytes = 256 << 10
	rows := sumRows(e.tensor, data)
	slab := make([]byte, max(slabBytes/rows.rowBytes, 1)*rows.rowBytes)
	e.data, e.checksums = data, rows.checksums
	for offset := int64(0); offset < e.tensor.Size() && ctx.Err() == nil; offset += int64(len(slab)) {
		if _, err := rows.ReadAt(slab[:min(int64(len(slab)), e.tensor.Size()-offset)], offset); err != nil {
			return tensorError(e.tensor, err)
		}
	}
	return ctx.Err()
}

func (e *embedding) read(row []float32, token int32, encoded []byte) error {
	if _, err := e.data.ReadAt(encoded, int64(token)*int64(len(encoded))); err != nil {
		return tensorError(e.tensor, err)
	}
	if crc32.Checksum(encoded, castagnoli) != e.checksums[token] {
		return ErrFileChanged
	}
	gguf.Decode(e.tensor.Type, row, encoded)
	return nil
}

// embed fills rows with a segment's input from position on: the embeddings of tokens, and hidden rows as given.
func (s *step) embed(rows prism.Rows, g *segment) error {
	e := &s.model.weights.embedding
	tokens := g.input.tokens[g.position:][:rows.Count()]
	for i, token := range tokens {
		if token < 0 {
			continue
		}
		if err := e.read(rows.Row(i), token, s.encodedRow); err != nil {
			return err
		}
	}
	if e.rotation != nil {
		s.Unrotate(rows, e.rotation)
	}
	for i, token := range tokens {
		if token < 0 {
			copy(rows.Row(i), g.input.rows[^token])
			continue
		}
		for _, a := range g.adapters {
			a.addToEmbedding(rows.Row(i), token)
		}
	}
	return nil
}
