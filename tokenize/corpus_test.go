package tokenize

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/gguf"
)

func corpusPath(t testing.TB, name string) string {
	folder := os.Getenv("PRISM_TEST_CORPUS")
	if folder == "" {
		t.Skip("PRISM_TEST_CORPUS is not set")
	}
	return filepath.Join(folder, "tokenizer", name)
}

func qwenMetadata(t testing.TB) gguf.Metadata {
	file, err := gguf.Open(corpusPath(t, "qwen3-vocab.gguf"))
	require.NoError(t, err)
	require.NoError(t, file.Close())
	return file.Metadata
}

func loadQwen(t testing.TB) *Tokenizer {
	tokenizer, err := New(qwenMetadata(t))
	require.NoError(t, err)
	return tokenizer
}

func TestQwenGivesTheIDsOfLlamaCpp(t *testing.T) {
	tokenizer := loadQwen(t)
	for _, text := range checkListedIDs(t, tokenizer, corpusPath(t, "qwen2")) {
		assert.Equal(t, text, tokenizer.Decode(tokenizer.Encode(text)))
	}
}

func BenchmarkLoadQwen(b *testing.B) {
	for b.Loop() {
		loadQwen(b)
	}
}

func BenchmarkEncodeRuns(b *testing.B) {
	tokenizer := loadQwen(b)
	units := map[string]string{"letter": "a", "newline": "\n", "mark": "\u0301", "bracket": "<"}
	for name, unit := range units {
		for _, size := range []int{100_000, 1_000_000} {
			text := strings.Repeat(unit, size/len(unit))
			b.Run(fmt.Sprint(name, "/", size), func(b *testing.B) {
				b.SetBytes(int64(size))
				for b.Loop() {
					tokenizer.Encode(text)
				}
			})
		}
	}
}

func TestQwenMergesLongRunsInChunksAsItDoesWhole(t *testing.T) {
	tokenizer := loadQwen(t)
	for _, unit := range []string{" ", "\n", "a", "=", "-*", "thequickbrownfox", "的是"} {
		text := strings.Repeat(unit, 3*chunkBytes/len(unit)+7)
		requireLimitIsExact(t, tokenizer, text, tokenizer.merges.apply(nil, text, new(mergeScratch)))
	}
}
