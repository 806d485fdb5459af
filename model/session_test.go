package model

import (
	"context"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism"
	"prism/sample"
)

// stopAfter reads n pieces and then cancels the request or abandons its stream.
func stopAfter(t testing.TB, s *Session, r Request, n int, abandon bool) (tokens []int32) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for piece, err := range s.Generate(ctx, r) {
		if len(tokens) == n {
			require.ErrorIs(t, err, context.Canceled)
			break
		}
		require.NoError(t, err)
		if tokens = append(tokens, piece.Token); len(tokens) == n {
			if cancel(); abandon {
				break
			}
		}
	}
	return tokens
}

func TestRollbackRestoresTheGenerator(t *testing.T) {
	eachKind(t, func(t *testing.T, m *Model) {
		s, twin := newSession(t, m, SessionOptions{}), newSession(t, m, SessionOptions{})
		start := seeded(randomTokens(1, 60), 3, 7)
		generate(t, s, start)
		generate(t, twin, start)
		onward := seeded(nil, 12, 0)
		onward.Append, onward.Sampling.Seed = true, nil

		stopAfter(t, s, onward, 5, false)
		stopAfter(t, s, seeded(randomTokens(2, 10), 12, 9), 5, true)
		assert.Panics(t, func() {
			for range s.Generate(t.Context(), onward) {
				panic("in the loop body")
			}
		})
		expired, cancel := context.WithDeadline(t.Context(), time.Now())
		defer cancel()
		assert.ErrorIs(t, collect(expired, s, onward).err, context.DeadlineExceeded)

		rest := generate(t, s, onward).tokens
		assert.Equal(t, generate(t, twin, onward).tokens, rest)
		assert.Equal(t, plainReply(t, m, seeded(start.Prompt, 15, 7)).tokens[3:], rest, "two requests continue like one")
	})
}

func TestAbortedStepLosesNothing(t *testing.T) {
	eachKind(t, func(t *testing.T, m *Model) {
		for _, rows := range []int{1, 40} { // a short step overwrites the recurrent state in place
			tokens := randomTokens(3, 5+rows)
			s := newSession(t, m, SessionOptions{NoReuse: true}, tokens[:5]...)
			require.NoError(t, s.transact(t.Context(), func(tx *transaction) error {
				s.history = s.history.withTokens(tokens[5:]...)
				w := tx.work(s.history)
				w.observe = func(names []string, _ []float32) {
					if names[0] == "blk.1.ffn_down.weight" {
						m.scheduler.step.Abort()
					}
				}
				require.ErrorIs(t, tx.step(w), prism.ErrAborted)
				return nil
			}))
			require.Equal(t, 5, s.state.length)
			requireHolds(t, s, tokens)
		}
	})
}

func TestCancellationInterruptsAStep(t *testing.T) {
	m, tokens := open(t, hybridModel, Options{}), randomTokens(4, 30)
	s := newSession(t, m, SessionOptions{}, tokens[:4]...)
	ctx, cancel := context.WithCancel(t.Context())
	products := 0
	for _, err := range s.Evaluate(ctx, Pass{Tokens: tokens[4:], Observe: func([]string, []float32) {
		products++
		cancel()
		m.scheduler.wake() // as the context is about to, on another goroutine
	}}) {
		require.ErrorIs(t, err, context.Canceled)
	}
	assert.LessOrEqual(t, products, 2)
	requireHolds(t, s, tokens[:4])
}

func TestNonFiniteActivationIsAnError(t *testing.T) {
	eachKind(t, func(t *testing.T, m *Model) {
		tokens := randomTokens(5, 6)
		s := newSession(t, m, SessionOptions{}, tokens...)
		require.NoError(t, s.SetAdapters(ScaledAdapter{openAdapter(t, m), math.MaxFloat32}))
		result := collect(t.Context(), s, seeded(randomTokens(6, 30), 3, 1))
		assert.ErrorIs(t, result.err, ErrNonFinite)
		assert.Empty(t, result.tokens)
		require.NoError(t, s.SetAdapters())
		requireHolds(t, s, tokens)
	})
}

