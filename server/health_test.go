package server

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/model"
)

func TestAServerAnswers503UntilItHasItsModel(t *testing.T) {
	loading, err := NewLoading(Options{})
	require.NoError(t, err)
	s := listen(t, loading)
	routes := map[string]any{
		"/health": nil, "/v1/models": nil, chatPath: say("sunny"), "/tokenize": object{"content": "a"},
	}
	for path, body := range routes {
		assert.Equal(t, "model_loading", s.result(path, body, 503).Error.Code, path)
	}

	m := scriptedModel(t)
	require.NoError(t, s.SetModel(m, model.SessionOptions{}))
	for path, body := range routes {
		assert.Equal(t, 200, s.open(path, body).StatusCode, path)
	}
	assert.ErrorContains(t, s.SetModel(m, model.SessionOptions{}), "already")
}

func TestHealthFailsOnceTheModelFileIsRewritten(t *testing.T) {
	original, err := os.ReadFile("../testdata/models/qwen35.Q1_0.gguf")
	require.NoError(t, err)
	zeros := make([]byte, len(original))
	for name, rewritten := range map[string][]byte{"zeroed": zeros, "cut": original[:100]} {
		path := filepath.Join(t.TempDir(), "private-name.gguf")
		require.NoError(t, os.WriteFile(path, original, 0o600))
		m, err := model.Open(t.Context(), path, model.Options{})
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, m.Close()) })
		s := start(t, m, Options{})
		require.Equal(t, 200, s.open("/health", nil).StatusCode)

		require.NoError(t, os.WriteFile(path, rewritten, 0o600))
		got := s.result("/health", nil, 503).Error
		assert.Equal(t, "model_unusable", got.Code, name)
		assert.NotContains(t, got.Message, "private-name", name)
	}
}
