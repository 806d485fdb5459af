package model

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var strangers = Scope{Name: "public", AtCutPoints: true}

// ask answers a request in a session of its own.
func ask(t *testing.T, m *Model, scope Scope, r Request) reply {
	t.Helper()
	s := newSession(t, m, SessionOptions{Scope: scope})
	defer func() { _ = s.Close() }()
	return generate(t, s, r)
}

func reusedIn(t *testing.T, m *Model, scope Scope, prompt ...[]int32) int {
	t.Helper()
	return ask(t, m, scope, seeded(slices.Concat(prompt...), 1, 1)).Usage.CachedTokens
}

// secretRequest has a public message of 40 tokens, a secret one of 60, and then 20 tokens more.
func secretRequest() Request {
	r := seeded(randomTokens(1, 120), 8, 1)
	r.Boundaries = []int{40}
	r.CutPoints = []int{40, 100}
	return r
}

var departure = []int32{299, 298} // in no random prompt

func TestStateNeverCrossesScopes(t *testing.T) {
	eachKind(t, func(t *testing.T, m *Model) {
		r := secretRequest()
		ask(t, m, Scope{Name: "a"}, r)
		for _, other := range []Scope{{}, {Name: "b"}, {Name: "a", AtCutPoints: true}} {
			assert.Zero(t, ask(t, m, other, r).Usage.CachedTokens, "%+v", other)
		}
		assert.GreaterOrEqual(t, ask(t, m, Scope{Name: "a"}, r).Usage.CachedTokens, 119)
	})
}

func TestStrangersReuseOnlyWholeParts(t *testing.T) {
	eachKind(t, func(t *testing.T, m *Model) {
		r := secretRequest()
		answer := ask(t, m, strangers, r).tokens
		for _, known := range []int{99, 70, 65, 64, 41} {
			guess := seeded(slices.Concat(r.Prompt[:known], departure), 1, 1)
			guess.CutPoints = []int{known} // the guesser's own count for nothing
			assert.Equal(t, 40, ask(t, m, strangers, guess).Usage.CachedTokens, "%d right", known)
		}
		if !isHybrid(m) {
			assert.Equal(t, 100, reusedIn(t, m, strangers, r.Prompt[:110], departure), "a whole message")
		}
		assert.Equal(t, 120, reusedIn(t, m, strangers, r.Prompt, answer[:7], departure), "the whole prompt")
		assert.Equal(t, 127, reusedIn(t, m, strangers, r.Prompt, answer, departure), "the whole reply")
	})
}

func TestWhatBecomesOfAGuessDoesNotTell(t *testing.T) {
	eachKind(t, func(t *testing.T, m *Model) {
		r := secretRequest()
		guesses := func(n int) [][]int32 {
			return [][]int32{r.Prompt[:n], slices.Concat(r.Prompt[:n-1], departure[:1])} // right and wrong
		}
		for _, planted := range guesses(60) {
			reusedIn(t, m, strangers, planted)
		}
		ask(t, m, strangers, r)
		for _, planted := range guesses(60) {
			assert.Equal(t, 60, reusedIn(t, m, strangers, planted, departure), "it was not replaced")
		}
		for _, later := range guesses(80) {
			assert.Equal(t, 60, reusedIn(t, m, strangers, later))
		}
		for _, later := range guesses(80) {
			assert.Equal(t, 80, reusedIn(t, m, strangers, later, departure), "it was stored")
		}
	})
}

func TestASessionsOwnStateObeysItsScope(t *testing.T) {
	eachKind(t, func(t *testing.T, m *Model) {
		r := secretRequest()
		s := newSession(t, m, SessionOptions{Scope: strangers})
		generate(t, s, r)
		guess := seeded(slices.Concat(r.Prompt[:118], departure), 1, 1)
		want := map[bool]int{false: 100, true: 40}[isHybrid(m)]
		assert.Equal(t, want, generate(t, s, guess).Usage.CachedTokens)
	})
}

func TestACancelledRequestAddsNoCutPoint(t *testing.T) {
	eachKind(t, func(t *testing.T, m *Model) {
		r := secretRequest()
		r.KeepPartial = true
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		interrupted := r
		interrupted.Progress = func(done, _ int) {
			if done == 60 {
				cancel()
			}
		}
		s := newSession(t, m, SessionOptions{Scope: strangers, BatchSize: 30})
		require.ErrorIs(t, collect(ctx, s, interrupted).err, context.Canceled)
		assert.Equal(t, 40, reusedIn(t, m, strangers, r.Prompt[:70], departure))
		assert.Equal(t, 60, reusedIn(t, m, strangers, r.Prompt[:100], departure), "a retry has the message")

		delivered := stopAfter(t, s, r, 4, false)
		assert.Equal(t, 120, reusedIn(t, m, strangers, r.Prompt, delivered, departure))
	})
}

func TestARequestInProgressObeysTheScope(t *testing.T) {
	eachKindInBubble(t, 0, func(t *testing.T, m *Model) {
		r := secretRequest()
		guess := seeded(slices.Concat(r.Prompt[:90], departure), 1, 1)
		var near, elsewhere reply
		inOneStep(t, m,
			func() { ask(t, m, strangers, r) },
			func() { near = ask(t, m, strangers, guess) },
			func() { elsewhere = ask(t, m, Scope{Name: "another"}, r) },
		)
		assert.Equal(t, 40, near.Usage.CachedTokens)
		assert.Zero(t, elsewhere.Usage.CachedTokens)
	})
}