func TestRecentRewindComputesNothing(t *testing.T) {
	eachKind(t, func(t *testing.T, m *Model) {
		for name, fill := range map[string]func(*Session){
			"prefill":     func(s *Session) { require.NoError(t, s.Feed(t.Context(), randomTokens(7, 131)...)) },
			"decode":      func(s *Session) { generate(t, s, seeded(randomTokens(7, 20), 47, 1)) },
			"speculation": func(s *Session) { generate(t, s, repetitive(45)) },
			"rollback": func(s *Session) {
				require.NoError(t, s.Feed(t.Context(), randomTokens(7, 70)...))
				onward := seeded(randomTokens(8, 2), 50, 1)
				onward.Append = true
				stopAfter(t, s, onward, 40, false) // far enough to overwrite all of both rings
				stopAfter(t, s, seeded(randomTokens(9, 40), 5, 1), 2, true)
			},
		} {
			for _, back := range []int{1, 8} {
				s := newSession(t, m, SessionOptions{NoReuse: true})
				fill(s)
				tokens := s.Tokens()[:s.state.length-back]
				require.NoError(t, s.Rewind(len(tokens)))
				usage, err := s.Prefill(t.Context(), Request{Append: true})
				require.NoError(t, err)
				assert.Equal(t, len(tokens), usage.CachedTokens, name)
				requireHolds(t, s, tokens)
				assert.ErrorIs(t, s.Rewind(len(tokens)+1), ErrInvalid)
			}
		}
	})
}

func TestCheckpointsShareAndAreChecked(t *testing.T) {
	eachKind(t, func(t *testing.T, m *Model) {
		s := newSession(t, m, SessionOptions{NoReuse: true})
		empty, err := s.Checkpoint()
		require.NoError(t, err)
		assert.Zero(t, m.MemoryUsage())

		tokens := randomTokens(8, 130)
		require.NoError(t, s.Feed(t.Context(), tokens...))
		before := m.MemoryUsage()
		full, err := s.Checkpoint()
		require.NoError(t, err)
		assert.Equal(t, before, m.MemoryUsage())

		strangers := []*Session{
			newSession(t, open(t, fixtures+"llama.Q8_0.gguf", Options{}), SessionOptions{}, 1),
			newSession(t, m, SessionOptions{Adapters: []ScaledAdapter{{openAdapter(t, m), 0.5}}}, 1),
			newSession(t, m, SessionOptions{Chunkwise: true, Layers: &LayerRange{0, 1}}, 1),
		}
		for _, stranger := range strangers {
			assert.ErrorIs(t, stranger.Restore(full), ErrMismatch)
			assert.Equal(t, []int32{1}, stranger.Tokens())
			require.NoError(t, stranger.Close())
		}
		var tooLong *ContextError
		assert.ErrorAs(t, newSession(t, m, SessionOptions{Context: 10}).Restore(full), &tooLong)

		require.NoError(t, s.Restore(empty))
		assert.Zero(t, s.Len())
		require.NoError(t, s.Restore(full))
		require.NoError(t, full.Close())
		requireHolds(t, s, tokens)
		assert.ErrorIs(t, s.Restore(full), ErrClosed)
		require.NoError(t, s.Close())
		assert.Zero(t, m.MemoryUsage().State)
	})
}

func TestAdapterScales(t *testing.T) {
	eachKind(t, func(t *testing.T, m *Model) {
		tokens, adapter := randomTokens(9, 20), openAdapter(t, m)
		s := newSession(t, m, SessionOptions{NoReuse: true}, tokens...)
		plain := logitsOf(t, s)
		for _, c := range []struct {
			scale float32
			kept  int
		}{{0, 20}, {1, 0}, {1, 20}, {0.5, 0}, {0, 0}} {
			require.NoError(t, s.SetAdapters(ScaledAdapter{adapter, c.scale}))
			assert.Equal(t, c.kept, s.state.length)
			assert.Equal(t, c.scale == 0, slices.Equal(plain, logitsOf(t, s)))
			requireHolds(t, s, tokens)
		}
	})
	m, tokens := open(t, hybridModel, Options{Exact: true}), randomTokens(9, 5)
	half := ScaledAdapter{openAdapter(t, m), 0.5}
	assert.InDeltaSlice(t, freshLogits(t, m, tokens, ScaledAdapter{half.Adapter, 1}), freshLogits(t, m, tokens, half, half), 1e-3)
}

func TestStateBudget(t *testing.T) {
	page := int64(open(t, denseModel, Options{}).layout.pageBytes)
	m := open(t, denseModel, Options{StateBytes: 6 * page, CacheBytes: -1})
	require.Equal(t, 4*prism.PageTokens, m.Info().DefaultContext)
	var short *MemoryError
	_, err := m.NewSession(SessionOptions{Context: 1000})
	require.ErrorAs(t, err, &short)

	tokens := randomTokens(10, 250)
	s, other := newSession(t, m, SessionOptions{}), newSession(t, m, SessionOptions{})
	require.NoError(t, s.Feed(t.Context(), tokens...))
	require.ErrorAs(t, other.Feed(t.Context(), 1), &short)
	assert.Equal(t, MemoryUsage{State: 4 * page}, m.MemoryUsage())

	// Another long prompt fits only in place of the state to roll back to, and can still be rolled back.
	stopAfter(t, s, seeded(randomTokens(11, 250), 5, 1), 2, true)
	assert.Equal(t, tokens, s.Tokens())
	assert.Equal(t, freshLogits(t, open(t, denseModel, Options{}), tokens), logitsOf(t, s))
}

