package hub

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/gguf"
)

func matrixType(t *testing.T, path string) gguf.Type {
	t.Helper()
	f, err := gguf.Open(path)
	require.NoError(t, err)
	require.NoError(t, f.Close())
	return f.Tensors[0].Type
}

func TestRepositoryIsConvertedOnce(t *testing.T) {
	h := newHub(t, safetensorsFiles(t))
	path := h.resolve(testRepo)
	assert.Equal(t, gguf.Q8_0, matrixType(t, path))
	assert.NotContains(t, h.downloads, "logits.f32")

	h.files["README.md"] = []byte("a new commit with the same weights")
	h.options.Progress = func(p Progress) { assert.Equal(t, Checking, p.Action) }
	assert.Equal(t, path, h.pull(testRepo))

	h.options.Offline = true
	h.options.Progress = nil
	assert.Equal(t, gguf.F16, matrixType(t, h.resolve(testRepo+":f16")))
	out := filepath.Join(t.TempDir(), "out.gguf")
	require.NoError(t, Convert(t.Context(), testRepo, out, gguf.F16, h.options))
	assert.Equal(t, []string{
		"owner/Model:F16 converted",
		"owner/Model:Q8_0 converted",
		"owner/Model:safetensors safetensors",
	}, h.entries())

	require.NoError(t, h.remove(testRepo+":f16"))
	require.NoError(t, h.remove(testRepo+":safetensors"))
	assert.Equal(t, path, h.resolve(testRepo))
	require.NoError(t, h.remove(testRepo))
	assert.Empty(t, h.contents())
}

func TestUnsupportedModelIsRefusedBeforeItsWeights(t *testing.T) {
	h := newHub(t, safetensorsFiles(t))
	require.ErrorContains(t, h.failure(testRepo+":Q4_K_M"), "f16 or q8_0")
	h.files["config.json"] = []byte(`{"architectures": ["MambaForCausalLM"]}`)
	require.ErrorContains(t, h.failure(testRepo), "Mamba")
	assert.NotContains(t, h.downloads, "model-00001-of-00003.safetensors")
}

func TestFolderIsConvertedAgainWhenItChanges(t *testing.T) {
	h := newHub(t, nil)
	dir := filepath.Join(t.TempDir(), "tuned")
	require.NoError(t, os.CopyFS(dir, os.DirFS(safetensorsDir)))
	first := h.resolve(dir)
	assert.Equal(t, first, h.resolve(dir))

	require.NoError(t, writeFile(filepath.Join(dir, "chat_template.jinja"), []byte("changed")))
	assert.Contains(t, string(h.read(dir)), "changed")
	assert.NoFileExists(t, first)
	assert.Equal(t, []string{dir + ":Q8_0 converted"}, h.entries())

	require.NoError(t, h.remove(dir))
	assert.Equal(t, fileNames(safetensorsDir), fileNames(dir))
	h.resolve(dir)
	require.NoError(t, os.RemoveAll(dir))
	require.NoError(t, h.remove(dir+":Q8_0"))
	assert.Empty(t, h.contents())
}

func TestKilledConversionIsShownAndCleared(t *testing.T) {
	h := newHub(t, nil)
	path := h.resolve(safetensorsDir)
	left := filepath.Join(path, "..", "..", "earlier", "temporary")
	require.NoError(t, os.Remove(path))
	require.NoError(t, writeFile(left, []byte("half a model")))
	require.Len(t, h.entries(), 1)
	assert.Contains(t, h.entries()[0], ":unfinished partial")
	assert.Equal(t, path, h.resolve(safetensorsDir))
	assert.NoFileExists(t, left)
}

func TestPartlyCachedRepositoryLeavesNoPoorConversion(t *testing.T) {
	const settings, template = "tokenizer_config.json", "chat_template.jinja"
	h := newHub(t, safetensorsFiles(t))
	h.files[template] = []byte("the template")
	h.options.Offline = true
	isLeftOut := func(name string) bool { return name == settings || name == template }
	h.downloadWithOtherTool(slices.DeleteFunc(h.files.names(), isLeftOut)...)
	require.ErrorIs(t, h.failure(testRepo), ErrOffline)

	h.downloadWithOtherTool(settings) // This looks like a whole model that has no template.
	assert.NotContains(t, string(h.read(testRepo)), "the template")
	h.options.Offline = false
	assert.Contains(t, string(h.read(testRepo)), "the template")
}

