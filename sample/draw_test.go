package sample

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A drafter relies on this: with independent draws, the two would agree a few times in a hundred.
func TestSamplersWithOneGeneratorAgreeOnSimilarLogits(t *testing.T) {
	const size, rounds = 200, 500
	vocabulary := NewVocabulary(size, func(int32) []byte { return nil }, nil)
	sampler, twin := New(vocabulary), New(vocabulary)
	require.NoError(t, sampler.Start(Options{Temperature: 1, TopK: 50, Seed: new(uint64(1))}, nil))
	random := rand.New(rand.NewPCG(1, 1))
	logits, similar := make([]float32, size), make([]float32, size)
	agreed := 0
	for range rounds {
		for i := range logits {
			logits[i] = float32(random.NormFloat64())
			similar[i] = logits[i] + 0.1*float32(random.NormFloat64())
		}
		var state State
		sampler.Snapshot(&state)
		twin.Restore(&state)
		token, err := sampler.Sample(logits)
		require.NoError(t, err)
		guess, err := twin.Sample(similar)
		require.NoError(t, err)
		if guess == token {
			agreed++
		}
	}
	assert.Greater(t, agreed, rounds*8/10)
}
