//go:build models

package prism_test

import (
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism"
	"prism/gguf"
	"prism/hub"
	"prism/internal/measure"
	"prism/model"
)

// realSession runs a real model, and returns 512-token chunks of prose for it.
func realSession(t *testing.T, options model.Options) (*model.Session, [][]int32) {
	path, err := hub.Resolve(t.Context(), "HuggingFaceTB/SmolLM2-135M-Instruct", hub.Options{})
	require.NoError(t, err)
	m, err := model.Open(t.Context(), path, options)
	require.NoError(t, err)
	t.Cleanup(func() { _ = m.Close() })
	session, err := m.NewSession(model.SessionOptions{NoReuse: true})
	require.NoError(t, err)
	text, err := os.ReadFile("LICENSE")
	require.NoError(t, err)
	chunks, err := measure.Chunks(m.Tokenizer(), string(text), 512)
	require.NoError(t, err)
	return session, chunks
}

func TestFastPathStaysCloseToExact(t *testing.T) {
	fast, chunks := realSession(t, model.Options{})
	exact, _ := realSession(t, model.Options{Exact: true})
	result, err := measure.Perplexity(t.Context(), fast, exact, chunks, func(int, int) {})
	require.NoError(t, err)
	t.Logf("mean KL %.5f", result.MeanKL)
	assert.Less(t, result.MeanKL, 0.002)
}

// No low-bit model is needed: what the tables lose depends on the inputs, and a real model supplies their outliers.
func TestTablesRoundRealActivationsAlmostAsWellAsBytes(t *testing.T) {
	const tokens, rows, columns = 64, 64, 512
	session, chunks := realSession(t, model.Options{Exact: true})
	var inputs []prism.Rows
	observe := func(_ []string, values []float32) {
		all := prism.NewRows(slices.Clone(values), tokens, len(values)/tokens)
		for end := all.Width(); end >= columns; end -= columns {
			inputs = append(inputs, all.Columns(end-columns, end))
		}
	}
	for _, err := range session.Evaluate(t.Context(), model.Pass{Tokens: chunks[0][:tokens], Observe: observe}) {
		require.NoError(t, err)
	}
	isas, err := prism.SupportedISAs()
	require.NoError(t, err)
	for kind, levels := range map[gguf.Type][]float32{gguf.PQ2_0: {-1, 0, 1}, gguf.Q1_0: {-1, 1}} {
		random, weights := rand.New(rand.NewPCG(1, 1)), make([]float32, rows*columns)
		for i := range weights {
			weights[i] = levels[random.IntN(len(levels))]
		}
		spec, data := encode(kind, prism.NewRows(weights, rows, columns))
		exactSpec := spec
		exactSpec.Exact = true
		for _, isa := range isas {
			pool := openPool(t, prism.PoolOptions{ISA: isa})
			fast, exact, k := newMatrix(t, pool, spec, data), newMatrix(t, pool, exactSpec, data), pool.NewRunner()
			errorOf := func(matrix *prism.Matrix, fed, input prism.Rows) float64 {
				output := emptyRows(tokens, rows)
				k.Project(fed, prism.Target{Matrix: matrix, Output: output})
				require.NoError(t, k.Err())
				return productError(weights, input, output)
			}
			var ours, ofBytes, worst float64
			for _, input := range inputs {
				a, b := errorOf(fast, input, input), errorOf(exact, roundedPer32(input), input)
				ours, ofBytes, worst = ours+a, ofBytes+b, max(worst, a/b)
			}
			t.Logf("%s on %s: %.2f times the error of bytes, %.2f at worst, over %d inputs", kind, isa, ours/ofBytes, worst, len(inputs))
			assert.LessOrEqual(t, ours/ofBytes, 2.0, "%s on %s", kind, isa)
		}
	}
}

func roundedPer32(input prism.Rows) prism.Rows {
	rounded := emptyRows(input.Count(), input.Width())
	for row := range input.Count() {
		copy(rounded.Row(row), input.Row(row))
		for group := range slices.Chunk(rounded.Row(row), 32) {
			step := max(slices.Max(group), -slices.Min(group), math.SmallestNonzeroFloat32*127) / 127
			for i, value := range group {
				group[i] = step * float32(math.Round(float64(value/step)))
			}
		}
	}
	return rounded
}
