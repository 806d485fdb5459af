package prism_test

import (
	"bytes"
	"context"
	"io"
	"math"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism"
	"prism/gguf"
)

func encode(kind gguf.Type, weights prism.Rows) (prism.MatrixSpec, []byte) {
	rowBytes := kind.RowBytes(weights.Width())
	data := make([]byte, weights.Count()*rowBytes)
	for i := range weights.Count() {
		gguf.Encode(kind, data[i*rowBytes:][:rowBytes], weights.Row(i))
	}
	return prism.MatrixSpec{Type: kind, Rows: weights.Count(), Columns: weights.Width()}, data
}

func randomMatrix(t testing.TB, pool *prism.Pool, kind gguf.Type, rows, columns int) *prism.Matrix {
	spec, data := encode(kind, randomRows(rand.New(rand.NewPCG(3, 4)), rows, columns))
	return newMatrix(t, pool, spec, data)
}

func TestMismatchedSizesNeverReachAKernel(t *testing.T) {
	pool := openPool(t, prism.PoolOptions{})
	matrix := randomMatrix(t, pool, gguf.Q8_0, 8, 64)
	in, out := emptyRows(2, 64), emptyRows(2, 8)
	project := func(target prism.Target) func(*prism.Runner) {
		return func(k *prism.Runner) { k.Project(in, target) }
	}
	cache := prism.Cache{Layers: 1, Heads: 2, HeadSize: 32}
	pages := [][]byte{make([]byte, cache.PageBytes())}
	heads := in.Heads(32)
	attend := func(layer int, s prism.Sequence) func(*prism.Runner) {
		return func(k *prism.Runner) { k.Attend(cache, layer, []prism.Sequence{s}, heads, heads) }
	}
	rotate := func(rotation prism.Rotation) func(*prism.Runner) {
		return project(prism.Target{Matrix: matrix, Output: out, Rotation: &rotation})
	}
	adapt := func(adapter prism.LowRank) func(*prism.Runner) {
		return project(prism.Target{Matrix: matrix, Output: out, Adapters: []prism.LowRank{adapter}})
	}
	shortState := []prism.Recurrence{{After: make([]float32, 63)}}
	for name, call := range map[string]func(*prism.Runner){
		"no matrix":       project(prism.Target{Output: out}),
		"narrow output":   project(prism.Target{Matrix: matrix, Output: out.Columns(0, 7)}),
		"short output":    project(prism.Target{Matrix: matrix, Output: out.Slice(0, 1)}),
		"short bias":      project(prism.Target{Matrix: matrix, Output: out, Bias: make([]float32, 7)}),
		"odd block":       rotate(prism.Rotation{Block: 24}),
		"short signs":     rotate(prism.Rotation{Block: 8, Signs: []float32{1}}),
		"order outside":   rotate(prism.Rotation{Block: 8, Order: []int32{0, 2}}),
		"adapter rows":    adapt(prism.LowRank{Down: in, Up: out, FirstRow: 1, RowCount: 2}),
		"adapter ranks":   adapt(prism.LowRank{Down: in, Up: out.Slice(0, 1)}),
		"norm weights":    func(k *prism.Runner) { k.RMSNorm(in, in, make([]float32, 63), 0) },
		"wide angles":     func(k *prism.Runner) { k.RoPE(heads, in, prism.SplitPairs) },
		"gate":            func(k *prism.Runner) { k.SiLUGate(in, in, out) },
		"unsplit keys":    func(k *prism.Runner) { k.StoreKV(cache, 0, nil, in, in) },
		"layer":           attend(1, prism.Sequence{Pages: pages, RowCount: 2}),
		"past the pages":  attend(0, prism.Sequence{Pages: pages, Position: 63, RowCount: 2}),
		"huge position":   attend(0, prism.Sequence{Pages: pages, Position: math.MaxInt, RowCount: 2}),
		"short page":      attend(0, prism.Sequence{Pages: [][]byte{pages[0][1:]}, RowCount: 2}),
		"past the rows":   attend(0, prism.Sequence{Pages: pages, FirstRow: 1, RowCount: 2}),
		"short history":   func(k *prism.Runner) { k.Convolve(in, in, in, shortState) },
		"no delta inputs": func(k *prism.Runner) { k.DeltaRule(heads, prism.Delta{Values: heads}, nil) },
	} {
		k := pool.NewRunner()
		call(k)
		assert.ErrorIs(t, k.Err(), prism.ErrShape, name)
	}
}

