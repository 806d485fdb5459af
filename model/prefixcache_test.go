package model

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// cachedTokens answers a prompt in a session of its own, as a server does, and checks the reply against a
// cold run.
func cachedTokens(t *testing.T, m *Model, prompt []int32, boundaries ...int) int {
	t.Helper()
	s := newSession(t, m, SessionOptions{})
	r := seeded(prompt, 6, 1)
	defer func() { _ = s.Close() }()
	r.Boundaries = boundaries
	r.LogProbs = true
	got := generate(t, s, r)
	want := plainReply(t, m, r)
	require.Equal(t, want.tokens, got.tokens)
	require.Equal(t, want.LogProb, got.LogProb)
	return got.Usage.CachedTokens
}

func TestPromptsReuseTheirLongestPrefix(t *testing.T) {
	eachKind(t, func(t *testing.T, m *Model) {
		system := randomTokens(1, 70)
		thinking := []int32{290, 291, 292}
		first := slices.Concat(system, randomTokens(2, 20))
		second := slices.Concat(first, randomTokens(3, 25))
		assert.Zero(t, cachedTokens(t, m, slices.Concat(first, thinking), 70, 90))
		assert.Zero(t, cachedTokens(t, m, randomTokens(4, 30)), "an unrelated request")
		nextTurn := slices.Concat(second, thinking) // without the first reasoning
		assert.Equal(t, 90, cachedTokens(t, m, nextTurn, 70, 90, 115))
		anotherQuestion := slices.Concat(system, randomTokens(5, 9))
		assert.Equal(t, 70, cachedTokens(t, m, anotherQuestion, 70))
		assert.GreaterOrEqual(t, cachedTokens(t, m, randomTokens(4, 30)), 29, "the same prompt again")

		answer := plainReply(t, m, seeded(randomTokens(4, 30), 6, 1)).tokens
		continued := slices.Concat(randomTokens(4, 30), answer, thinking)
		assert.Equal(t, 35, cachedTokens(t, m, continued), "a prompt that includes the reply")
	})
}

func TestCancelledPrefillIsKept(t *testing.T) {
	eachKind(t, func(t *testing.T, m *Model) {
		s := newSession(t, m, SessionOptions{BatchSize: 25})
		prompt := randomTokens(6, 100)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		_, err := s.Prefill(ctx, Request{Prompt: prompt, Progress: func(done, _ int) {
			if done == 50 {
				cancel()
			}
		}})
		require.ErrorIs(t, err, context.Canceled)
		assert.Zero(t, s.Len())
		assert.Equal(t, 50, cachedTokens(t, m, prompt))
	})
}

func TestPrefixCacheLevelsOffAtItsBudget(t *testing.T) {
	for _, path := range []string{denseModel, hybridModel} {
		const budget = 4 << 20
		m := open(t, path, Options{CacheBytes: budget})
		system := randomTokens(7, 10)
		for i := range 200 {
			s := newSession(t, m, SessionOptions{})
			request := Request{Prompt: append(slices.Clone(system), int32(i), 1), Boundaries: []int{10}}
			usage, err := s.Prefill(t.Context(), request)
			require.NoError(t, err)
			require.NoError(t, s.Close())
			require.Equal(t, min(i, 1)*10, usage.CachedTokens, "the system prompt outlives the questions")
			require.LessOrEqual(t, m.MemoryUsage().Cache, int64(budget))
		}
		assert.Greater(t, m.MemoryUsage().Cache, int64(budget*3/4))
		assert.Zero(t, m.MemoryUsage().State)
	}
}

func TestShortMemoryKeepsTheLastBoundary(t *testing.T) {
	l := open(t, hybridModel, Options{}).stack.Layout
	for name, options := range map[string]Options{
		"a cache of one snapshot":  {CacheBytes: l.SnapshotBytes(128)},
		"a cache of two snapshots": {CacheBytes: 2 * l.SnapshotBytes(128)},
		"state for one session":    {StateBytes: l.SequenceBytes(128)},
	} {
		m := open(t, hybridModel, options)
		chat := randomTokens(1, 100)
		want := 0
		for _, end := range []int{70, 85, 100} {
			s := newSession(t, m, SessionOptions{})
			r := seeded(slices.Concat(chat[:end], []int32{290, 291}), 6, 1)
			for boundary := end; boundary > 0; boundary -= 5 {
				r.Boundaries = append(r.Boundaries, boundary)
			}
			assert.Equal(t, want, generate(t, s, r).Usage.CachedTokens, name)
			require.NoError(t, s.Close())
			want = end
		}
	}
}
