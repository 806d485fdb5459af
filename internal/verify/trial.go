package verify

import (
	"bytes"
	"cmp"
	"context"
	"iter"
	"slices"

	"prism"
)

// batching says how a problem's rows are divided among calls, and so among tiles.
type batching string

const (
	whole   batching = "whole"
	single  batching = "single"
	growing batching = "growing" // one row, then two, then three
)

type schedule struct {
	threads  int
	batching batching
}

// everySchedule ends with more threads than the smaller cases have rows, and than most have tiles.
var everySchedule = []schedule{{1, whole}, {1, whole}, {1, single}, {2, whole}, {3, growing}, {8, whole}}

// junkBytes fill the memory of one trial after another. As floats they are NaN, huge, zero, tiny and plausible.
var junkBytes = []byte{0xff, 0x7b, 0x00, 0x85, 0x3e}

// trial is one run of a problem, with a pool and memory of its own.
type trial struct {
	*prism.Runner
	schedule
	ctx    context.Context
	isa    prism.ISA
	pool   *prism.Pool
	memory *guardedMemory
	packed *matrices

	laidOut []layout
	results []result
	note    string // a measurement for the report
	err     error  // from allocating
}

type layout struct {
	operand        *operand
	memory, before []float32
}

type result struct {
	operand *operand
	values  []float32
}

// run returns the first fault. first is the problem's first trial on this path, or nil if this is it.
func (t *trial) run(p *problem, junk byte, first *trial) (err error) {
	t.memory.junk = junk
	defer t.memory.freeAll()
	if t.pool, err = prism.OpenPool(prism.PoolOptions{Threads: t.threads, ISA: t.isa, Memory: t.memory}); err != nil {
		return setupError{err}
	}
	t.Runner = t.pool.NewRunner()
	err = p.run(t)
	t.pool.Close()
	if err = cmp.Or(t.err, t.Err(), err, t.collect(), t.memory.inspect(), t.packed.memory.inspect()); err != nil {
		return err
	}
	for i, r := range t.results {
		if first == nil || p.batchesRound && t.batching != first.batching {
			err = r.operand.compareReference(r.values)
		} else if firstDifference(r.values, first.results[i].values) >= 0 {
			err = cmp.Or(r.operand.compareBits(r.values, first.results[i].values), r.operand.compareReference(r.values))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) collect() error {
	for _, l := range t.laidOut {
		values, err := l.operand.collect(l.memory, l.before)
		if err != nil {
			return err
		}
		t.results = append(t.results, result{l.operand, values})
	}
	return nil
}

// junk returns memory that ends at a guard page.
func (t *trial) junk(bytes int) []byte {
	block, err := t.memory.alloc(bytes, 1)
	if err != nil {
		t.err = err
		return make([]byte, bytes)
	}
	return block
}

// floats returns an operand's memory, which it lays out on first use. A nil operand has none.
func (t *trial) floats(o *operand) []float32 {
	if o == nil {
		return nil
	}
	if i := slices.IndexFunc(t.laidOut, func(l layout) bool { return l.operand == o }); i >= 0 {
		return t.laidOut[i].memory
	}
	memory := prism.Floats(t.junk(4 * o.count * o.stride()))
	o.layOut(memory)
	t.laidOut = append(t.laidOut, layout{o, memory, slices.Clone(memory)})
	return memory
}

// rows is the kernels' view of an operand.
func (t *trial) rows(o *operand) prism.Rows {
	padded := o.headGap + o.width
	return prism.NewRows(t.floats(o), o.count, o.stride()).Columns(o.rowGap, o.stride()).Heads(padded).Columns(o.headGap, padded)
}

func (t *trial) slice(o *operand, rows span) prism.Rows { return t.rows(o).Slice(rows.from, rows.to) }

// batches divides rows among calls.
func (t *trial) batches(rows int) iter.Seq[span] {
	return func(yield func(span) bool) {
		for from, call := 0, 1; from < rows; call++ {
			size := rows
			switch t.batching {
			case single:
				size = 1
			case growing:
				size = call
			}
			if !yield(span{from, min(from+size, rows)}) {
				return
			}
			from += size
		}
	}
}

// inBatches makes a problem of one call for each batch of rows.
func inBatches(rows int, call func(t *trial, batch span)) *problem {
	return &problem{run: func(t *trial) error {
		for batch := range t.batches(rows) {
			call(t, batch)
		}
		return nil
	}}
}

// matrices are those of one problem on one path. Packing costs more than multiplying, so trials share two copies:
// one packed by a single thread, and one by several over other junk.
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

func (t *trial) pack(w *weights) (_ *prism.Matrix, err error) {
	m, key := t.packed, matrixCopy{w, t.threads > 1}
	if m.copies == nil {
		m.copies = map[matrixCopy]*prism.Matrix{}
	}
	if m.copies[key] == nil {
		m.memory.junk = t.memory.junk
		m.copies[key], err = t.pool.NewMatrix(t.ctx, &m.memory, w.MatrixSpec, bytes.NewReader(w.data))
	}
	return m.copies[key], err
}
