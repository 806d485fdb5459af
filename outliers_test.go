package prism_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism"
	"prism/gguf"
)

// rowsWithOutliers are like trained activations: in each 128 values, two are far larger than the rest.
func rowsWithOutliers(random *rand.Rand, count, width int) prism.Rows {
	rows := randomRows(random, count, width)
	for row := range count {
		for group := 0; group < width; group += 128 {
			rows.Row(row)[group+random.IntN(128)] = 30
			rows.Row(row)[group+random.IntN(128)] = -15
		}
	}
	return rows
}

func TestOutliersDoNotCoarsenTheRoundingOfTheirGroup(t *testing.T) {
	const rows, columns = 128, 1024
	isas, err := prism.SupportedISAs()
	require.NoError(t, err)
	random := rand.New(rand.NewPCG(1, 2))
	for _, kind := range []gguf.Type{gguf.Q1_0, gguf.PQ2_0, gguf.Q2_0} {
		spec, data := encode(kind, randomRows(random, rows, columns))
		weights := make([]float32, rows*columns)
		gguf.Decode(kind, weights, data)
		for _, isa := range isas {
			pool := openPool(t, prism.PoolOptions{ISA: isa})
			matrix := newMatrix(t, pool, spec, data)
			// A lone token, a few and many each have kernels of their own.
			for _, tokens := range []int{1, 3, 15} {
				input := rowsWithOutliers(random, tokens, columns)
				output := emptyRows(tokens, rows)
				k := pool.NewRunner()
				k.Project(input, prism.Target{Matrix: matrix, Output: output})
				require.NoError(t, k.Err())
				// One scale for each 128 inputs gives 0.011 to 0.026.
				relative := productError(weights, input, output)
				assert.Less(t, relative, 0.008, "%s on %s, %d tokens", kind, isa, tokens)
			}
		}
	}
}
