package hub

import (
	"maps"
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

func TestOtherToolsDownloadsAreReused(t *testing.T) {
	for _, offline := range []bool{false, true} {
		for _, files := range []map[string][]byte{named(oneFile), safetensorsFiles(t)} {
			h := newHub(t, files)
			h.options.Offline = offline
			h.downloadWithOtherTool(slices.Collect(maps.Keys(files))...)
			assert.FileExists(t, h.resolve(testRepo))
			assert.Empty(t, h.downloads)
		}
	}
}

func TestRepositoryIsConvertedOnce(t *testing.T) {
	h := newHub(t, safetensorsFiles(t))
	path := h.resolve(testRepo)
	assert.Equal(t, gguf.Q8_0, matrixType(t, path))
	assert.NotContains(t, h.downloads, "logits.f32")

	h.files["README.md"] = []byte("a new commit with the same weights")
	h.options.Progress = func(p Progress) { assert.Equal(t, Checking, p.Action) }
	assert.Equal(t, path, h.pull(testRepo))

	h.options.Offline, h.options.Progress = true, nil
	assert.Equal(t, gguf.F16, matrixType(t, h.resolve(testRepo+":f16")))
	require.NoError(t, Convert(t.Context(), testRepo, filepath.Join(t.TempDir(), "out.gguf"), gguf.F16, h.options))
	assert.Equal(t, []string{"owner/Model:F16 converted", "owner/Model:Q8_0 converted", "owner/Model:safetensors safetensors"}, h.entries())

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
	h, dir := newHub(t, nil), filepath.Join(t.TempDir(), "tuned")
	require.NoError(t, os.CopyFS(dir, os.DirFS(safetensorsDir)))
	first := h.resolve(dir)
	assert.Equal(t, first, h.resolve(dir))

	require.NoError(t, writeFile(filepath.Join(dir, "chat_template.jinja"), []byte("changed")))
	assert.Contains(t, string(readFile(t, h.resolve(dir))), "changed")
	assert.NoFileExists(t, first)
	assert.Equal(t, []string{dir + ":Q8_0 converted"}, h.entries())

	require.NoError(t, h.remove(dir))
	assert.Equal(t, fileNames(safetensorsDir), fileNames(dir))
	h.resolve(dir)
	require.NoError(t, os.RemoveAll(dir))
	require.NoError(t, h.remove(dir+":Q8_0"))
	assert.Empty(t, h.contents())
}

func TestRemoveTakesOnlyWhatIsNamed(t *testing.T) {
	files := named("m-Q4_0.gguf", oneFile, "mmproj-F16.gguf")
	files["m-Q5_0.gguf"] = files["m-Q4_0.gguf"] // Two names for one blob.
	h := newHub(t, files)
	h.downloadWithOtherTool("mmproj-F16.gguf")
	projector := h.contents()
	h.resolve(testRepo + ":Q4_0")
	twin, other := h.resolve(testRepo+":Q5_0"), h.resolve(testRepo)

	require.ErrorAs(t, h.remove(testRepo), new(*ChoiceError))
	require.ErrorAs(t, h.remove(testRepo+":F16"), new(*ChoiceError))
	require.ErrorContains(t, h.remove(other), "is a file")
	require.ErrorIs(t, h.remove("owner/absent"), ErrNotFound)
	require.NoError(t, h.remove(testRepo+":q4_0"))
	assert.Equal(t, files["m-Q5_0.gguf"], readFile(t, twin))
	assert.Equal(t, []string{"owner/Model:Q5_0 downloaded", "owner/Model:Q8_0 downloaded"}, h.entries())

	require.NoError(t, h.remove(testRepo+":Q5_0"))
	require.NoError(t, h.remove(testRepo))
	assert.Equal(t, projector, h.contents())
}

func TestRemoveSparesOtherToolsSafetensors(t *testing.T) {
	h := newHub(t, safetensorsFiles(t))
	h.downloadWithOtherTool("config.json", "model-00002-of-00003.safetensors")
	before := h.contents()
	h.resolve(testRepo)
	require.NoError(t, h.remove(testRepo))
	assert.Equal(t, before, h.contents())
}

func TestRemoveClearsAPartialDownload(t *testing.T) {
	h := newHub(t, named(oneFile))
	h.interrupt()
	require.NoError(t, h.remove(testRepo))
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
	h.files[template], h.options.Offline = []byte("the template"), true
	h.downloadWithOtherTool(slices.DeleteFunc(fileNames(safetensorsDir), func(name string) bool { return name == settings || name == template })...)
	require.ErrorIs(t, h.failure(testRepo), ErrOffline)

	h.downloadWithOtherTool(settings) // This looks like a whole model that has no template.
	assert.NotContains(t, string(readFile(t, h.resolve(testRepo))), "the template")
	h.options.Offline = false
	assert.Contains(t, string(readFile(t, h.resolve(testRepo))), "the template")
}

func TestTruncatedConversionIsRemade(t *testing.T) {
	h := newHub(t, safetensorsFiles(t))
	delete(h.files, "tokenizer_config.json") // Known to be absent, so no reason to need the hub.
	path := h.resolve(testRepo)
	whole := readFile(t, path)
	require.NoError(t, os.Truncate(path, int64(len(whole)/2)))
	h.options.Offline = true
	assert.Equal(t, whole, readFile(t, h.resolve(testRepo)))
}
