package prism

import (
	"context"
	"errors"
	"fmt"
	"io"

	"golang.org/x/sync/errgroup"

	"prism/gguf"
)

// maxDimension keeps every size that the kernels compute far from overflow.
const maxDimension = 1 << 24

const exactVariant = -1

// MatrixSpec describes weights as a GGUF file stores them: Rows rows of Columns weights.
type MatrixSpec struct {
	Type          gguf.Type
	Rows, Columns int
	// Exact multiplies in float32, decoding the weights a tile at a time, and never rounds the input.
	Exact bool
}

// Matrix holds weights in the layout that one [ISA] multiplies fastest. It is immutable, and lives as long as the
// memory it was given.
type Matrix struct {
	spec    MatrixSpec
	isa     ISA
	variant int
	data    []byte
}

// Rows returns the number of outputs.
func (m *Matrix) Rows() int { return m.spec.Rows }

// Columns returns the number of inputs.
func (m *Matrix) Columns() int { return m.spec.Columns }

// Bytes returns the size in memory, which is what one product reads.
func (m *Matrix) Bytes() int { return len(m.data) }

// Bytes returns the memory that a [Matrix] of this kind takes with the given kernels. Two-bit weights that are not
// ternary with a scale for every 128, as those of every published model are, take up to 22% more.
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

// NewMatrix reads GGUF tensor data from source and repacks it, in parallel, into memory. The matrix works with any
// pool of the same [ISA]. A scale or weight that is not finite is [ErrNonFinite].
func (p *Pool) NewMatrix(ctx context.Context, memory Memory, spec MatrixSpec, source io.ReaderAt) (*Matrix, error) {
	for m := spec.firstVariant(p.ISA()); m != nil; m = m.nextVariant() {
		var err error
		if m.data, err = memory.Alloc(m.layoutBytes()); err != nil {
			return nil, err
		}
		if err = m.pack(ctx, source, p.Threads()); err == nil {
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
	return fmt.Errorf("%w: no kernel multiplies %d rows of %d weights of type %s", ErrShape, s.Rows, s.Columns, s.Type)
}

func (s MatrixSpec) firstVariant(isa ISA) *Matrix {
	if min(s.Rows, s.Columns) < 1 || max(s.Rows, s.Columns) > maxDimension {
		return nil
	}
	if s.Exact {
		return s.variant(isa, exactVariant)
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
	if m := (&Matrix{spec: s, isa: isa, variant: variant}); m.layoutBytes() > 0 {
		return m
	}
	return nil
}

func (m *Matrix) describe(lent *loans) cMatrix {
	return cMatrix{lendSlice(lent, m.data), int(m.spec.Type), m.variant, m.spec.Rows, m.spec.Columns}
}

func (m *Matrix) layoutBytes() int {
	var lent loans
	defer lent.end()
	matrix := m.describe(&lent)
	return cMatrixBytes(m.isa, lend(&lent, &matrix))
}

// pack gives each thread one stretch of rows, so that no two of them fault in the same huge page.
func (m *Matrix) pack(ctx context.Context, source io.ReaderAt, threads int) error {
	group, ctx := errgroup.WithContext(ctx)
	share := roundUp((m.spec.Rows+threads-1)/threads, packRows)
	for first := 0; first < m.spec.Rows; first += share {
		group.Go(func() error { return m.packRange(ctx, source, first, min(first+share, m.spec.Rows)) })
	}
	return group.Wait()
}

func (m *Matrix) packRange(ctx context.Context, source io.ReaderAt, first, end int) error {
	rowBytes := m.spec.Type.RowBytes(m.spec.Columns)
	slab := make([]byte, min(packRows, end-first)*rowBytes)
	var lent loans
	defer lent.end()
	matrix := m.describe(&lent)
	for ; first < end; first += packRows {
		if err := ctx.Err(); err != nil {
			return err
		}
		count := min(packRows, end-first)
		if n, err := source.ReadAt(slab[:count*rowBytes], int64(first*rowBytes)); n < count*rowBytes {
			return fmt.Errorf("read weights: %w", err)
		}
		if err := cPack(m.isa, lend(&lent, &matrix), first, count, lendSlice(&lent, slab)).err(); err != nil {
			return err
		}
	}
	return nil
}
