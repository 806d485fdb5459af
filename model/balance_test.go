package model_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism"
	"prism/gguf"
	"prism/internal/randommodel"
	"prism/model"
)

const manyThreads = 64

// The threads need no cores: the kernels count their units of work, and time plays no part.
func TestAStepKeepsSixtyFourThreadsBusy(t *testing.T) {
	pool, err := prism.OpenPool(prism.PoolOptions{Threads: manyThreads}) // shared with the models below
	require.NoError(t, err)
	defer pool.Close()
	if pool.ISA() == prism.Scalar {
		t.Skip("the scalar kernels would take minutes")
	}
	// So many layers hold one of each kind.
	for size, layers := range map[string]int{"8b": 1, "27b": 4} {
		t.Run(size, func(t *testing.T) {
			shape, err := randommodel.Published(size, gguf.PQ2_0)
			require.NoError(t, err)
			shape.Layers = layers
			shape.Vocabulary /= 8 // the real head has so many rows that any split is even
			file, err := randommodel.Open(shape, gguf.PQ2_0)
			require.NoError(t, err)
			m, err := model.Load(t.Context(), file, model.Options{Threads: manyThreads})
			require.NoError(t, err)
			defer m.Close()
			session, err := m.NewSession(model.SessionOptions{NoReuse: true})
			require.NoError(t, err)

			// A step in the middle of a long prompt. Evaluate makes the last layer work as the others do.
			require.NoError(t, session.FillForTiming(t.Context(), 4096))
			assertBalanced(t, pool, "prefill", func() {
				for _, err := range session.Evaluate(t.Context(), model.Pass{Tokens: make([]int32, 256)}) {
					require.NoError(t, err)
				}
			})
			require.NoError(t, session.FillForTiming(t.Context(), 4095))
			assertBalanced(t, pool, "decode", func() { require.NoError(t, session.Feed(t.Context(), 0)) })
		})
	}
}

func assertBalanced(t *testing.T, pool *prism.Pool, part string, step func()) {
	var profile prism.Profile
	pool.SetProfile(&profile)
	step()
	pool.SetProfile(nil)
	require.NotEmpty(t, profile.Operations())
	for _, operation := range profile.Operations() {
		name := operation.Name
		// The others may have too few values to be worth sharing, and then report nothing.
		isHeavy := strings.HasPrefix(name, "multiply") || name == "attend" || name == "delta rule"
		if isHeavy || operation.BusyPercent > 0 {
			assert.GreaterOrEqual(t, operation.BusyPercent, 85, "%s in %s", name, part)
		}
	}
}
