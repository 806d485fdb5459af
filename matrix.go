package prism

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"

	"prism/gguf"
	"prism/internal/abi"
)

// maxDimension keeps every size that the kernels compute far from overflow.
const maxDimension = 1 << 24

// MatrixSpec describes weights as a GGUF file stores them: Rows rows of Columns weights.
type MatrixSpec struct {
	Type          gguf.Type
	Rows, Columns int
	// Experts, if not 0, makes it that many such matrices, one after another, for [Runner.ProjectExperts].
	Experts int
	// Exact multiplies in float32, decoding the weights a tile at a time, and never rounds the input.
	Exact bool
	// Words lets a matrix of a float type be multiplied in 16-bit integers where that is faster. Each weight
	// and input is then off by up to 1/64000 of the Euclidean length of its row. Exact overrides it.
	Words bool
}

// Matrix holds weights in the layout that one [ISA] multiplies fastest. It is immutable, and lives as long as
// the memory it was given.
type Matrix struct {
	spec    MatrixSpec
	isa     ISA
	variant int // which of the type's layouts, from 0, the fastest, to the most general
	data    []byte
}

// Rows returns the number of outputs.
func (m *Matrix) Rows() int { return m.spec.Rows }

// Columns returns the number of inputs.
func (m *Matrix) Columns() int { return m.spec.Columns }

// Bytes returns the size in memory, which is what one product reads.
func (m *Matrix) Bytes() int { return len(m.data) }

// Top returns a matrix of the first rows, which shares the memory.
func (m *Matrix) Top(rows int) *Matrix {
	checkRange(1, rows, m.spec.Rows)
	if m.spec.Experts != 0 {
		panic("prism: experts have no first rows in common")
	}
	top := *m
	top.spec.Rows = rows
	top.data = m.data[:top.layoutBytes()] // every layout has its rows in order, a few at a time
	return &top
}

// Bytes returns the memory that a [Matrix] of this kind takes with the given kernels. Two-bit weights that
// are not ternary with a scale for every 128, as those of every published model are, take up to 22% more.
func (s MatrixSpec) Bytes(isa ISA) (int, error) {
	isa, err := isa.resolve()
	if err != nil {
		return 0, err
	}
	m := s.firstVariant(isa)
	if m == nil {
		return 0, s.unsupported()
	}
	return m.layoutBytes(), nil
}

// NewMatrix reads GGUF tensor data from source and repacks it, in parallel, into memory. The matrix works
// with any pool of the same [ISA]. A scale or weight that is not finite is [ErrNonFinite].
func (p *Pool) NewMatrix(
	ctx context.Context, memory Memory, spec MatrixSpec, source io.ReaderAt,
) (*Matrix, error) {
	// Only packing shows whether the weights suit a layout.
	for m := spec.firstVariant(p.ISA()); m != nil; m = m.nextVariant() {
		var err error
		m.data, err = memory.Alloc(m.layoutBytes())
		if err != nil {
			return nil, err
		}
		err = m.pack(ctx, source, p.Threads())
		if err == nil {
			return m, nil
		}
		memory.Free(m.data)
		if !errors.Is(err, errNextVariant) {
			return nil, err
		}
	}
	return nil, spec.unsupported()
}

func (s MatrixSpec) unsupported() error {
	return fmt.Errorf("%w: no kernel multiplies %d rows of %d weights of type %s",
		ErrShape, s.Rows, s.Columns, s.Type)
}

func (s MatrixSpec) firstVariant(isa ISA) *Matrix {
	if min(s.Rows, s.Columns) < 1 || max(s.Rows, s.Columns) > maxDimension {
		return nil
	}
	if s.Experts < 0 || s.Experts > maxDimension/s.Rows {
		return nil
	}
	if s.Exact {
		return s.variant(isa, abi.ExactVariant)
	}
	if s.Words {
		return cmp.Or(s.variant(isa, abi.WordsVariant), s.variant(isa, 0))
	}
	return s.variant(isa, 0)
}

func (m *Matrix) nextVariant() *Matrix {
	if m.spec.Exact {
		return nil
	}
	return m.spec.variant(m.isa, m.variant+1)
}

// variant returns an empty matrix, or nil if the kernels have no such layout.
func (s MatrixSpec) variant(isa ISA, variant int) *Matrix {
	m := &Matrix{spec: s, isa: isa, variant: variant}
	if m.layoutBytes() <= 0 {
		return nil
	}
	return m
}

