// Package chattest makes tiny models for tests of conversations.
package chattest

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"prism/gguf"
	"prism/internal/randommodel"
	"prism/model"
	"prism/tokenize"
)

// beforeCall and afterCall are ChatML with tools and, like Qwen's templates, without the reasoning of earlier
// replies.
const (
	beforeCall = `{% if tools %}<|im_start|>system
{{ tools | tojson }}<|im_end|>
{% endif %}{% for m in messages %}<|im_start|>{{ m.role }}
{{ m.content }}{% for call in m.tool_calls %}
<tool_call>`
	afterCall = `</tool_call>{% endfor %}<|im_end|>
{% endfor %}<|im_start|>assistant
`
	xmlCall = `<function={{ call.function.name }}>
{% for key, value in call.function.arguments | items %}<parameter={{ key }}>
{{ value }}
</parameter>
{% endfor %}</function>`
)

// Templates for the models of this package.
const (
	// Plain never thinks, and calls tools in JSON.
	Plain = beforeCall + `{{ call.function | tojson }}` + afterCall
	// Thinking opens a reasoning block unless thinking is off, and calls tools in XML.
	Thinking = beforeCall + xmlCall + afterCall +
		`{{ '<think>\n\n</think>\n\n' if enable_thinking is false else '<think>\n' }}`
	// Cued ends the prompt with the token <|TEXT|>, where TEXT is the last message, followed by
	// "-off" if thinking is off.
	Cued = Plain + `<|{{ messages[-1].content }}{{ '-off' if enable_thinking is false }}|>`
)

// Random returns a model of an architecture with random weights. It is closed when the test ends.
func Random(t testing.TB, architecture, template string) *model.Model {
	t.Helper()
	return RandomWith(t, architecture, template, model.Options{})
}

// RandomWith is Random with options.
func RandomWith(t testing.TB, architecture, template string, options model.Options) *model.Model {
	t.Helper()
	file, err := randommodel.Open(randommodel.Tiny(architecture), gguf.Q8_0)
	require.NoError(t, err)
	file.Metadata["tokenizer.chat_template"] = template
	return load(t, file, options)
}

// Rotated returns a random model that is built like Bonsai 2, with more metadata.
func Rotated(t testing.TB, metadata gguf.Metadata) *model.Model {
	t.Helper()
	shape := randommodel.Tiny("qwen35")
	shape.RotationBlock = 128
	file, err := randommodel.Open(shape, gguf.PQ2_0)
	require.NoError(t, err)
	maps.Copy(file.Metadata, metadata)
	return load(t, file, model.Options{})
}

// Scripted returns a model with the Cued template that recites scripts. A script is a list of tokens, in
// which each is followed by the next and the last by the end of the turn. The model sees only the latest
// token, so one that occurs twice must have the same successor both times.
func Scripted(t testing.TB, scripts ...[]string) *model.Model {
	t.Helper()
	shape := randommodel.Tiny("llama")
	shape.Layers = 1
	shape.Vocabulary = 512
	shape.Width = shape.Vocabulary
	shape.Tied = false
	file, err := randommodel.Open(shape, gguf.F32)
	require.NoError(t, err)
	file.Metadata["tokenizer.chat_template"] = Cued
	next := addScripts(file.Metadata, scripts)

	// With empty layers and an identity for an embedding, the output head is a table of successors.
	embedding := make([]float32, shape.Vocabulary*shape.Width)
	head := make([]float32, len(embedding))
	for id := range shape.Vocabulary {
		embedding[id*shape.Width+id] = 1
		head[next[id]*shape.Width+id] = 1
	}
	file = rewrite(t, file.Metadata, file.Tensors, map[string][]float32{
		"token_embd.weight":  embedding,
		"output_norm.weight": slices.Repeat([]float32{1}, shape.Width),
		"output.weight":      head,
	})
	return load(t, file, model.Options{})
}

// addScripts puts the scripts' tokens in place of the vocabulary's last fillers, and returns each token's
// successor.
func addScripts(metadata gguf.Metadata, scripts [][]string) []int {
	tokens := metadata["tokenizer.ggml.tokens"].([]string)
	kinds := metadata["tokenizer.ggml.token_type"].([]int32)
	free := len(tokens)
	idOf := func(text string) int {
		if id := slices.Index(tokens, spell(text)); id >= 0 {
			return id
		}
		free--
		tokens[free] = spell(text)
		if strings.HasPrefix(text, "<|") {
			kinds[free] = int32(tokenize.Control)
		}
		return free
	}
	next := slices.Repeat([]int{idOf("<|im_end|>")}, len(tokens))
	for _, script := range scripts {
		for i := 1; i < len(script); i++ {
			next[idOf(script[i-1])] = idOf(script[i])
		}
	}
	return next
}

func load(t testing.TB, file *gguf.File, options model.Options) *model.Model {
	t.Helper()
	m, err := model.Load(t.Context(), file, options)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, m.Close()) })
	return m
}
