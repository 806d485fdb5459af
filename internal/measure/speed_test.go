package measure

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism"
	"prism/gguf"
	"prism/internal/randommodel"
	"prism/model"
)

func tinyModel(t *testing.T, architecture string) *model.Model {
	file, err := randommodel.Open(randommodel.Tiny(architecture), gguf.PQ2_0)
	require.NoError(t, err)
	m, err := model.Load(t.Context(), file, model.Options{Threads: 1, StateBytes: 16 << 20})
	require.NoError(t, err)
	t.Cleanup(func() { _ = m.Close() })
	return m
}

func TestSpeedTimesBothPartsAndLeavesNothingToReuse(t *testing.T) {
	m := tinyModel(t, "qwen35")
	rates, err := Speed(t.Context(), m, SpeedOptions{Prompt: 70, Generate: 3, Depth: 65, Runs: 2})
	require.NoError(t, err)
	assert.Positive(t, min(rates.Prefill, rates.Decode, rates.ReadBytes))
	assert.InEpsilon(t, float64(m.Info().WeightBytes), rates.DecodeBytes/rates.Decode, 1e-9)
	assert.Empty(t, rates.DecodeProfile)
	assert.Zero(t, m.MemoryUsage())
}

func TestCopyingReachesTheDepthWithoutComputingIt(t *testing.T) {
	for _, architecture := range []string{"qwen3", "qwen35"} {
		m := tinyModel(t, architecture)
		// What the session holds when the timing begins.
		heldAtDepth := func(copying bool) (held int64, computed bool) {
			progress := func(task string, _, _ int) {
				computed = computed || task == "filling the context"
				if task == "timing prefill" && held == 0 {
					held = m.MemoryUsage().State
				}
			}
			_, err := Speed(t.Context(), m, SpeedOptions{
				Prompt: 3, Generate: 2, Depth: 1000, Runs: 2, CopyToDepth: copying, Progress: progress,
			})
			require.NoError(t, err)
			return held, computed
		}
		held, computed := heldAtDepth(true)
		assert.False(t, computed)
		assert.GreaterOrEqual(t, held, 1000*m.Info().TokenBytes)
		_, computed = heldAtDepth(false)
		assert.True(t, computed)
	}
}

func callsPerToken(profile []Share) map[string]float64 {
	calls := map[string]float64{}
	for _, line := range profile {
		calls[line.Operation] = line.Calls
	}
	return calls
}

func TestProfileCountsOnlyTheTimedRuns(t *testing.T) {
	options := SpeedOptions{Prompt: 8, Generate: 3, Depth: 65, Runs: 2, Profile: true}
	rates, err := Speed(t.Context(), tinyModel(t, "qwen3"), options)
	require.NoError(t, err)
	const layers = 2.0
	assert.Subset(t, callsPerToken(rates.PrefillProfile), map[string]float64{"attend": layers / 8})
	assert.Subset(t, callsPerToken(rates.DecodeProfile), map[string]float64{
		"attend":                  layers,
		"multiply 1024×256 PQ2_0": layers, // the feed-forward gate and up matrices
		outsideKernels:            0,
	})
}

func TestSharesEndWithTheTimeOutsideTheKernels(t *testing.T) {
	operations := []prism.OperationTime{{Name: "attend", Calls: 8, Time: 6 * time.Second}}
	assert.Equal(t, []Share{
		{Operation: "attend", Calls: 2, Seconds: 1.5, Share: 0.75},
		{Operation: outsideKernels, Seconds: 0.5, Share: 0.25},
	}, shares(operations, 8*time.Second, 4))
}