func (m *Matrix) describe(lent *abi.Loans) abi.Matrix {
	return abi.Matrix{
		Data:    abi.LendSlice(lent, m.data),
		Type:    int(m.spec.Type),
		Variant: m.variant,
		Rows:    m.spec.Rows,
		Columns: m.spec.Columns,
	}
}

func (m *Matrix) layoutBytes() int {
	var lent abi.Loans
	defer lent.End()
	matrix := m.describe(&lent)
	return max(m.spec.Experts, 1) * abi.MatrixBytes(int(m.isa), abi.Lend(&lent, &matrix))
}

// pack gives each thread one stretch of rows, so that no two of them fault in the same huge page.
func (m *Matrix) pack(ctx context.Context, source io.ReaderAt, threads int) error {
	if m.spec.Experts != 0 {
		return m.packExperts(ctx, source, threads)
	}
	group, ctx := errgroup.WithContext(ctx)
	share := roundUp((m.spec.Rows+threads-1)/threads, abi.PackRows)
	for first := 0; first < m.spec.Rows; first += share {
		group.Go(func() error { return m.packRange(ctx, source, first, min(first+share, m.spec.Rows)) })
	}
	return group.Wait()
}

// packExperts gives each thread one stretch of experts. They all get the same layout.
func (m *Matrix) packExperts(ctx context.Context, source io.ReaderAt, threads int) error {
	group, ctx := errgroup.WithContext(ctx)
	count := m.spec.Experts
	packedBytes := len(m.data) / count
	sourceBytes := int64(m.spec.Rows * m.spec.Type.RowBytes(m.spec.Columns))
	for thread := range threads {
		group.Go(func() error {
			for expert := thread * count / threads; expert < (thread+1)*count/threads; expert++ {
				one := *m
				one.data = m.data[expert*packedBytes:][:packedBytes]
				rows := io.NewSectionReader(source, int64(expert)*sourceBytes, sourceBytes)
				if err := one.packRange(ctx, rows, 0, m.spec.Rows); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

func (m *Matrix) packRange(ctx context.Context, source io.ReaderAt, first, end int) error {
	rowBytes := m.spec.Type.RowBytes(m.spec.Columns)
	slab := make([]byte, min(abi.PackRows, end-first)*rowBytes)
	var lent abi.Loans
	defer lent.End()
	matrix := m.describe(&lent)
	for ; first < end; first += abi.PackRows {
		if err := ctx.Err(); err != nil {
			return err
		}
		count := min(abi.PackRows, end-first)
		n, err := source.ReadAt(slab[:count*rowBytes], int64(first*rowBytes))
		if n < count*rowBytes { // a full read may come with io.EOF
			return fmt.Errorf("read weights: %w", err)
		}
		status := abi.Pack(int(m.isa), abi.Lend(&lent, &matrix), first, count, abi.LendSlice(&lent, slab))
		if err := statusError(status); err != nil {
			return err
		}
	}
	return nil
}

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

// LowRank adds Scale·Upᵀ·(Down·x) to the output of each input row x in a range. Down and Up have one row for
// each rank: Down as wide as the input, Up as wide as the output.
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

// Project multiplies each row of input by every target's matrix. The input is rotated and rounded once for
// all targets that want it alike. No output may overlap the input.
func (k *Runner) Project(input Rows, targets ...Target) {
	for i := range targets {
		k.checkTarget(input, input.count, 0, &targets[i])
	}
	if input.count == 0 || !k.begin() {
		return
	}
	defer k.end()
	for i := range targets {
		rotation := targets[i].Rotation
		done := slices.ContainsFunc(targets[:i], func(t Target) bool { return t.Rotation == rotation })
		if !done {
			k.args.multiply = k.describeProduct(input, rotation, targets[i:])
			k.run(abi.OpMultiply, abi.Lend(&k.lent, &k.args.multiply))
		}
	}
	k.adapt(input, targets)
}

func (k *Runner) checkTarget(input Rows, outputRows, experts int, t *Target) {
	if t.Matrix == nil || t.Matrix.isa != k.pool.ISA() {
		k.refuse("Project needs a matrix packed for %s", k.pool.ISA())
		return
	}
	if t.Matrix.spec.Experts != experts {
		k.refuse("a matrix of %d experts in a product of %d", t.Matrix.spec.Experts, experts)
	}
	rows, columns := t.Matrix.Rows(), t.Matrix.Columns()
	if !input.hasShape(input.count, columns) || !t.Output.hasShape(outputRows, rows) {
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
		fits := a.Down.hasShape(rank, columns) && a.Up.hasShape(rank, rows)
		if !fits || !holds(input, a.FirstRow, a.RowCount) {
			k.refuse("adapter %s, %s on %d rows from %d of %s",
				a.Down.shape(), a.Up.shape(), a.RowCount, a.FirstRow, input.shape())
		}
	}
}

// describeProduct rotates the input, and describes its product with the targets that have this rotation.
func (k *Runner) describeProduct(input Rows, rotation *Rotation, targets []Target) abi.Multiply {
	if rotation != nil && k.err == nil {
		k.err = k.pool.rotated.reserve(4 * input.count * input.width)
		if k.err != nil {
			return abi.Multiply{}
		}
		rotated := NewRows(Floats(k.pool.rotated.block), input.count, input.width)
		k.hadamard(rotated, input, rotation, false)
		input = rotated
	}
	k.targets = k.targets[:0]
	for i := range targets {
		if t := &targets[i]; t.Rotation == rotation {
			k.targets = append(k.targets, abi.Target{
				Matrix:     t.Matrix.describe(&k.lent),
				Output:     k.rows(t.Output),
				Bias:       abi.LendSlice(&k.lent, t.Bias),
				Accumulate: abi.Flag(t.Accumulate),
			})
		}
	}
	return abi.Multiply{Input: k.rows(input), Targets: abi.LendList(&k.lent, k.targets)}
}

// adapt runs the first adapter of every target, then the second, so that no two terms of a call share an
// output.
func (k *Runner) adapt(input Rows, targets []Target) {
	for round := 0; ; round++ {
		k.lowRanks = k.lowRanks[:0]
		for i := range targets {
			if t := &targets[i]; round < len(t.Adapters) {
				a := &t.Adapters[round]
				from, to := a.FirstRow, a.FirstRow+a.RowCount
				term := abi.LowRank{
					Output: k.rows(t.Output.Slice(from, to)),
					Input:  k.rows(input.Slice(from, to)),
					Down:   k.rows(a.Down),
					Up:     k.rows(a.Up),
					Scale:  float64(a.Scale),
				}
				k.lowRanks = append(k.lowRanks, term)
			}
		}
		if len(k.lowRanks) == 0 {
			return
		}
		k.args.list = abi.LendList(&k.lent, k.lowRanks)
		k.run(abi.OpLowRank, abi.Lend(&k.lent, &k.args.list))
	}
}

// Rotate writes each row of input as a matrix with this rotation sees it. output must not overlap input.
func (k *Runner) Rotate(output, input Rows, rotation *Rotation) {
	k.transform(output, input, rotation, false)
}

// Unrotate undoes a rotation that has no Order: it transforms each row of rows in place, then applies the
// signs.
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
	powerOfTwo := r.Block >= 1 && r.Block&(r.Block-1) == 0
	wholeBlocks := powerOfTwo && rows.heads == 1 && rows.width%r.Block == 0
	signsFit := r.Signs == nil || len(r.Signs) == rows.width
	outside := func(part int32) bool { return part < 0 || int(part) >= parts }
	orderFits := rows.width%max(parts, 1) == 0 && !slices.ContainsFunc(r.Order, outside)
	if !wholeBlocks || !signsFit || !orderFits {
		k.refuse("rotation of %s in blocks of %d with %d signs and %d parts",
			rows.shape(), r.Block, len(r.Signs), parts)
	}
}

func (k *Runner) hadamard(output, input Rows, r *Rotation, inverse bool) {
	k.args.hadamard = abi.Hadamard{
		Output:  k.rows(output),
		Input:   k.rows(input),
		Signs:   abi.LendSlice(&k.lent, r.Signs),
		Order:   abi.LendList(&k.lent, r.Order),
		Block:   r.Block,
		Inverse: abi.Flag(inverse),
	}
	k.run(abi.OpHadamard, abi.Lend(&k.lent, &k.args.hadamard))
}