func TestCheckpointsAfterRewindsStayInTheBudget(t *testing.T) {
	budget := open(t, hybridModel, Options{}).layout.sessionBytes(prism.PageTokens)
	m, tokens := open(t, hybridModel, Options{StateBytes: budget, CacheBytes: -1}), randomTokens(10, 30)
	s := newSession(t, m, SessionOptions{}, tokens...)
	var err error
	for err == nil && s.Len() > 1 {
		require.NoError(t, s.Rewind(s.Len()-1))
		_, err = s.Checkpoint()
		require.LessOrEqual(t, m.MemoryUsage().State, budget)
	}
	assert.ErrorAs(t, err, new(*MemoryError))
}

func TestSparesMakeWayAtTheLimit(t *testing.T) {
	const unit = 1 << 16
	s := store{limit: 4 * unit, all: map[*block]struct{}{}}
	defer s.close()
	for _, size := range []int{unit, 2 * unit, 3 * unit, 4 * unit} {
		b, err := s.take(new(int64), size)
		require.NoError(t, err)
		s.release(bySession, b)
		assert.LessOrEqual(t, s.allocated, s.limit)
	}
	assert.Len(t, s.all, 1)
}

func TestMemoryGrowsWithUse(t *testing.T) {
	m := open(t, changed(t, denseModel, key("qwen3.context_length", uint32(262144))), Options{MemoryBytes: 4 << 30})
	s := newSession(t, m, SessionOptions{})
	require.Equal(t, 262144, s.Context())
	generate(t, s, seeded([]int32{1}, 5, 1))
	assert.Equal(t, int64(m.layout.pageBytes), m.MemoryUsage().State)
}

func TestMisuseIsAnError(t *testing.T) {
	m, tokens := open(t, hybridModel, Options{}), randomTokens(12, 8)
	s := newSession(t, m, SessionOptions{Context: 12}, tokens...)
	for _, r := range []Request{
		{}, {Prompt: []int32{vocabulary}}, {Prompt: []int32{-1}}, {Prompt: tokens, MaxTokens: -1},
		{Prompt: tokens, Boundaries: []int{9}}, {Prompt: tokens, TopLogProbs: 1 << 30},
	} {
		assert.ErrorIs(t, collect(t.Context(), s, r).err, ErrInvalid, "%+v", r)
	}
	biased := Request{Prompt: []int32{1}, Sampling: &sample.Options{LogitBias: map[int32]float32{vocabulary: 1}}}
	assert.ErrorIs(t, collect(t.Context(), s, biased).err, sample.ErrOption)
	var full *ContextError
	assert.ErrorAs(t, s.Feed(t.Context(), tokens...), &full)
	assert.ErrorAs(t, collect(t.Context(), s, Request{Prompt: make([]int32, 12)}).err, &full)
	assert.ErrorIs(t, s.Restore(nil), ErrInvalid)
	assert.ErrorIs(t, s.Restore(&Checkpoint{}), ErrMismatch)
	assert.ErrorIs(t, s.SetAdapters(ScaledAdapter{}), ErrInvalid)
	for range s.Generate(t.Context(), seeded(tokens, 3, 1)) {
		busy := make(chan error)
		go func() { busy <- s.Feed(t.Context(), 1) }()
		assert.ErrorIs(t, <-busy, ErrBusy)
		assert.Equal(t, tokens, s.Tokens())
		break
	}
	requireHolds(t, s, tokens)

	open := newSession(t, m, SessionOptions{})
	require.NoError(t, s.Close())
	assert.ErrorIs(t, s.Feed(t.Context(), 1), ErrClosed)
	require.NoError(t, m.Close())
	require.NoError(t, m.Close())
	assert.ErrorIs(t, open.Feed(t.Context(), 1), ErrClosed)
	_, err := m.NewSession(SessionOptions{})
	assert.ErrorIs(t, err, ErrClosed)
}

func TestCloseDuringGeneration(t *testing.T) {
	for name, closeIt := range map[string]func(*Session){
		"the session":            func(s *Session) { _ = s.Close() },
		"the model":              func(s *Session) { _ = s.model.Close() },
		"the session, elsewhere": func(s *Session) { go func() { _ = s.Close() }() },
		"the model, elsewhere":   func(s *Session) { go func() { _ = s.model.Close() }() },
	} {
		m := open(t, hybridModel, Options{CacheBytes: -1})
		s := newSession(t, m, SessionOptions{})
		var last error
		for _, last = range s.Generate(t.Context(), seeded([]int32{1}, 0, 1)) {
			closeIt(s)
		}
		assert.ErrorIs(t, last, ErrClosed, name)
		assert.Zero(t, m.MemoryUsage(), name)
	}
}
