package measure_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism"
	"prism/gguf"
	"prism/internal/measure"
	"prism/internal/randommodel"
	"prism/model"
)

// The threads need no cores: the kernels count their units of work, and time plays no part.
func TestAStepKeepsSixtyFourThreadsBusy(t *testing.T) {
	// Between them these have every kind of layer, and layers are all alike.
	for size, layers := range map[string]int{"8b": 2, "27b": 4} {
		shape, err := randommodel.Published(size, gguf.PQ2_0)
		require.NoError(t, err)
		shape.Layers = layers
		shape.Vocabulary /= 8 // the real head has so many rows that any split is even
		file, err := randommodel.Open(shape, gguf.PQ2_0)
		require.NoError(t, err)
		m, err := model.Load(t.Context(), file, model.Options{Threads: 64})
		require.NoError(t, err)
		if m.Info().ISA == prism.Scalar {
			t.Skip("the scalar kernels would take minutes")
		}
		rates, err := measure.Speed(t.Context(), m, measure.SpeedOptions{
			Prompt: 256, Generate: 1, Depth: 4095, CopyToDepth: true, Runs: 1, NoWarmUp: true, Profile: true,
		})
		require.NoError(t, err)
		require.NoError(t, m.Close())

		for part, profile := range map[string][]measure.Share{"prefill": rates.PrefillProfile, "decode": rates.DecodeProfile} {
			require.NotEmpty(t, profile)
			for _, line := range profile {
				t.Log(size, part, line.Operation, line.BusyPercent)
				// The others may have too few values to be worth sharing, and then report nothing.
				if line.BusyPercent > 0 || isHeavy(line.Operation) {
					assert.GreaterOrEqual(
						t,
						line.BusyPercent,
						85,
						"%s in the %s of the %s",
						line.Operation,
						part,
						size,
					)
				}
			}
		}
	}
}

func isHeavy(operation string) bool {
	return strings.HasPrefix(operation, "multiply") || operation == "attend" || operation == "delta rule"
}
