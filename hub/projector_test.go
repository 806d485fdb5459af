package hub

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/gguf"
)

func TestAModelGetsItsOwnProjector(t *testing.T) {
	const model, other = "Bonsai-27B-Q1_0.gguf", "Qwen3.5-27B-Q4_K_M.gguf"
	for want, names := range map[string][]string{
		"Bonsai-27B-mmproj-Q8_0.gguf": {
			"Bonsai-27B-mmproj-BF16.gguf", "Bonsai-27B-mmproj-Q8_0.gguf", "mmproj-Q8_0.gguf", other,
		},
		"mmproj-bonsai-27b-f16.gguf": {"mmproj-Qwen3.5-27B-Q8_0.gguf", "mmproj-bonsai-27b-f16.gguf", other},
		"mmproj-model-f16.gguf":      {"mmproj-model-f16.gguf", "mmproj-Qwen3.5-27B-Q8_0.gguf", other},
		"renamed.mmproj.gguf":        {"renamed.mmproj.gguf", "Bonsai-27B-F16.gguf"},
	} {
		assert.Equal(t, want, chooseProjector(append(names, model), model))
	}
	for _, names := range [][]string{
		{"mmproj-Qwen3.5-27B-Q8_0.gguf", other},
		{"one-mmproj-Q8_0.gguf", "two-mmproj-Q8_0.gguf"},
		{"mmproj-notes.txt", "Bonsai-27B-dspark-Q4_1.gguf"},
	} {
		assert.Empty(t, chooseProjector(append(names, model), model))
	}
}

func TestAProjectorIsFetchedOnlyWhenAskedFor(t *testing.T) {
	const projector = "m-mmproj-Q8_0.gguf"
	h := newHub(t, named(oneFile, projector, "m-mmproj-BF16.gguf"))
	model := h.resolve(testRepo)
	assert.Empty(t, CachedProjector(testRepo, h.options))
	assert.NotContains(t, h.downloads, projector)

	old := h.files[projector]
	h.files[projector] = []byte("for a newer model")
	path, err := ResolveProjector(t.Context(), testRepo, h.options)
	require.NoError(t, err)
	assert.Equal(t, old, readFile(t, path))
	assert.Equal(t, path, CachedProjector(model, h.options))

	h.pull(testRepo)
	path, err = PullProjector(t.Context(), testRepo, h.options)
	require.NoError(t, err)
	assert.Equal(t, h.files[projector], readFile(t, path))
	assert.Equal(t, path, CachedProjector(testRepo, h.options))

	require.NoError(t, h.remove(testRepo))
	assert.Empty(t, h.contents())
}

func TestATextModelHasNoProjector(t *testing.T) {
	for _, files := range []tree{named(oneFile), safetensorsFiles(t)} {
		h := newHub(t, files)
		_, err := ResolveProjector(t.Context(), testRepo, h.options)
		assert.ErrorIs(t, err, ErrNoProjector)
	}
}

func TestAProjectorIsConvertedFromSafetensors(t *testing.T) {
	const dir = "../internal/convert/testdata/qwen35"
	files := tree{}
	for _, name := range fileNames(dir) {
		files[name] = readFile(t, filepath.Join(dir, name))
	}
	h := newHub(t, files)
	for _, name := range []string{testRepo, dir} {
		model := h.resolve(name)
		assert.Empty(t, CachedProjector(name, h.options))
		path, err := ResolveProjector(t.Context(), name, h.options)
		require.NoError(t, err)
		assert.Equal(t, path, CachedProjector(name, h.options))
		assert.Equal(t, model, h.resolve(name))
	}

	out := filepath.Join(t.TempDir(), "out.gguf")
	require.NoError(t, Convert(t.Context(), testRepo, out, gguf.F16, h.options))
	assert.Equal(t, "out.mmproj.gguf", filepath.Base(CachedProjector(out, h.options)))

	require.NoError(t, h.remove(dir))
	require.NoError(t, h.remove(testRepo))
	assert.Empty(t, h.contents())
}

// The first release fetched fewer settings, so a projector's download may make the weights look new.
func TestAProjectorLeavesTheModelThatWasResolvedBeforeIt(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "model")
	require.NoError(t, os.CopyFS(dir, os.DirFS("../internal/convert/testdata/qwen35")))
	h := newHub(t, nil)
	model := h.resolve(dir)
	require.NoError(t, writeFile(filepath.Join(dir, "preprocessor_config.json"), []byte("{}")))
	projector, err := ResolveProjector(t.Context(), dir, h.options)
	require.NoError(t, err)
	assert.FileExists(t, model)

	h.resolve(dir)
	assert.NoFileExists(t, model)
	assert.Equal(t, projector, CachedProjector(dir, h.options))
}
