//go:build models

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism"
	"prism/chat"
	"prism/gguf"
	"prism/hub"
	"prism/internal/measure"
	"prism/model"
	"prism/sample"
)

const (
	source = "HuggingFaceTB/SmolLM2-135M-Instruct:f16"
	// maxKL is about what llama.cpp's rounding of inputs costs on these models.
	maxKL = 0.003
	// Two passages of this length are read. The scalar kernels would take ten minutes, so they read less.
	passageTokens = 320
	scalarTokens  = 160
)

func TestRoundingCostsLittleOnTrainedLowBitWeights(t *testing.T) {
	sourcePath, err := hub.Resolve(t.Context(), source, hub.Options{})
	require.NoError(t, err)
	isas, err := prism.SupportedISAs()
	require.NoError(t, err)
	for _, kind := range []gguf.Type{gguf.PQ2_0, gguf.Q1_0} {
		for _, rotate := range []bool{false, true} {
			t.Run(fmt.Sprintf("%v, rotated %v", kind, rotate), func(t *testing.T) {
				path := filepath.Join(t.TempDir(), "twin.gguf")
				require.NoError(t, writeTwin(sourcePath, path, kind, rotate))
				assert.Contains(t, answer(t, path, "What is the capital of France?"), "Paris")

				exact := logitsOnProse(t, path, model.Options{Exact: true}, 2*passageTokens)
				for _, isa := range isas {
					tokens := len(exact)
					if isa == prism.Scalar {
						tokens = scalarTokens
					}
					divergence := meanKL(
						exact[:tokens],
						logitsOnProse(t, path, model.Options{ISA: isa}, tokens),
					)
					t.Logf("%v: mean KL %.5f over %d tokens", isa, divergence, tokens)
					assert.LessOrEqual(t, divergence, maxKL, "%v", isa)
				}
			})
		}
	}
}

func answer(t *testing.T, path, question string) string {
	m, err := model.Open(t.Context(), path, model.Options{})
	require.NoError(t, err)
	defer m.Close()
	assistant, err := chat.New(m, model.SessionOptions{})
	require.NoError(t, err)
	options := chat.Options{MaxTokens: 12, Sampling: func(o *sample.Options) { o.Temperature = 0 }}
	var reply strings.Builder
	for event, err := range assistant.Reply(t.Context(), []chat.Message{chat.User(question)}, options) {
		require.NoError(t, err)
		if text, ok := event.(chat.Text); ok {
			reply.WriteString(string(text))
		}
	}
	return reply.String()
}

func logitsOnProse(t *testing.T, path string, options model.Options, tokens int) [][]float32 {
	m, err := model.Open(t.Context(), path, options)
	require.NoError(t, err)
	defer m.Close()
	session, err := m.NewSession(model.SessionOptions{NoReuse: true})
	require.NoError(t, err)
	text, err := os.ReadFile("../../LICENSE")
	require.NoError(t, err)
	_, terms, found := strings.Cut(string(text), "2. Grant of Copyright License.")
	require.True(t, found)
	prose := m.Tokenizer().Encode(strings.Join(strings.Fields(terms), " "))[:tokens]
	var logits [][]float32
	for passage := range slices.Chunk(prose, passageTokens) {
		require.NoError(t, session.Reset())
		for output, err := range session.Evaluate(t.Context(), model.Pass{Tokens: passage, Logits: true}) {
			require.NoError(t, err)
			logits = append(logits, slices.Clone(output.Logits))
		}
	}
	return logits
}

func meanKL(reference, logits [][]float32) float64 {
	total := 0.0
	for i := range reference {
		total += measure.KL(reference[i], logits[i])
	}
	return total / float64(len(reference))
}
