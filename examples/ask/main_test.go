//go:build models

package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheAnswerComesFromTheRightFile(t *testing.T) {
	folder := t.TempDir()
	for name, text := range map[string]string{
		"a.txt": "The boiler is serviced every March.",
		"b.txt": "Bins are collected on Tuesdays.",
		"c.md":  "Guests may park in bay 12.",
		"d.txt": "The roof was last mended in 2019.",
		"e.txt": "The spare key is kept under the purple flowerpot.",
	} {
		require.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600))
	}
	reply, err := ask(t.Context(), "HuggingFaceTB/SmolLM2-135M-Instruct", folder, "Where is the spare key?")
	require.NoError(t, err)
	assert.Contains(t, reply, "flowerpot")
}