func TestTruncatedConversionIsRemade(t *testing.T) {
	h := newHub(t, safetensorsFiles(t))
	delete(h.files, "tokenizer_config.json") // Known to be absent, so no reason to need the hub.
	path := h.resolve(testRepo)
	whole := readFile(t, path)
	require.NoError(t, os.Truncate(path, int64(len(whole)/2)))
	h.options.Offline = true
	assert.Equal(t, whole, h.read(testRepo))
}

// upgrade plays a release with a newer converter. The result counts the conversions that finish from now on.
func (h *mockHub) upgrade() *int {
	converterVersion++
	h.Cleanup(func() { converterVersion-- })
	finished := new(int)
	h.options.Progress = func(p Progress) {
		if p.Action == Converting && p.Done == p.Total {
			*finished++
		}
	}
	return finished
}

func TestNewerConverterRedoesOnceWithoutTheHub(t *testing.T) {
	for _, name := range []string{testRepo, safetensorsDir} {
		h := newHub(t, safetensorsFiles(t))
		path := h.resolve(name)
		requests := len(h.hubTokens)
		conversions := h.upgrade()
		assert.Equal(t, path, h.resolve(name))
		assert.Equal(t, path, h.resolve(name))
		assert.Equal(t, 1, *conversions)
		assert.Len(t, h.hubTokens, requests)

		converterVersion--
		h.resolve(name)
		converterVersion++
		assert.Equal(t, 1, *conversions, "an earlier release keeps a later one's conversion")
	}
}

func TestOutdatedConversionServesUntilItCanBeRedone(t *testing.T) {
	h := newHub(t, safetensorsFiles(t))
	path := h.resolve(testRepo)
	first := readFile(t, path)
	require.NoError(t, h.remove(testRepo+":safetensors"))
	conversions := h.upgrade()

	h.options.Offline = true
	assert.Equal(t, path, h.resolve(testRepo))
	h.options.Offline = false
	h.intercept = func(w http.ResponseWriter, _ *http.Request, _ []byte) bool {
		w.WriteHeader(http.StatusBadGateway)
		return true
	}
	assert.Equal(t, path, h.resolve(testRepo))
	require.Len(t, h.notices, 2)
	assert.Contains(t, h.notices[0], "HF_HUB_OFFLINE")
	assert.Contains(t, h.notices[1], "502")
	assert.Zero(t, *conversions)

	h.intercept = nil
	h.files["chat_template.jinja"] = []byte("from a later commit, which only Pull may bring")
	assert.Equal(t, first, h.read(testRepo))
	assert.Equal(t, 1, *conversions)
}

func TestConversionServesWhileItsSuccessorFails(t *testing.T) {
	h := newHub(t, safetensorsFiles(t))
	path := h.resolve(testRepo)
	h.files["model-00001-of-00003.safetensors"] = []byte("not weights")
	_, err := Pull(t.Context(), testRepo, h.options)
	require.Error(t, err)
	assert.Equal(t, path, h.resolve(testRepo))
	h.options.Offline = true
	assert.Equal(t, path, h.resolve(testRepo))
	assert.Len(t, h.notices, 2)
}

func TestHugeSettingsAreNotDownloaded(t *testing.T) {
	h := newHub(t, safetensorsFiles(t))
	h.tamper = func(_ *string, entries []map[string]any) {
		for _, entry := range entries {
			entry["size"] = 1 << 40
		}
	}
	require.ErrorContains(t, h.failure(testRepo), "over the limit")
	assert.Empty(t, h.downloads)
}

func TestInterruptedRedoLosesNothing(t *testing.T) {
	h := newHub(t, nil)
	path := h.resolve(safetensorsDir)
	first := readFile(t, path)
	h.upgrade()
	ctx, cancel := context.WithCancel(t.Context())
	h.options.Progress = func(Progress) { cancel() }
	_, err := Resolve(ctx, safetensorsDir, h.options)
	require.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, first, readFile(t, path))
}
