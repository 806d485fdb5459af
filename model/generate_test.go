package model

import (
	"iter"
	"math"
	"slices"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/sample"
)

// repetitive returns a request whose reply draws on two tokens, so that drafts are frequent and often wrong.
func repetitive(n int) Request {
	r := seeded(slices.Repeat([]int32{'a', 'b', 'a', 'a', 'b', 'b'}, 6), n, 3)
	r.Sampling.LogitBias = map[int32]float32{'a': 100, 'b': 100}
	r.Sampling.RepeatPenalty = 0
	r.Sampling.Temperature = 3
	return r
}

// saying returns a request whose reply is the text, a byte a token, and then an end token.
func saying(text string) Request {
	var parts []*sample.Grammar
	for _, b := range []byte(text) {
		parts = append(parts, sample.Token(int32(b)))
	}
	return Request{Prompt: []int32{1}, Sampling: &sample.Options{Grammar: sample.Sequence(parts...)}}
}

// stuttering returns a request whose reply is x after x, with no grammar.
func stuttering(stop string, maxTokens int) Request {
	sampling := &sample.Options{LogitBias: map[int32]float32{'x': 100}}
	return Request{Prompt: []int32{1}, Sampling: sampling, Stop: []string{stop}, MaxTokens: maxTokens}
}

func TestFinishReasonsAndText(t *testing.T) {
	m := open(t, denseModel, Options{})
	for _, c := range []struct {
		adjust func(*Request)
		text   string
		finish Finish
		tokens int
	}{
		{func(*Request) {}, "a🌳 b<c<d", FinishEnd, 12},
		// The grammar is not complete before this stop string, so it does not count.
		{func(r *Request) { r.Stop = []string{"<d"} }, "a🌳 b<c<d", FinishEnd, 12},
		{func(r *Request) { *r = stuttering("xxx", 0) }, "", FinishStopString, 3},
		{func(r *Request) { *r = stuttering("xxx", 2) }, "xx", FinishMaxTokens, 2},
		{func(r *Request) { r.StopTokens = []int32{'b'} }, "a🌳 ", FinishStopToken, 7},
		{func(r *Request) { r.MaxTokens = 2 }, "a\uFFFD", FinishMaxTokens, 2},
		{func(r *Request) { r.Prompt = make([]int32, 14) }, "a🌳 ", FinishContext, 6},
	} {
		r := saying("a🌳 b<c<d")
		s := newSession(t, m, SessionOptions{Context: 20})
		c.adjust(&r)
		var text string
		var last Piece
		for piece, err := range s.Generate(t.Context(), r) {
			require.NoError(t, err)
			require.True(t, utf8.ValidString(piece.Text))
			require.Empty(t, last.Finish)
			text += piece.Text
			last = piece
			if piece.Finish != "" {
				break // which must not undo the request
			}
		}
		assert.Equal(t, c.text, text)
		assert.Equal(t, c.finish, last.Finish)
		assert.Equal(t, c.tokens, last.Usage.GeneratedTokens)
		assert.Equal(t, len(r.Prompt)+c.tokens, s.Len())
	}
}

func TestLogProbsAndProgress(t *testing.T) {
	m := open(t, denseModel, Options{})
	prompt := randomTokens(1, 25)
	var progress []int
	result := generate(t, newSession(t, m, SessionOptions{BatchSize: 10}), Request{
		Prompt: prompt, MaxTokens: 1, TopLogProbs: 1000, Sampling: &sample.Options{},
		Progress: func(done, total int) { progress = append(progress, done, total) },
	})
	assert.Equal(t, []int{0, 25, 9, 25, 17, 25, 25, 25}, progress)
	logits := freshLogits(t, m, prompt)
	best := int32(slices.Index(logits, slices.Max(logits)))
	assert.Equal(t, sample.LogProb{Token: best, LogProb: result.LogProb}, result.Top[0])
	total := 0.0
	for _, top := range result.Top {
		total += math.Exp(float64(top.LogProb))
	}
	assert.InDelta(t, 1, total, 1e-4)
}

func TestSpeculationChangesNoToken(t *testing.T) {
	// On a fake clock, drafts cost what they are expected to, however the machine is loaded.
	eachKindInBubble(t, 0, func(t *testing.T, m *Model) {
		r := repetitive(150)
		r.LogProbs = true
		s := newSession(t, m, SessionOptions{})
		got := generate(t, s, r)
		want := plainReply(t, m, r)
		assert.Equal(t, want.tokens, got.tokens)
		assert.Equal(t, want.LogProb, got.LogProb)
		assert.Positive(t, got.Usage.AcceptedTokens)
		assert.Greater(t, got.Usage.DraftedTokens, got.Usage.AcceptedTokens)
		requireHolds(t, s, slices.Concat(r.Prompt, want.tokens))
	})
}

func TestSteadyDecodingAllocatesNothing(t *testing.T) {
	check := func(t *testing.T, s *Session) {
		next, stop := iter.Pull2(s.Generate(t.Context(), repetitive(400)))
		defer stop()
		tenTokens := func() {
			for range 10 {
				if _, err, ok := next(); err != nil || !ok {
					t.Fatal("the stream ended:", err)
				}
			}
		}
		// All that remains is a page's record every 64 tokens.
		assert.Zero(t, testing.AllocsPerRun(30, tenTokens))
	}
	eachKind(t, func(t *testing.T, m *Model) {
		check(t, newSession(t, m, SessionOptions{Adapters: []ScaledAdapter{{openAdapter(t, m), 1}}}))
	})
	t.Run("experts", func(t *testing.T) {
		check(t, newSession(t, open(t, expertModel, Options{}), SessionOptions{}))
	})
}
