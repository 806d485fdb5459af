package main

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"sort"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/model"
)

// runWith returns what `prism run` says on both streams, with a text piped in.
func runWith(t *testing.T, piped string, args ...string) (string, error) {
	command := exec.CommandContext(t.Context(), "prism", append([]string{"run"}, args...)...)
	command.Stdin = strings.NewReader(piped)
	output, err := command.CombinedOutput()
	return string(output), err
}

func TestTextThatIsNotUTF8IsRefused(t *testing.T) {
	output, err := runWith(t, "caf\xe9", hybridModel, "hi")
	require.Error(t, err)
	assert.Contains(t, output, "standard input is not UTF-8 text at byte 3")
	if runtime.GOOS == "windows" {
		return // its arguments are UTF-16
	}
	for _, args := range [][]string{{"caf\xe9"}, {"hi", "--system", "\xff"}, {"hi", "--stop", "\xff"}} {
		output, err := runWith(t, "", append([]string{hybridModel, "-n", "1"}, args...)...)
		require.Error(t, err)
		assert.Contains(t, output, "is not UTF-8 text")
	}
}

func TestAHugePromptIsNotCountedToItsEnd(t *testing.T) {
	for _, raw := range []string{"--raw", "--raw=false"} {
		output, err := runWith(t, strings.Repeat("x", 2<<20), hybridModel, raw)
		require.Error(t, err)
		assert.Contains(t, output, "at least")
	}
}

// smallestMemory returns a --memory with which a model's context is at least that long, and hardly longer.
func smallestMemory(t *testing.T, path string, context int) string {
	bytes := sort.Search(1<<30, func(bytes int) bool {
		info, err := model.Inspect(path, model.Options{MemoryBytes: int64(bytes) + 1, Threads: 1})
		require.NoError(t, err)
		return info.DefaultContext >= context
	})
	return strconv.Itoa(bytes + 1)
}

func TestThePromptCacheWorksWhenMemoryBoundsTheContext(t *testing.T) {
	const context = 192
	document := strings.Repeat("x", context-32)
	for _, path := range []string{denseModel, hybridModel} {
		flags := []string{"-t", "1", "-n", "1", "--memory", smallestMemory(t, path, context)}
		flags = append(flags, "--prompt-cache", filepath.Join(t.TempDir(), "cache"), path)
		output, err := runWith(t, document, append(flags, "how")...)
		require.NoError(t, err, output)

		output, err = runWith(t, document, append(flags, "why")...)
		require.NoError(t, err, output)
		assert.Regexp(t, `prompt: \d+ tokens, 16\d reused`, output, path)

		output, err = runWith(t, document+document[:80], append(flags, "why")...)
		require.Error(t, err)
		assert.Contains(t, output, "--memory")
	}
}

func TestTheAdvisedMemoryIsEnough(t *testing.T) {
	output, err := runWith(t, "hi", hybridModel, "-n", "1", "--memory", "1kB")
	require.Error(t, err)
	advised := regexp.MustCompile(`--memory (\S+) allows`).FindStringSubmatch(output)
	require.NotNil(t, advised, output)
	output, err = runWith(t, "hi", hybridModel, "-n", "1", "--memory", advised[1])
	assert.NoError(t, err, output)

	assert.Equal(t, "8.2GB", sizeAtLeast(8_100_000_001))
	assert.Equal(t, "8.0GB", sizeAtLeast(8_000_000_000))
}
