package hub

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEnvironment(t *testing.T) {
	h := newHub(t, named("m-Q8_0.gguf"))
	downloads := t.TempDir()
	t.Setenv("HF_HOME", h.options.Home)
	t.Setenv("HF_HUB_CACHE", downloads)
	t.Setenv("HF_ENDPOINT", h.options.Endpoint+"/")
	require.NoError(t, writeFile(filepath.Join(h.options.Home, "token"), []byte("saved\r\n")))
	h.options = Options{}
	assert.True(t, strings.HasPrefix(h.resolve(testRepo), downloads+string(os.PathSeparator)))
	assert.Equal(t, "Bearer saved", h.hubTokens[0])

	t.Setenv("HF_TOKEN", "variable")
	h.pull(testRepo)
	assert.Equal(t, "Bearer variable", h.hubTokens[len(h.hubTokens)-1])

	t.Setenv("HF_HUB_OFFLINE", "1")
	assert.ErrorIs(t, h.failure("owner/other"), ErrOffline)
}

func TestOlderVariableNames(t *testing.T) {
	h := newHub(t, safetensorsFiles(t))
	elsewhere := t.TempDir()
	t.Setenv("ELSEWHERE", elsewhere)
	t.Setenv("HF_HOME", h.options.Home)
	t.Setenv("HUGGINGFACE_HUB_CACHE", "$ELSEWHERE/downloads")
	t.Setenv("HUGGINGFACE_ASSETS_CACHE", "${ELSEWHERE}/$UNSET")
	t.Setenv("HUGGING_FACE_HUB_TOKEN", "older")
	h.options.Home = ""
	assert.Contains(t, h.resolve(testRepo), filepath.Join(elsewhere, "$UNSET", "prism"))
	assert.DirExists(t, filepath.Join(elsewhere, "downloads", "models--owner--Model"))
	assert.Equal(t, "Bearer older", h.hubTokens[0])

	t.Setenv("HF_HUB_CACHE", filepath.Join(elsewhere, "newer"))
	h.pull(testRepo)
	assert.DirExists(t, filepath.Join(elsewhere, "newer", "models--owner--Model"))

	t.Setenv("TRANSFORMERS_OFFLINE", "TRUE")
	require.ErrorIs(t, h.failure("owner/other"), ErrOffline)
	t.Setenv("HF_HUB_OFFLINE", "0")
	assert.ErrorIs(t, h.failure("owner/other"), ErrNotFound)
}

func TestImplicitTokensCanBeDisabled(t *testing.T) {
	h := newHub(t, named(oneFile))
	h.saveToken("saved")
	t.Setenv("HF_TOKEN", "variable")
	t.Setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
	h.resolve(testRepo)
	require.ErrorContains(t, h.failure("owner/private"), "unset HF_HUB_DISABLE_IMPLICIT_TOKEN")
	h.options.Token = "explicit"
	h.pull(testRepo)
	assert.Equal(t, []string{"", "Bearer explicit"}, slices.Compact(h.hubTokens))
}
