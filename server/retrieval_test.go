//go:build models

package server

import (
	"testing"

	"github.com/stretchr/testify/require"

	"prism/hub"
	"prism/model"
)

func TestOfficialClientsEmbedAndRerank(t *testing.T) {
	serve := func(name string) (url string) {
		path, err := hub.Resolve(t.Context(), name, hub.Options{})
		require.NoError(t, err)
		m, err := model.Open(t.Context(), path, model.Options{})
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, m.Close()) })
		return start(t, m, Options{}).url
	}
	embedder := serve("sentence-transformers/all-MiniLM-L6-v2")
	runPython(t, "retrieval.py", embedder, serve("cross-encoder/ms-marco-MiniLM-L6-v2"))
}
