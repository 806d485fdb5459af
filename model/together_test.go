package model

import (
	"iter"
	"math"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// inOneStep keeps a step running until every call is blocked, so that they begin together. It needs a bubble.
func inOneStep(t *testing.T, m *Model, calls ...func()) {
	var group sync.WaitGroup
	release := make(chan struct{})
	onlyHead := &LayerRange{From: m.info.Layers, To: m.info.Layers}
	blocker := newSession(t, m, SessionOptions{NoReuse: true, Layers: onlyHead})
	block := func([]string, []float32) { <-release }
	pass := Pass{Rows: make([]float32, m.info.Width), Logits: true, Observe: block}
	group.Go(func() { evaluate(t, blocker, pass) })
	for _, call := range calls {
		synctest.Wait() // which also makes the earlier call the older
		group.Go(call)
	}
	synctest.Wait()
	close(release)
	group.Wait()
}

func TestSessionsInOneStepGetTheirOwnBits(t *testing.T) {
	eachKindInBubble(t, 0, func(t *testing.T, m *Model) {
		adapter := openAdapter(t, m)
		var calls []func()
		for i, scale := range []float32{0, 1, 0, 0.5, math.MaxFloat32} {
			adapted := ScaledAdapter{adapter, scale}
			s := newSession(t, m, SessionOptions{Adapters: []ScaledAdapter{adapted}})
			r := seeded(randomTokens(uint64(i), 1+30*i), 20, 1)
			r.LogProbs = true
			if scale == math.MaxFloat32 {
				fail := func() { assert.ErrorIs(t, collect(t.Context(), s, r).err, ErrNonFinite) }
				calls = append(calls, fail)
				continue
			}
			want := plainReply(t, m, r, adapted)
			calls = append(calls, func() {
				got := collect(t.Context(), s, r)
				assert.NoError(t, got.err)
				assert.Equal(t, want.tokens, got.tokens)
				assert.Equal(t, want.LogProb, got.LogProb)
			})
		}
		inOneStep(t, m, calls...)
	})
}

// stall starts a request and stops reading it after one piece. finish reads the rest.
func stall(t *testing.T, m *Model, r Request) (finish func() []int32) {
	next, stop := iter.Pull2(newSession(t, m, SessionOptions{}).Generate(t.Context(), r))
	t.Cleanup(stop)
	first, err, _ := next()
	require.NoError(t, err)
	return func() []int32 {
		tokens := []int32{first.Token}
		for piece, err, more := next(); more; piece, err, more = next() {
			require.NoError(t, err)
			tokens = append(tokens, piece.Token)
		}
		return tokens
	}
}

func TestAStalledConsumerSlowsNobody(t *testing.T) {
	eachKindInBubble(t, 0, func(t *testing.T, m *Model) {
		stalled := seeded([]int32{1}, 10, 1)
		finish := stall(t, m, stalled)

		var progress []int
		r := repetitive(60)
		r.Prompt = slices.Concat(randomTokens(1, 220), r.Prompt)
		r.Progress = func(done, _ int) { progress = append(progress, done) }
		usage := generate(t, newSession(t, m, SessionOptions{}), r).Usage
		assert.Equal(t, []int{0, 32, 256}, progress, "one short step shows that the other is not coming")
		assert.Positive(t, usage.DraftedTokens)
		assert.Equal(t, plainReply(t, m, stalled).tokens, finish())
	})
}

func TestUnlikeWorkTakesTurns(t *testing.T) {
	eachKindInBubble(t, 0, func(t *testing.T, m *Model) {
		all := m.Info().Layers
		var calls []func()
		for _, to := range []int{1, all, all - 1, all} {
			options := SessionOptions{Layers: &LayerRange{To: to}, BatchSize: 3, NoReuse: true}
			pass := Pass{Tokens: randomTokens(2, 30), Logits: to == all}
			wantHidden, wantLogits := evaluate(t, newSession(t, m, options), pass)
			s := newSession(t, m, options)
			calls = append(calls, func() {
				hidden, logits := evaluate(t, s, pass)
				assert.Equal(t, wantHidden, hidden)
				assert.Equal(t, wantLogits, logits)
			})
		}
		inOneStep(t, m, calls...)
	})
}

// together runs requests at once, each in a session of its own, and checks every reply against a lone run.
func together(t *testing.T, m *Model, options SessionOptions, requests ...Request) []Usage {
	usages := make([]Usage, len(requests))
	var calls []func()
	for i, r := range requests {
		r.LogProbs = true
		want := plainReply(t, m, r)
		s := newSession(t, m, options)
		calls = append(calls, func() {
			got := collect(t.Context(), s, r)
			assert.NoError(t, got.err)
			assert.NoError(t, s.Close())
			assert.Equal(t, want.tokens, got.tokens)
			assert.Equal(t, want.LogProb, got.LogProb)
			assert.Equal(t, want.Finish, got.Finish)
			usages[i] = got.Usage
		})
	}
	inOneStep(t, m, calls...)
	return usages
}

func TestACommonStartIsReadOnce(t *testing.T) {
	for _, scope := range []Scope{{}, {AtCutPoints: true}} {
		eachKindInBubble(t, 0, func(t *testing.T, m *Model) {
			var requests []Request
			for i := range int32(4) {
				r := seeded(slices.Concat(randomTokens(1, 100), []int32{i}, randomTokens(2, 30)), 5, 1)
				r.Boundaries = []int{100}
				requests = append(requests, r)
			}
			var cached []int
			for _, usage := range together(t, m, SessionOptions{Scope: scope}, requests...) {
				cached = append(cached, usage.CachedTokens)
			}
			assert.Equal(t, []int{0, 100, 100, 100}, cached)
		})
	}
}
