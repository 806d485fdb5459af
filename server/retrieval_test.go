//go:build models

package server

import (
	"testing"

	"github.com/stretchr/testify/require"

	"prism/hub"
)

func TestOneServerChatsEmbedsAndReranksForOfficialClients(t *testing.T) {
	var sources []Source
	for name, repository := range map[string]string{
		"chat":     "HuggingFaceTB/SmolLM2-135M-Instruct",
		"embedder": "sentence-transformers/all-MiniLM-L6-v2",
		"reranker": "cross-encoder/ms-marco-MiniLM-L6-v2",
	} {
		path, err := hub.Resolve(t.Context(), repository, hub.Options{})
		require.NoError(t, err)
		sources = append(sources, Source{Name: name, Path: path})
	}
	s, err := NewSeveral(sources, Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	runPython(t, "retrieval.py", listen(t, s).url)
}
