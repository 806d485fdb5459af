package sample

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"prism/gguf"
	"prism/tokenize"
)

func BenchmarkSample(b *testing.B) {
	const size = 248320
	logits := randomLogits(seeded(1), size)
	for id := range 10 {
		logits[id*size/10] = 22 - float32(id) // a model favours a few tokens
	}
	penalized := Defaults()
	penalized.RepeatPenalty = 1.1
	penalized.PresencePenalty = 1.5
	for _, c := range []struct {
		name    string
		options Options
	}{
		{"greedy", Options{}}, {"default", Defaults()}, {"penalties", penalized},
		{"min-p", Options{Temperature: 1, MinP: 0.05}}, {"top-p", Options{Temperature: 1, TopP: 0.95}},
	} {
		b.Run(c.name, func(b *testing.B) {
			s := started(b, NewVocabulary(size, nil, nil), c.options)
			draw(b, s, logits, 70)
			b.ReportAllocs()
			for b.Loop() {
				_, _ = s.Sample(logits)
			}
		})
	}
	b.Run("logprobs", func(b *testing.B) {
		top := make([]LogProb, 20)
		for b.Loop() {
			LogProbs(logits, 0, top)
		}
	})
}

func qwen(b *testing.B) (*tokenize.Tokenizer, *Vocabulary) {
	corpus := os.Getenv("PRISM_TEST_CORPUS")
	if corpus == "" {
		b.Skip("PRISM_TEST_CORPUS is not set")
	}
	file, err := gguf.Open(filepath.Join(corpus, "tokenizer", "qwen3-vocab.gguf"))
	require.NoError(b, err)
	defer file.Close()
	tokenizer, err := tokenize.New(file.Metadata)
	require.NoError(b, err)
	return tokenizer, NewVocabulary(tokenizer.Size(), func(id int32) []byte {
		if tokenizer.Kind(id) != tokenize.Normal {
			return nil
		}
		return tokenizer.Bytes(id)
	}, tokenizer.Ends())
}

// BenchmarkConstrained steers sampling through one reply. Each round compiles its
// grammar anew, as a server does for each request, and that is part of the time.
func BenchmarkConstrained(b *testing.B) {
	tokenizer, vocabulary := qwen(b)
	reply := tokenizer.Encode(`{"city": "São Paulo", "founded": "1554-01-25", "population": 11451999, ` +
		`"sights": ["Ibirapuera Park", "The cathedral"], "summary": "The largest city of Brazil, ` +
		`known for finance, food and traffic that never quite stops."}`)
	schema := func(text string) func() *Grammar {
		source := `{"properties": {"city": ` + text + `, "founded": {"type": "string", "format": "date"},
			"population": {"type": "integer", "minimum": 0}, "sights": {"items": ` + text + `},
			"summary": ` + text + `}}`
		return func() *Grammar { return mustSchema(b, source) }
	}
	logits := randomLogits(seeded(1), vocabulary.size)
	for _, c := range []struct {
		name    string
		grammar func() *Grammar
	}{
		{"none", func() *Grammar { return nil }},
		{"object", JSONObject},
		{"schema", schema(`{"type": "string"}`)},
		{"lengths", schema(`{"maxLength": 200}`)},
		{"patterns", schema(`{"pattern": "^[\\pL ,.]+$"}`)},
	} {
		b.Run(c.name, func(b *testing.B) {
			vocabulary.trie()
			s := New(vocabulary)
			o := Defaults()
			for b.Loop() {
				o.Grammar = c.grammar()
				require.NoError(b, s.Start(o, nil))
				for _, want := range reply {
					logits[want] += 40
					require.Equal(b, want, draw(b, s, logits, 1)[0])
					logits[want] -= 40
				}
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*len(reply)), "µs/token")
		})
	}
	b.Run("trie", func(b *testing.B) {
		for b.Loop() {
			vocabulary.buildTrie()
		}
	})
}
