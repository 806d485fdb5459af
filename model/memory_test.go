package model

import (
	"slices"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism"
	"prism/gguf"
	"prism/internal/randommodel"
)

func TestThe27BRunsWithin8GB(t *testing.T) {
	supported, err := prism.SupportedISAs()
	require.NoError(t, err)
	for _, kind := range []gguf.Type{gguf.PQ2_0, gguf.PTQ1_0, gguf.Q1_0} {
		shape, err := randommodel.Published("27b", kind)
		require.NoError(t, err)
		file, err := randommodel.Open(shape, kind)
		require.NoError(t, err)
		for _, isa := range supported {
			info, err := InspectFile(file, Options{ISA: isa, MemoryBytes: 8e9})
			require.NoError(t, err)
			needed := info.WeightBytes + info.WorkBytes + info.SessionBytes + 4096*info.TokenBytes
			t.Logf("%v on %v: %d MB, of which weights %d", kind, isa, needed/1e6, info.WeightBytes/1e6)
			assert.GreaterOrEqual(t, info.DefaultContext, 4096, "%v on %v", kind, isa)
		}
	}
}

func TestARefusalSaysHowMuchMemoryWouldDo(t *testing.T) {
	var short *MemoryError
	_, err := Open(t.Context(), hybridModel, Options{MemoryBytes: 100_000})
	require.ErrorAs(t, err, &short)
	assert.Greater(t, short.Needed, short.Available)
	assert.ErrorContains(t, err, "100 kB is available")

	long := SessionOptions{Context: 4000}
	_, err = open(t, hybridModel, Options{MemoryBytes: short.Total}).NewSession(long)
	require.ErrorAs(t, err, &short)
	assert.ErrorContains(t, err, "a context of 4000 tokens")
	newSession(t, open(t, hybridModel, Options{MemoryBytes: short.Total}), long, 1)
}

func TestMemoryGrowsWithUse(t *testing.T) {
	path := changed(t, denseModel, key("qwen3.context_length", uint32(262144)))
	m := open(t, path, Options{MemoryBytes: 4 << 30})
	s := newSession(t, m, SessionOptions{})
	require.Equal(t, 262144, s.Context())
	generate(t, s, seeded([]int32{1}, 5, 1))
	assert.Equal(t, prism.PageTokens*m.Info().TokenBytes, m.MemoryUsage().State)
}

func TestWhateverFitsTheContextIsReused(t *testing.T) {
	for _, scope := range []Scope{{}, {AtCutPoints: true}} {
		eachKindInBubble(t, 256, func(t *testing.T, m *Model) {
			require.Equal(t, 256, m.Info().DefaultContext)
			chat := randomTokens(1, 235)
			reusable := 0
			for _, end := range []int{100, 200, 210, 235} {
				// The reply follows an opening that the next turn leaves out, as with reasoning.
				r := repetitive(18)
				r.Prompt = slices.Concat(chat[:end], []int32{290, 291})
				r.Boundaries = []int{20, reusable, end}
				s := newSession(t, m, SessionOptions{Scope: scope})
				assert.Equal(t, reusable, generate(t, s, r).Usage.CachedTokens)
				require.NoError(t, s.Close())
				reusable = end
			}
		})
	}
}

func TestALoadedFileIsReusedWhenMemoryBoundsTheContext(t *testing.T) {
	eachKindInBubble(t, 256, func(t *testing.T, m *Model) {
		document := randomTokens(1, 220)
		writer := newSession(t, m, SessionOptions{NoReuse: true}, document...)
		path := writeFile(t, saved(t, writer))
		reader := newSession(t, m, SessionOptions{}, randomTokens(2, 250)...)
		require.NoError(t, reader.Load(t.Context(), path))
		require.NoError(t, reader.Close())
		assert.Equal(t, 220, cachedTokens(t, m, slices.Concat(document, randomTokens(3, 25))))
	})
}

