package prism

import "slices"

// Target is one matrix that reads the input of [Runner.Project].
type Target struct {
	Matrix *Matrix
	Output Rows
	// Rotation, if set, is applied to the input first. Targets that share the pointer share the work.
	Rotation *Rotation
	// Bias, if set, is added to every output row.
	Bias []float32
	// Accumulate adds the result to what Output holds.
	Accumulate bool
	// Adapters add their terms last, in order. They read the input unrotated.
	Adapters []LowRank
}

// LowRank adds Scale·Upᵀ·(Down·x) to the output of each input row x in a range. Down and Up have one row for each
// rank: Down as wide as the input, Up as wide as the output.
type LowRank struct {
	Down, Up           Rows
	Scale              float32
	FirstRow, RowCount int
}

// Rotation is a blockwise Walsh-Hadamard transform with a sign for each value.
type Rotation struct {
	// Block is the length of a transform: a power of two that divides the width.
	Block int
	// Signs has ±1 for each value, or is nil.
	Signs []float32
	// Order, if set, first rearranges the row in len(Order) equal parts: part i comes from part Order[i].
	Order []int32
}

// Project multiplies each row of input by every target's matrix. The input is rotated and rounded once for all
// targets that want it alike. No output may overlap the input.
func (k *Runner) Project(input Rows, targets ...Target) {
	for i := range targets {
		k.checkTarget(input, &targets[i])
	}
	if input.count == 0 || !k.begin() {
		return
	}
	defer k.end()
	for i := range targets {
		rotation := targets[i].Rotation
		if !slices.ContainsFunc(targets[:i], func(t Target) bool { return t.Rotation == rotation }) {
			k.multiply(input, rotation, targets[i:])
		}
	}
	k.adapt(input, targets)
}

func (k *Runner) checkTarget(input Rows, t *Target) {
	if t.Matrix == nil || t.Matrix.isa != k.pool.ISA() {
		k.refuse("Project needs a matrix packed for %s", k.pool.ISA())
		return
	}
	rows, columns := t.Matrix.Rows(), t.Matrix.Columns()
	if input.shape() != (shape{input.count, 1, columns}) || t.Output.shape() != (shape{input.count, 1, rows}) {
		k.refuse("Project of %s into %s by %d rows of %d", input.shape(), t.Output.shape(), rows, columns)
	}
	if t.Bias != nil && len(t.Bias) != rows {
		k.refuse("bias of %d for %d rows", len(t.Bias), rows)
	}
	if t.Rotation != nil {
		k.checkRotation(input, t.Rotation)
	}
	for _, a := range t.Adapters {
		rank := a.Down.count
		if a.Down.shape() != (shape{rank, 1, columns}) || a.Up.shape() != (shape{rank, 1, rows}) || !holds(input, a.FirstRow, a.RowCount) {
			k.refuse("adapter %s, %s on %d rows from %d of %s", a.Down.shape(), a.Up.shape(), a.RowCount, a.FirstRow, input.shape())
		}
	}
}

func holds(rows Rows, first, count int) bool {
	return first >= 0 && count >= 0 && count <= rows.count-first
}

// multiply runs the targets that have this rotation.
func (k *Runner) multiply(input Rows, rotation *Rotation, targets []Target) {
	if rotation != nil && k.err == nil {
		if k.err = k.pool.rotated.reserve(4 * input.count * input.width); k.err != nil {
			return
		}
		rotated := NewRows(Floats(k.pool.rotated.block), input.count, input.width)
		k.hadamard(rotated, input, rotation, false)
		input = rotated
	}
	k.targets = k.targets[:0]
	for i := range targets {
		if t := &targets[i]; t.Rotation == rotation {
			k.targets = append(k.targets, cTarget{t.Matrix.describe(&k.lent), k.rows(t.Output), lendSlice(&k.lent, t.Bias), flag(t.Accumulate)})
		}
	}
	k.args.multiply = cMultiply{k.rows(input), lendList(&k.lent, k.targets)}
	k.run(opMultiply, lend(&k.lent, &k.args.multiply))
}

// adapt runs the first adapter of every target, then the second, so that no two terms of a call share an output.
func (k *Runner) adapt(input Rows, targets []Target) {
	for round := 0; ; round++ {
		k.lowRanks = k.lowRanks[:0]
		for i := range targets {
			if t := &targets[i]; round < len(t.Adapters) {
				a := &t.Adapters[round]
				from, to := a.FirstRow, a.FirstRow+a.RowCount
				term := cLowRank{k.rows(t.Output.Slice(from, to)), k.rows(input.Slice(from, to)), k.rows(a.Down), k.rows(a.Up), float64(a.Scale)}
				k.lowRanks = append(k.lowRanks, term)
			}
		}
		if len(k.lowRanks) == 0 {
			return
		}
		k.args.list = lendList(&k.lent, k.lowRanks)
		k.run(opLowRank, lend(&k.lent, &k.args.list))
	}
}

// Rotate writes each row of input as a matrix with this rotation sees it. output must not overlap input.
func (k *Runner) Rotate(output, input Rows, rotation *Rotation) {
	k.transform(output, input, rotation, false)
}

// Unrotate undoes a rotation that has no Order: it transforms each row of rows in place, then applies the signs.
func (k *Runner) Unrotate(rows Rows, rotation *Rotation) {
	if rotation.Order != nil {
		k.refuse("Unrotate cannot reorder in place")
	}
	k.transform(rows, rows, rotation, true)
}

func (k *Runner) transform(output, input Rows, rotation *Rotation, inverse bool) {
	if output.shape() != input.shape() {
		k.refuse("rotation of %s into %s", input.shape(), output.shape())
	}
	k.checkRotation(input, rotation)
	if !k.begin() {
		return
	}
	defer k.end()
	k.hadamard(output, input, rotation, inverse)
}

func (k *Runner) checkRotation(rows Rows, r *Rotation) {
	parts := len(r.Order)
	if r.Block < 1 || r.Block&(r.Block-1) != 0 || rows.heads != 1 || rows.width%r.Block != 0 ||
		(r.Signs != nil && len(r.Signs) != rows.width) || rows.width%max(parts, 1) != 0 ||
		slices.ContainsFunc(r.Order, func(part int32) bool { return part < 0 || int(part) >= parts }) {
		k.refuse("rotation of %s in blocks of %d with %d signs and %d parts", rows.shape(), r.Block, len(r.Signs), parts)
	}
}

func (k *Runner) hadamard(output, input Rows, r *Rotation, inverse bool) {
	k.args.hadamard = cHadamard{k.rows(output), k.rows(input), lendSlice(&k.lent, r.Signs), lendList(&k.lent, r.Order), r.Block, flag(inverse)}
	k.run(opHadamard, lend(&k.lent, &k.args.hadamard))
}
