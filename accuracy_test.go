//go:build models

package prism_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism"
	"prism/hub"
	"prism/internal/measure"
	"prism/model"
)

// realSession runs a real model, and returns 512-token chunks of prose for it.
func realSession(t *testing.T, options model.Options) (*model.Session, [][]int32) {
	path, err := hub.Resolve(t.Context(), "HuggingFaceTB/SmolLM2-135M-Instruct", hub.Options{})
	require.NoError(t, err)
	m, err := model.Open(t.Context(), path, options)
	require.NoError(t, err)
	t.Cleanup(func() { _ = m.Close() })
	session, err := m.NewSession(model.SessionOptions{NoReuse: true})
	require.NoError(t, err)
	text, err := os.ReadFile("LICENSE")
	require.NoError(t, err)
	chunks, err := measure.Chunks(m.Tokenizer(), string(text), 512)
	require.NoError(t, err)
	return session, chunks
}

func TestFastPathStaysCloseToExact(t *testing.T) {
	fast, chunks := realSession(t, model.Options{KV: prism.CacheF16})
	exact, _ := realSession(t, model.Options{Exact: true})
	result, err := measure.Perplexity(t.Context(), fast, exact, chunks, func(int, int) {})
	require.NoError(t, err)
	t.Logf("mean KL %.5f", result.MeanKL)
	assert.Less(t, result.MeanKL, 0.002)
}
