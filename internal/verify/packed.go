package verify

import (
	"bytes"

	"prism"
)

// matrices are those of one problem on one path. Packing costs more than multiplying, so trials share
// two copies: one packed by a single thread, and one by several over other junk.
type matrices struct {
	memory guardedMemory
	copies map[matrixCopy]*prism.Matrix
}

type matrixCopy struct {
	weights  *weights
	threaded bool
}

func (m *matrices) clear() {
	m.memory.freeAll()
	m.copies = nil
}

func (t *trial) pack(w *weights) (*prism.Matrix, error) {
	m := t.packed
	key := matrixCopy{weights: w, threaded: t.threads > 1}
	if matrix := m.copies[key]; matrix != nil {
		return matrix, nil
	}
	m.memory.junk = t.memory.junk
	matrix, err := t.pool.NewMatrix(t.ctx, &m.memory, w.MatrixSpec, bytes.NewReader(w.data))
	if err != nil {
		return nil, err
	}
	if m.copies == nil {
		m.copies = map[matrixCopy]*prism.Matrix{}
	}
	m.copies[key] = matrix
	return matrix, nil
}
