package model

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/gguf"
	"prism/internal/arch"
	"prism/internal/randommodel"
)

func TestBitNetFileGetsItsPretokenizerAndTemplate(t *testing.T) {
	path := filepath.Join(t.TempDir(), "model.gguf")
	require.NoError(t, randommodel.WriteFile(path, randommodel.Tiny(arch.BitNet), gguf.PQ2_0))
	assert.NotEqual(t, bitNetTemplate, open(t, path, Options{}).Info().ChatTemplate)

	// Llama 3 keeps a tab with the word after it, which the default pre-tokenizer does not.
	d := readDraft(t, path)
	d.metadata["tokenizer.ggml.tokens"].([]string)[300] = "ĉword"
	delete(d.metadata, "tokenizer.ggml.pre")
	d.metadata["tokenizer.chat_template"] = "Human: {{ messages[0].content }}\n\nBITNETAssistant: "
	m := open(t, d.write(t), Options{})
	assert.Equal(t, bitNetTemplate, m.Info().ChatTemplate)
	assert.Equal(t, []int32{300}, m.Tokenizer().Encode("\tword"))
}
