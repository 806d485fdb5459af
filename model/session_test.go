package model

import (
	"context"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
		tokens = append(tokens, piece.Token)
		if len(tokens) == n {
			cancel()
			if abandon {
				break
			}
		}
	}
	return tokens
}

func TestRollbackRestoresTheGenerator(t *testing.T) {
	eachKind(t, func(t *testing.T, m *Model) {
		s := newSession(t, m, SessionOptions{})
		twin := newSession(t, m, SessionOptions{})
		start := seeded(randomTokens(1, 60), 3, 7)
		generate(t, s, start)
		generate(t, twin, start)
		onward := seeded(nil, 12, 0)
		onward.Append = true
		onward.Sampling.Seed = nil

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
		whole := plainReply(t, m, seeded(start.Prompt, 15, 7)).tokens
		assert.Equal(t, whole[3:], rest, "two requests continue like one")
	})
}

func TestCancellationInterruptsAStep(t *testing.T) {
	eachKind(t, func(t *testing.T, m *Model) {
		for _, rows := range []int{1, 40} {
			tokens := randomTokens(4, 5+rows)
			s := newSession(t, m, SessionOptions{NoReuse: true}, tokens[:5]...)
			ctx, cancel := context.WithCancel(t.Context())
			products := 0
			observe := func([]string, []float32) {
				products++
				if products == 4 {
					cancel()
					m.scheduler.Wake() // as the context is about to, on another goroutine
				}
			}
			for _, err := range s.Evaluate(ctx, Pass{Tokens: tokens[5:], Observe: observe}) {
				require.ErrorIs(t, err, context.Canceled)
			}
			cancel()
			assert.LessOrEqual(t, products, 5)
			assert.Equal(t, 5, s.state.Len(), "the state before the step is not lost")
			require.NoError(t, s.Feed(t.Context(), tokens[5:]...))
			requireHolds(t, s, tokens)
		}
	})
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
			"prefill": func(s *Session) {
				require.NoError(t, s.Feed(t.Context(), randomTokens(7, 131)...))
			},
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
				tokens := s.Tokens()[:s.state.Len()-back]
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
		tokens := randomTokens(9, 20)
		adapter := openAdapter(t, m)
		s := newSession(t, m, SessionOptions{NoReuse: true}, tokens...)
		plain := logitsOf(t, s)
		for _, c := range []struct {
			scale float32
			kept  int
		}{{0, 20}, {1, 0}, {1, 20}, {0.5, 0}, {0, 0}} {
			require.NoError(t, s.SetAdapters(ScaledAdapter{adapter, c.scale}))
			assert.Equal(t, c.kept, s.state.Len())
			assert.Equal(t, c.scale == 0, slices.Equal(plain, logitsOf(t, s)))
			requireHolds(t, s, tokens, ScaledAdapter{adapter, c.scale})
		}
	})
	m := open(t, hybridModel, Options{Exact: true})
	tokens := randomTokens(9, 5)
	half := ScaledAdapter{openAdapter(t, m), 0.5}
	whole := ScaledAdapter{half.Adapter, 1}
	assert.InDeltaSlice(t, freshLogits(t, m, tokens, whole), freshLogits(t, m, tokens, half, half), 1e-3)
}

func TestMisuseIsAnError(t *testing.T) {
	m := open(t, hybridModel, Options{})
	tokens := randomTokens(12, 8)
	s := newSession(t, m, SessionOptions{Context: 12}, tokens...)
	for _, r := range []Request{
		{}, {Prompt: []int32{vocabulary}}, {Prompt: []int32{-1}}, {Prompt: tokens, MaxTokens: -1},
		{Prompt: tokens, Boundaries: []int{9}}, {Prompt: tokens, CutPoints: []int{-1}},
		{Prompt: tokens, Stop: make([]string, 1000)}, {Prompt: tokens, TopLogProbs: 1 << 30},
	} {
		assert.ErrorIs(t, collect(t.Context(), s, r).err, ErrInvalid, "%+v", r)
		assert.ErrorIs(t, m.CheckRequest(r, s.Context()), ErrInvalid, "%+v", r)
	}
	outside := map[int32]float32{vocabulary: 1}
	biased := Request{Prompt: []int32{1}, Sampling: &sample.Options{LogitBias: outside}}
	assert.ErrorIs(t, collect(t.Context(), s, biased).err, sample.ErrOption)
	assert.ErrorIs(t, m.CheckRequest(biased, s.Context()), ErrInvalid)
	assert.NoError(t, m.CheckRequest(Request{Prompt: make([]int32, 11)}, s.Context()))
	var full *ContextError
	assert.ErrorAs(t, m.CheckRequest(Request{Prompt: make([]int32, 12)}, s.Context()), &full)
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
	assert.ErrorIs(t, m.Health(), ErrClosed)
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

func TestFillForTimingTakesRealMemoryAndSharesNothing(t *testing.T) {
	eachKind(t, func(t *testing.T, m *Model) {
		s := newSession(t, m, SessionOptions{})
		require.NoError(t, s.FillForTiming(t.Context(), 300))
		assert.GreaterOrEqual(t, m.MemoryUsage().State, 300*m.Info().TokenBytes)
		tokens := s.Tokens()
		onward := seeded(nil, 3, 1)
		onward.Append = true
		assert.Equal(t, 300, generate(t, s, onward).Usage.CachedTokens)

		requireHolds(t, newSession(t, m, SessionOptions{}, tokens...), tokens)
		loaded := newSession(t, m, SessionOptions{NoReuse: true})
		require.NoError(t, loaded.Load(t.Context(), writeFile(t, saved(t, s))))
		requireHolds(t, loaded, s.Tokens())
	})
}
