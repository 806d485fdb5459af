package main

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/internal/berttest"
	"prism/internal/npy"
)

func TestEmbedWritesAVectorForEachLine(t *testing.T) {
	folder := berttest.Embedder(t).Dir
	cache := t.TempDir()
	prism := func(input string, args ...string) (stdout []byte, stderr string) {
		command := exec.CommandContext(t.Context(), "prism", args...)
		command.Env = append(os.Environ(), "HF_HOME="+cache, "HF_HUB_OFFLINE=1")
		command.Stdin = strings.NewReader(input)
		var messages strings.Builder
		command.Stderr = &messages
		stdout, _ = command.Output() // the messages show a failure
		return stdout, messages.String()
	}
	embed := func(input string, flags ...string) (vectors [][]float32) {
		stdout, stderr := prism(input, append([]string{"embed", folder}, flags...)...)
		require.NotContains(t, stderr, "prism:")
		for text := range bytes.Lines(stdout) {
			var line struct {
				Index     int
				Embedding []float32
			}
			require.NoError(t, json.Unmarshal(text, &line))
			require.Len(t, vectors, line.Index)
			vectors = append(vectors, line.Embedding)
		}
		return vectors
	}
	want := embed("a one\n\na two")
	require.Len(t, want, 3)
	assert.Equal(t, want, embed("\ufeffa one \r\n\r\na two\r\n\r\n"))
	assert.Equal(t, want[2:], embed("two\n", "--prefix", "a "))

	output := filepath.Join(t.TempDir(), "out.npy")
	embed("a one\n\na two", "-o", output)
	long := "a\n" + strings.Repeat("a ", 50)
	_, stderr := prism(long, "embed", folder, "-o", output)
	assert.Contains(t, stderr, "line 2 of standard input has 52 tokens, and the limit is 40")
	got, err := npy.ReadFile(output)
	require.NoError(t, err)
	assert.Equal(t, want, got)
	assert.Len(t, embed(long, "--truncate"), 2)

	_, stderr = prism("", "run", folder, "hello")
	assert.Contains(t, stderr, "is a model for embedding")
	_, stderr = prism("a", "embed", denseModel)
	assert.Contains(t, stderr, "not for embedding")
	description, _ := prism("", "info", folder)
	assert.Contains(t, string(description), "embedding, with up to 40 tokens")
	assert.Contains(t, string(description), "of F16")
}
