package prism_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism"
	"prism/gguf"
	"prism/internal/randommodel"
)

// Package verify proves Project, so the same bits prove the experts' products.
func TestExpertsEqualTheirOwnProducts(t *testing.T) {
	const experts, rows, columns, tokens = 4, 70, 256, 9
	random := rand.New(rand.NewPCG(1, 2))
	input := randomRows(random, tokens, columns)
	routing := prism.Routing{Counts: []int32{1, 0, 67, 6}} // the third is more than one share
	for range 1 + 67 + 6 {
		routing.Sources = append(routing.Sources, random.Int32N(tokens))
	}
	isas, err := prism.SupportedISAs()
	require.NoError(t, err)
	for _, kind := range gguf.Types() {
		file, err := randommodel.Open(randommodel.Tiny("llama"), kind)
		require.NoError(t, err)
		tensor, _ := file.Tensor("blk.0.ffn_up.weight")
		expertBytes := rows * kind.RowBytes(columns)
		data := make([]byte, experts*expertBytes)
		_, err = file.Data(tensor).ReadAt(data, 0)
		require.NoError(t, err)
		for _, isa := range isas {
			pool := openPool(t, prism.PoolOptions{ISA: isa, Threads: 3})
			k := pool.NewRunner()
			spec := prism.MatrixSpec{Type: kind, Rows: rows, Columns: columns, Experts: experts}
			got := emptyRows(len(routing.Sources), rows)
			k.ProjectExperts(
				input,
				routing,
				prism.Target{Matrix: newMatrix(t, pool, spec, data), Output: got},
			)

			spec.Experts = 0
			want := emptyRows(tokens, rows)
			row := 0
			for expert, count := range routing.Counts {
				own := newMatrix(t, pool, spec, data[expert*expertBytes:])
				k.Project(input, prism.Target{Matrix: own, Output: want})
				require.NoError(t, k.Err())
				for range count {
					same := slices.Equal(want.Row(int(routing.Sources[row])), got.Row(row))
					require.True(t, same, "%v on %v, row %d", kind, isa, row)
					row++
				}
			}
		}
	}
}

func TestBlendAddsWeightedRows(t *testing.T) {
	k := openPool(t, prism.PoolOptions{Threads: 1}).NewRunner()
	output := prism.NewRows([]float32{1, 1, 0, 0}, 2, 2)
	input := prism.NewRows([]float32{1, 2, 10, 20, 100, 200}, 3, 2)
	weights := prism.NewRows([]float32{2, 3, 0.5, 1}, 2, 2)
	k.Blend(output, input, weights, []int32{2, 0, 1, 2})
	require.NoError(t, k.Err())
	assert.Equal(t, []float32{204, 407}, output.Row(0))
	assert.Equal(t, []float32{105, 210}, output.Row(1))

	k.Blend(output, input, weights, []int32{2, 0, 1, 3})
	assert.ErrorIs(t, k.Err(), prism.ErrShape)
}

func TestBadRoutingNeverReachesAKernel(t *testing.T) {
	pool := openPool(t, prism.PoolOptions{Threads: 1})
	spec := prism.MatrixSpec{Type: gguf.F32, Rows: 3, Columns: 4, Experts: 2}
	target := prism.Target{Matrix: newMatrix(t, pool, spec, make([]byte, 2*3*4*4)), Output: emptyRows(2, 3)}
	for name, routing := range map[string]prism.Routing{
		"too many experts": {Counts: []int32{1, 0, 1}},
		"too many rows":    {Counts: []int32{2, 1}, Sources: []int32{0, 0, 0}},
		"negative count":   {Counts: []int32{3, -1}},
		"source outside":   {Counts: []int32{1, 1}, Sources: []int32{0, 2}},
		"too few sources":  {Counts: []int32{1, 1}, Sources: []int32{0}},
	} {
		k := pool.NewRunner()
		k.ProjectExperts(emptyRows(2, 4), routing, target)
		assert.ErrorIs(t, k.Err(), prism.ErrShape, name)
	}
}
