package tokenize

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/gguf"
)

var vocabularies = flag.String("vocabularies", "", "llama.cpp's folder of ggml-vocab-* files")

// checkListedIDs compares a tokenizer with a pair of llama.cpp's files: texts, and a line of ids for each.
func checkListedIDs(t *testing.T, tokenizer *Tokenizer, stem string) (texts []string) {
	inputs, err := os.ReadFile(stem + ".inp")
	require.NoError(t, err)
	outputs, err := os.ReadFile(stem + ".out")
	require.NoError(t, err)
	texts = strings.Split(string(inputs), "\n__ggml_vocab_test__\n")
	lines := strings.Split(string(outputs), "\n")
	require.Len(t, lines, len(texts))
	for i, text := range texts {
		assert.Equal(t, "["+strings.TrimSpace(lines[i])+"]", fmt.Sprint(tokenizer.Encode(text)), "%q", text)
	}
	return texts
}

func TestVocabularies(t *testing.T) {
	if *vocabularies == "" {
		t.Skip("-vocabularies is not set")
	}
	inputs, err := filepath.Glob(filepath.Join(*vocabularies, "ggml-vocab-*.gguf.inp"))
	require.NoError(t, err)
	require.NotEmpty(t, inputs, "the folder has no ggml-vocab-*.gguf.inp")
	for _, input := range inputs {
		path := strings.TrimSuffix(input, ".inp")
		t.Run(filepath.Base(path), func(t *testing.T) {
			if _, err := os.Stat(path); err != nil {
				t.Skip(err)
			}
			file, err := gguf.Open(path)
			require.NoError(t, err)
			require.NoError(t, file.Close())
			tokenizer, err := New(file.Metadata)
			require.NoError(t, err)
			checkListedIDs(t, tokenizer, path)
		})
	}
}
