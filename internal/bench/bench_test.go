package bench

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/gguf"
	"prism/internal/randommodel"
	"prism/model"
)

func TestRunTimesBothPartsAndLeavesNothingToReuse(t *testing.T) {
	file, err := randommodel.Open(randommodel.Tiny("qwen35"), gguf.PQ2_0)
	require.NoError(t, err)
	m, err := model.Load(t.Context(), file, model.Options{Threads: 1, StateBytes: 16 << 20})
	require.NoError(t, err)
	defer func() { _ = m.Close() }()

	result, err := Run(t.Context(), m, Options{Prompt: 70, Generate: 3, Depth: 65, Runs: 2})
	require.NoError(t, err)
	assert.Positive(t, min(result.Prefill, result.Decode, result.ReadBytes))
	assert.InEpsilon(t, float64(m.Info().WeightBytes), result.DecodeBytes/result.Decode, 1e-9)
	assert.Zero(t, m.MemoryUsage())
}
