//go:build models

package convert_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/hub"
	"prism/model"
	"prism/sample"
)

const smolLM = "HuggingFaceTB/SmolLM2-135M-Instruct"

func greedy(t *testing.T, name, prompt string, count int) (ids []int32, text string) {
	t.Helper()
	path, err := hub.Resolve(t.Context(), name, hub.Options{})
	require.NoError(t, err)
	m, s := exactSession(t, path)
	request := model.Request{
		Prompt:    m.Tokenizer().EncodeSpecial(prompt),
		MaxTokens: count,
		Sampling:  &sample.Options{},
	}
	for piece, err := range s.Generate(t.Context(), request) {
		require.NoError(t, err)
		ids = append(ids, piece.Token)
		text += piece.Text
	}
	return ids, text
}

const question = "<|im_start|>user\nWhat is the capital of France?<|im_end|>\n<|im_start|>assistant\n"

// The expected ids are from transformers 5.27 in float32: generate(max_new_tokens=32, do_sample=False).
func TestSmolLMPicksTheTokensOfTransformers(t *testing.T) {
	for prompt, want := range map[string][]int32{
		question: {
			504, 3575, 282, 4649, 314, 7042, 30, 7042, 314, 253, 2240, 3807, 281, 260, 5761, 599,
			282, 260, 1798, 28, 284, 357, 314, 1343, 327, 624, 2844, 22387, 28, 2642, 4679, 28,
		},
		"The history of the city of Paris begins": {
			351, 260, 12990, 28, 617, 19927, 260, 2695, 281, 216, 37, 33, 7636, 30, 378, 12990,
			2837, 253, 5601, 418, 260, 2530, 282, 732, 314, 1209, 260, 5671, 21666, 28, 527, 2163,
		},
	} {
		got, _ := greedy(t, smolLM+":f16", prompt, len(want))
		assert.Equal(t, want, got)
	}
}

func TestSmolLMAnswersFromItsDefaultConversion(t *testing.T) {
	_, text := greedy(t, smolLM, question, 7)
	assert.Equal(t, "The capital of France is Paris.", text)
}
