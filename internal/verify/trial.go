package verify

import (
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
var everySchedule = []schedule{
	{threads: 1, batching: whole},
	{threads: 1, batching: whole}, // again, over other junk
	{threads: 1, batching: single},
	{threads: 2, batching: whole},
	{threads: 3, batching: growing},
	{threads: 8, batching: whole},
}

// junkBytes fill the memory of one trial after another. As floats they are NaN, huge, zero, tiny and
// plausible.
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

// A layout is an operand in a trial's memory, with a copy from before the kernel ran.
type layout struct {
	operand        *operand
	memory, before []float32
}

type result struct {
	operand *operand
	values  []float32
}

// run returns the first fault. first is the problem's first trial on this path, or nil if this is it.
func (t *trial) run(p *problem, junk byte, first *trial) error {
	t.memory.junk = junk
	defer t.memory.freeAll()
	pool, err := prism.OpenPool(prism.PoolOptions{Threads: t.threads, ISA: t.isa, Memory: t.memory})
	if err != nil {
		return setupError{err}
	}
	t.pool = pool
	t.Runner = pool.NewRunner()
	err = p.run(t)
	pool.Close()
	if err := cmp.Or(t.err, t.Err(), err); err != nil {
		return err
	}
	if err := cmp.Or(t.collect(), t.memory.inspect(), t.packed.memory.inspect()); err != nil {
		return err
	}
	if first == nil || p.batchesRound && t.batching != first.batching {
		return t.compareWithReference()
	}
	return t.compareWith(first)
}

func (t *trial) compareWithReference() error {
	for _, r := range t.results {
		if err := r.operand.compareReference(r.values); err != nil {
			return err
		}
	}
	return nil
}

// compareWith holds the results to those of a trial that has met the reference.
func (t *trial) compareWith(first *trial) error {
	for i, r := range t.results {
		earlier := first.results[i].values
		if firstDifference(r.values, earlier) < 0 {
			continue
		}
		// A value that need only be non-finite may differ, but must still be so.
		err := cmp.Or(r.operand.compareBits(r.values, earlier), r.operand.compareReference(r.values))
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
		t.results = append(t.results, result{operand: l.operand, values: values})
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
	t.laidOut = append(t.laidOut, layout{operand: o, memory: memory, before: slices.Clone(memory)})
	return memory
}

// rows is the kernels' view of an operand.
func (t *trial) rows(o *operand) prism.Rows {
	withGaps := prism.NewRows(t.floats(o), o.count, o.stride())
	headStride := o.headGap + o.width
	heads := withGaps.Columns(o.rowGap, o.stride()).Heads(headStride)
	return heads.Columns(o.headGap, headStride)
}

func (t *trial) slice(o *operand, rows span) prism.Rows { return t.rows(o).Slice(rows.from, rows.to) }

// batches divides rows among calls.
func (t *trial) batches(rows int) iter.Seq[span] {
	return func(yield func(span) bool) {
		from := 0
		for call := 1; from < rows; call++ {
			size := rows
			switch t.batching {
			case single:
				size = 1
			case growing:
				size = call
			}
			if !yield(span{from: from, to: min(from+size, rows)}) {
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
