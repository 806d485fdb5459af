package prism_test

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism"
	"prism/gguf"
)

// Package verify proves the kernels' arithmetic. The tests here cover the Go interface around them.

func openPool(t testing.TB, options prism.PoolOptions) *prism.Pool {
	pool, err := prism.OpenPool(options)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	return pool
}

func randomRows(random *rand.Rand, count, width int) prism.Rows {
	data := make([]float32, count*width)
	for i := range data {
		data[i] = float32(random.NormFloat64())
	}
	return prism.NewRows(data, count, width)
}

func emptyRows(count, width int) prism.Rows {
	return prism.NewRows(make([]float32, count*width), count, width)
}

func newMatrix(t testing.TB, pool *prism.Pool, spec prism.MatrixSpec, data []byte) *prism.Matrix {
	var arena prism.Arena
	t.Cleanup(arena.Close)
	matrix, err := pool.NewMatrix(t.Context(), &arena, spec, bytes.NewReader(data))
	require.NoError(t, err)
	return matrix
}

func TestProjectMatchesDecodedWeights(t *testing.T) {
	file, err := gguf.Open("testdata/codecs.gguf")
	require.NoError(t, err)
	defer func() { _ = file.Close() }()
	isas, err := prism.SupportedISAs()
	require.NoError(t, err)
	for _, tensor := range file.Tensors {
		weights, err := file.Floats(tensor)
		require.NoError(t, err)
		data := make([]byte, file.Data(tensor).Size())
		_, err = file.Data(tensor).ReadAt(data, 0)
		require.NoError(t, err)
		const columns = 512
		rows := len(weights) / columns
		input := randomRows(rand.New(rand.NewPCG(1, 2)), 7, columns)
		for _, isa := range isas {
			for _, exact := range []bool{false, true} {
				pool := openPool(t, prism.PoolOptions{ISA: isa})
				spec := prism.MatrixSpec{Type: tensor.Type, Rows: rows, Columns: columns, Exact: exact}
				matrix := newMatrix(t, pool, spec, data)
				output := emptyRows(input.Count(), rows)
				k := pool.NewRunner()
				k.Project(input, prism.Target{Matrix: matrix, Output: output})
				require.NoError(t, k.Err())
				tolerance := map[bool]float64{false: 0.02, true: 1e-6}[exact]
				assert.Less(t, productError(weights, input, output), tolerance,
					fmt.Sprint(tensor.Name, isa, exact))
			}
		}
	}
}

// productError is the relative RMS error of output as weights times input.
func productError(weights []float32, input, output prism.Rows) float64 {
	var wrong, power float64
	for t := range input.Count() {
		for row, got := range output.Row(t) {
			want := 0.0
			for i, x := range input.Row(t) {
				want += float64(x) * float64(weights[row*input.Width()+i])
			}
			wrong += math.Pow(float64(got)-want, 2)
			power += want * want
		}
	}
	return math.Sqrt(wrong / power)
}

// Trained activations have a few inputs far above the rest. They must not coarsen the others.
func TestOutliersLeaveOtherInputsTheirPrecision(t *testing.T) {
	const tokens, rows, columns = 8, 64, 1024
	random := rand.New(rand.NewPCG(7, 8))
	input := randomRows(random, tokens, columns)
	for token := range tokens {
		for first := 0; first < columns; first += 128 {
			input.Row(token)[first+random.IntN(128)] = 20
		}
	}
	isas, err := prism.SupportedISAs()
	require.NoError(t, err)
	for kind, levels := range map[gguf.Type][]float32{gguf.PQ2_0: {-1, 0, 1}, gguf.Q1_0: {-1, 1}} {
		weights := make([]float32, rows*columns)
		for i := range weights {
			weights[i] = levels[random.IntN(len(levels))]
		}
		spec, data := encode(kind, prism.NewRows(weights, rows, columns))
		for _, isa := range isas {
			pool := openPool(t, prism.PoolOptions{ISA: isa})
			output := emptyRows(tokens, rows)
			runner := pool.NewRunner()
			runner.Project(input, prism.Target{Matrix: newMatrix(t, pool, spec, data), Output: output})
			require.NoError(t, runner.Err())
			// One scale for each 128 inputs gives 0.013 to 0.023.
			require.Less(t, productError(weights, input, output), 0.008, "%v on %v", kind, isa)
		}
	}
}
