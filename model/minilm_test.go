//go:build models

package model

import (
	"math"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/hub"
)

const miniLM = "sentence-transformers/all-MiniLM-L6-v2"

func openNamed(t testing.TB, name string, options Options) *Model {
	path, err := hub.Resolve(t.Context(), name, hub.Options{})
	require.NoError(t, err)
	return open(t, path, options)
}

// The expected values are from transformers, in float32.
func TestRealEncodersMatchTransformers(t *testing.T) {
	for _, o := range []Options{{}, {Exact: true}} {
		m := openNamed(t, miniLM, o)
		assert.Equal(t, []int32{15743, 7668, 19204, 3989, 1002, 1019, 1879, 1755},
			m.Tokenizer().Encode("Naïve café tokenization $5 東京"))
		assert.Equal(t, 256, m.Info().MaxTextTokens())
		got := embedAll(t, m, EmbedOptions{}, "Hello, world!")[0]
		assert.InDeltaSlice(t, []float32{-0.03818, 0.03291, -0.00546, 0.01437}, got[:4], 2e-4)

		m = openNamed(t, "intfloat/e5-small-v2", o)
		got = embedAll(t, m, EmbedOptions{}, "query: Hello, world!")[0]
		assert.InDeltaSlice(t, []float32{-0.00171, 0.05819, 0.00689}, got[:3], 2e-4)

		m = openNamed(t, "cross-encoder/ms-marco-MiniLM-L6-v2", o)
		logit := logitOf(
			t,
			m,
			RerankOptions{},
			"What is the capital of Italy?",
			"Rome is the capital of Italy.",
		)
		assert.InDelta(t, 8.5506, logit, 5e-3)
	}
}

// licenceTexts are runs of 3 to 170 words, 30 at the median.
func licenceTexts(t testing.TB, count int) []string {
	licence, err := os.ReadFile("../LICENSE")
	require.NoError(t, err)
	words := strings.Fields(string(licence))
	random := rand.New(rand.NewPCG(1, 2))
	texts := make([]string, count)
	for i := range texts {
		length := min(max(int(30*math.Exp(0.9*random.NormFloat64())), 3), 170)
		texts[i] = strings.Join(words[random.IntN(len(words)-length):][:length], " ")
	}
	return texts
}

func TestMiniLMStaysCloseToItsExactVectors(t *testing.T) {
	texts := licenceTexts(t, 20)
	cut := EmbedOptions{Truncate: true}
	exact := embedAll(t, openNamed(t, miniLM, Options{Exact: true}), cut, texts...)
	for tag, minCosine := range map[string]float64{"": 0.99999, ":q8_0": 0.999} {
		for i, vector := range embedAll(t, openNamed(t, miniLM+tag, Options{}), cut, texts...) {
			assert.Greater(t, dotOf(widened(vector), widened(exact[i])), minCosine)
		}
	}
}

func BenchmarkMiniLM(b *testing.B) {
	m := openNamed(b, miniLM, Options{Threads: 2})
	for name, texts := range map[string][]string{
		"1000 texts": licenceTexts(b, 1000),
		"query":      {"What is the capital of Italy?"},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				embedAll(b, m, EmbedOptions{Truncate: true}, texts...)
			}
		})
	}
}