func TestFirstErrorSticksUntilReset(t *testing.T) {
	k := openPool(t, prism.PoolOptions{}).NewRunner()
	rows := prism.NewRows([]float32{3, -3}, 1, 2)
	k.Abort()
	k.RMSNorm(rows, rows, []float32{1, 1}, 0)
	k.RMSNorm(rows, rows, nil, 0)
	assert.ErrorIs(t, k.Err(), prism.ErrAborted)
	assert.Equal(t, []float32{3, -3}, rows.Row(0))

	k.Reset()
	k.RMSNorm(rows, rows, []float32{1, 1}, 0)
	require.NoError(t, k.Err())
	assert.InDeltaSlice(t, []float32{1, -1}, rows.Row(0), 1e-6)
}

func TestPoolsAreSharedUntilTheLastClose(t *testing.T) {
	first, err := prism.OpenPool(prism.PoolOptions{Threads: 7})
	require.NoError(t, err)
	second, err := prism.OpenPool(prism.PoolOptions{Threads: 7})
	require.NoError(t, err)
	assert.Same(t, first, second)

	k := first.NewRunner()
	first.Close()
	assert.True(t, k.Finite(emptyRows(1, 1)))
	second.Close()
	assert.False(t, k.Finite(emptyRows(1, 1)))
	assert.ErrorIs(t, k.Err(), prism.ErrClosed)

	_, err = prism.OpenPool(prism.PoolOptions{Threads: prism.MaxThreads + 1})
	assert.ErrorContains(t, err, "1025 threads")
}

func TestRunnersShareAPool(t *testing.T) {
	pool := openPool(t, prism.PoolOptions{Threads: 3})
	matrix := randomMatrix(t, pool, gguf.PQ2_0, 1000, 256)
	var runners sync.WaitGroup
	for seed := range uint64(4) {
		runners.Go(func() {
			input := randomRows(rand.New(rand.NewPCG(seed, 0)), 3, 256)
			want, got := emptyRows(3, 1000), emptyRows(3, 1000)
			k := pool.NewRunner()
			rotation := &prism.Rotation{Block: 64}
			k.Project(input, prism.Target{Matrix: matrix, Output: want, Rotation: rotation})
			for range 50 {
				k.Project(input, prism.Target{Matrix: matrix, Output: got, Rotation: rotation})
				assert.Equal(t, want, got)
			}
			assert.NoError(t, k.Err())
		})
	}
	runners.Wait()
}

func TestNewMatrixRefusals(t *testing.T) {
	pool := openPool(t, prism.PoolOptions{})
	spec, data := encode(gguf.Q1_0, randomRows(rand.New(rand.NewPCG(5, 6)), 400, 128))
	load := func(ctx context.Context, spec prism.MatrixSpec, data []byte) error {
		_, err := pool.NewMatrix(ctx, prism.System, spec, bytes.NewReader(data))
		return err
	}
	assert.ErrorIs(t, load(t.Context(), spec, data[:len(data)-1]), io.EOF)
	assert.ErrorIs(t, load(t.Context(), prism.MatrixSpec{Type: gguf.Q1_0, Rows: 1, Columns: 100}, data),
		prism.ErrShape)
	assert.ErrorIs(t, load(t.Context(), prism.MatrixSpec{Type: 199, Rows: 1, Columns: 128}, data),
		prism.ErrShape)

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	assert.ErrorIs(t, load(cancelled, spec, data), context.Canceled)

	copy(data[399*18:], []byte{0x00, 0x7c}) // the last row's scale is infinite
	assert.ErrorIs(t, load(t.Context(), spec, data), prism.ErrNonFinite)
}

func TestArenaReusesOnlyItsLatestBlock(t *testing.T) {
	var arena prism.Arena
	defer arena.Close()
	alloc := func(bytes int) []byte {
		block, err := arena.Alloc(bytes)
		require.NoError(t, err)
		require.Len(t, block, bytes)
		return block
	}
	first, second := alloc(100), alloc(100)
	arena.Free(first)
	arena.Free(second)
	assert.Same(t, &second[0], &alloc(200)[0])
	alloc(9 << 20)[9<<20-1] = 1
}

func TestRowsViewInterleavedHeads(t *testing.T) {
	rows := prism.NewRows([]float32{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}, 2, 8)
	assert.Equal(t, []float32{10, 11, 12, 13, 14, 15}, rows.Heads(4).Columns(2, 4).Slice(1, 2).Row(0))
	assert.Panics(t, func() { rows.Columns(4, 9) })
	assert.Panics(t, func() { rows.Heads(3) })
	assert.Panics(t, func() { prism.NewRows(nil, 1, 1) })
}
