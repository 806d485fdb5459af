package sample

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// The test vocabulary has every byte as its own id, then these specials, then words.
const (
	endToken = 256 + iota
	thinkToken
	endThinkToken
	toolToken
	firstWord
)

var testTexts = func() [][]byte {
	texts := make([][]byte, firstWord)
	for b := range 256 {
		texts[b] = []byte{byte(b)}
	}
	const words = `{"|":|": "|",|", "|"}|"]|},|}}|[]|{}|": {"|true|false|null|` +
		`ab|ab|abc|name|12|00|.5|-1|é|日本|😀|\n|\"|\u00|\ud83d|  |` +
		"\n\n|\n  |\xf0\x9f|\x98\x80|\x98\x80\xf0|a\xe6"
	for word := range strings.SplitSeq(words, "|") {
		texts = append(texts, []byte(word))
	}
	return texts
}()

var testVocabulary = vocabularyOf(testTexts)

func vocabularyOf(texts [][]byte) *Vocabulary {
	return NewVocabulary(len(texts), func(id int32) []byte { return texts[id] }, []int32{endToken})
}

func started(t testing.TB, v *Vocabulary, o Options, history ...int32) *Sampler {
	s := New(v)
	require.NoError(t, s.Start(o, history))
	return s
}

func seeded(seed int) *rand.Rand { return rand.New(rand.NewPCG(uint64(seed), 1)) }

func randomLogits(random *rand.Rand, n int) []float32 {
	logits := make([]float32, n)
	for i := range logits {
		logits[i] = float32(2 * random.NormFloat64())
	}
	return logits
}

// preferring returns logits that rank the given tokens first, in order.
func preferring(ids ...int32) []float32 {
	logits := make([]float32, len(testTexts))
	for rank, id := range ids {
		logits[id] = float32(len(ids) - rank)
	}
	return logits
}

func draw(t testing.TB, s *Sampler, logits []float32, n int) []int32 {
	ids := make([]int32, n)
	for i := range ids {
		var err error
		ids[i], err = s.Sample(logits)
		require.NoError(t, err)
	}
	return ids
}

// generate samples from random logits, with growing favour for what ends a value.
func generate(t testing.TB, g *Grammar, random *rand.Rand, limit int) (text string, finished bool) {
	s := started(t, testVocabulary, Options{Grammar: g})
	logits := make([]float32, len(testTexts))
	for step := range limit {
		for i := range logits {
			logits[i] = random.Float32()
		}
		for _, id := range []int32{'"', ']', '}', endToken} {
			logits[id] += min(float32(step)/200, 0.5)
		}
		id, err := s.Sample(logits)
		require.NoError(t, err, "after %q", text)
		if id == endToken {
			return text, true
		}
		text += string(testTexts[id])
	}
	return text, false
}

func requireLanguage(t *testing.T, g *Grammar, good, bad []string) {
	t.Helper()
	require.NoError(t, g.compile())
	for _, text := range good {
		require.True(t, g.Matches(text), "should match %q", text)
	}
	for _, text := range bad {
		require.False(t, g.Matches(text), "should not match %q", text)
	}
}