func TestRequestsThatFitOnlyAloneTakeTurns(t *testing.T) {
	eachKindInBubble(t, 256, func(t *testing.T, m *Model) {
		var requests []Request
		for seed := range uint64(4) {
			requests = append(requests, seeded(randomTokens(seed, 230), 10, seed))
		}
		together(t, m, SessionOptions{}, requests...)
		assert.Zero(t, m.MemoryUsage().State+m.MemoryUsage().Reserved)
	})
}

func TestLongRepliesDoNotCutEachOtherShort(t *testing.T) {
	for _, path := range []string{denseModel, hybridModel} {
		// Both can begin, and only one can finish.
		options := Options{StateBytes: contextBytes(t, path, 0) + contextBytes(t, path, 64)}
		for _, noCache := range []int64{0, -1} {
			options.CacheBytes = noCache
			synctest.Test(t, func(t *testing.T) {
				m := open(t, path, options)
				limited := SessionOptions{Context: 192}
				together(t, m, limited, seeded([]int32{1}, 180, 1), seeded([]int32{2}, 180, 2))
			})
		}
	}
}

func TestStateIsTakenFromSessionsThatAreNotUsingIt(t *testing.T) {
	eachKindInBubble(t, 256, func(t *testing.T, m *Model) {
		tokens := randomTokens(1, 250)
		idle := newSession(t, m, SessionOptions{}, tokens...)
		stalled := seeded(randomTokens(2, 230), 20, 1)
		finish := stall(t, m, stalled)
		want := plainReply(t, m, stalled) // which needs the memory of both
		assert.Equal(t, want.tokens, finish())
		requireHolds(t, idle, tokens)
	})
}

func TestAnEvaluationSurvivesLosingItsState(t *testing.T) {
	eachKindInBubble(t, 128, func(t *testing.T, m *Model) {
		pass := Pass{Tokens: randomTokens(1, 120), Logits: true}
		options := SessionOptions{BatchSize: 40, NoReuse: true}
		_, want := evaluate(t, newSession(t, m, options), pass)
		var got [][]float32
		for output, err := range newSession(t, m, options).Evaluate(t.Context(), pass) {
			require.NoError(t, err)
			if output.Position == 50 {
				freshLogits(t, m, randomTokens(2, 128))
			}
			got = append(got, slices.Clone(output.Logits))
		}
		assert.Equal(t, want, got)
	})
}

func TestRollingBackWithoutRoomForABackup(t *testing.T) {
	eachKindInBubble(t, 256, func(t *testing.T, m *Model) {
		tokens := randomTokens(10, 250)
		s := newSession(t, m, SessionOptions{}, tokens...)
		stopAfter(t, s, seeded(randomTokens(11, 250), 5, 1), 2, true)
		requireHolds(t, s, tokens)
	})
}

func TestOnlyCheckpointsCanRefuseARequest(t *testing.T) {
	eachKindInBubble(t, 256, func(t *testing.T, m *Model) {
		checkpoint, err := newSession(t, m, SessionOptions{}, randomTokens(1, 250)...).Checkpoint()
		require.NoError(t, err)
		s := newSession(t, m, SessionOptions{})
		assert.ErrorAs(t, s.Feed(t.Context(), randomTokens(2, 250)...), new(*MemoryError))
		require.NoError(t, checkpoint.Close())
		assert.NoError(t, s.Feed(t.Context(), randomTokens(2, 250)...))
	})
}

func TestCheckpointsAfterRewindsStayInTheBudget(t *testing.T) {
	budget := contextBytes(t, hybridModel, prism.PageTokens)
	m := open(t, hybridModel, Options{StateBytes: budget})
	s := newSession(t, m, SessionOptions{}, randomTokens(10, 30)...)
	for s.Len() > 1 {
		require.NoError(t, s.Rewind(s.Len()-1))
		_, err := s.Checkpoint()
		require.NoError(t, err)
		require.LessOrEqual(t, m.MemoryUsage().State, budget)
	}
}
