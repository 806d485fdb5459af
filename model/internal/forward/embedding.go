package forward

import (
	"context"
	"hash/crc32"
	"io"
	"slices"
	"sync/atomic"

	"prism"
	"prism/gguf"
	"prism/model/internal/state"
)

// An embedding stays in the file, since a step needs only a few of its rows.
type embedding struct {
	tensor    gguf.Tensor
	rotation  *prism.Rotation
	data      io.ReaderAt
	checksums []uint32     // of each row, so that a file rewritten in place cannot mix two models
	suspect   atomic.Int32 // the latest row that could not be read
}

func (e *embedding) load(ctx context.Context, data io.ReaderAt) error {
	const slabBytes = 256 << 10
	rows := sumRows(e.tensor, data)
	e.data = data
	e.checksums = rows.checksums
	slab := make([]byte, max(slabBytes/rows.rowBytes, 1)*rows.rowBytes)
	size := e.tensor.Size()
	for offset := int64(0); offset < size && ctx.Err() == nil; offset += int64(len(slab)) {
		count := min(int64(len(slab)), size-offset)
		if _, err := rows.ReadAt(slab[:count], offset); err != nil {
			return tensorError(e.tensor, err)
		}
	}
	return ctx.Err()
}

// read fills encoded with a token's row as the file has it.
func (e *embedding) read(encoded []byte, token int32) error {
	_, err := e.data.ReadAt(encoded, int64(token)*int64(len(encoded)))
	err = tensorError(e.tensor, err)
	if err == nil && crc32.Checksum(encoded, castagnoli) != e.checksums[token] {
		err = ErrFileChanged
	}
	if err != nil {
		e.suspect.Store(token)
	}
	return err
}

// CheckFile returns the error that steps would get from a file that has been rewritten or cut. It reads a
// spread of the embedding's rows, and the one that last failed a step.
func (w *Weights) CheckFile() error {
	const samples = 64
	e := w.embedding
	tokens := []int32{e.suspect.Load()}
	for i := range samples {
		tokens = append(tokens, int32(i*(len(e.checksums)-1)/(samples-1)))
	}
	encoded := make([]byte, e.tensor.RowBytes())
	for _, token := range tokens {
		if err := e.read(encoded, token); err != nil {
			return err
		}
	}
	return nil
}

// embed fills a part's rows with its input: the embeddings of tokens, and other rows as they were given.
func (p *Pass) embed(part *part, e *embedding, into prism.Rows) error {
	rows := part.of(into)
	p.encodedRow = slices.Grow(p.encodedRow[:0], e.tensor.RowBytes())[:e.tensor.RowBytes()]
	tokens := part.Input.Tokens[part.plan.Position:][:rows.Count()]
	for i, token := range tokens {
		if state.IsRow(token) {
			continue
		}
		if err := e.read(p.encodedRow, token); err != nil {
			return err
		}
		gguf.Decode(e.tensor.Type, rows.Row(i), p.encodedRow)
	}
	if e.rotation != nil {
		p.runner.Unrotate(rows, e.rotation)
	}
	// Images, hidden rows and adapters are in the unrotated basis, so they come last.
	for i, token := range tokens {
		if token == state.ImageToken {
			position := part.plan.Position + i
			within := position - part.Input.ImagesFrom(position)[0].Start
			copy(rows.Row(i), part.Image[within*rows.Width():])
			continue
		}
		if state.IsRow(token) {
			copy(rows.Row(i), part.Input.Row(token))
			continue
		}
		for _, a := range part.Adapters {
			a.addToEmbedding(rows.Row(i), token)
		}
	}
	return nil
}
