package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestVerifyNamesTheCaseInWhichItDies(t *testing.T) {
	folder := t.TempDir()
	var stderr strings.Builder
	verify := exec.CommandContext(t.Context(), "prism", "verify") // TestMain has put it on the path.
	verify.Env = append(os.Environ(), "TMPDIR="+folder, "TMP="+folder)
	verify.Stderr = &stderr
	require.NoError(t, verify.Start())

	var running string
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		files, _ := filepath.Glob(filepath.Join(folder, "*", "running.json"))
		require.Len(c, files, 1)
		running = files[0]
		text, _ := os.ReadFile(running)
		require.NotEmpty(c, text)
	}, time.Minute, time.Millisecond)
	require.NoError(t, verify.Process.Kill())
	require.Error(t, verify.Wait()) // It waits for the watcher too, which shares standard error.

	assert.Regexp(t, `\nprism: \S+ on \S+, generator .*: the process died\n`, stderr.String())
	assert.Contains(t, stderr.String(), "prism verify --replay "+running)
}
