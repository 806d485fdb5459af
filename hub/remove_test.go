package hub

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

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

func TestDrafterFromAnEarlierReleaseIsNoModel(t *testing.T) {
	const drafter = "m-DFlash2-Q8_0.gguf"
	h := newHub(t, named(drafter, "m-PQ2_0.gguf"))
	h.downloadWithOtherTool(drafter)
	record := fmt.Sprintf(`{"source":%q,"models":[%[2]q,"m-PQ2_0.gguf"],"downloads":{%[3]q:%[2]q}}`,
		testRepo, drafter, h.files.blob(drafter))
	own := filepath.Join(h.options.Home, "assets", "prism", shortHash("owner/model"))
	require.NoError(t, writeFile(filepath.Join(own, "record.json"), []byte(record)))

	assert.Equal(t, []string{"owner/Model:m-DFlash2-Q8_0 auxiliary"}, h.entries())
	require.ErrorAs(t, h.failure(testRepo+":Q8_0"), new(*ChoiceError))
	require.NoError(t, h.remove(testRepo+":m-DFlash2-Q8_0"))
	assert.Empty(t, h.contents())
}

// A sharedCache has oneFile in the shared store, as Hugging Face's client leaves it.
type sharedCache struct {
	*mockHub
	root, content string
}

func newSharedCache(t *testing.T) sharedCache {
	h := newHub(t, named(oneFile))
	h.downloadWithOtherTool(oneFile)
	require.NoError(t, writeFile(h.repo().join("trees", h.files.commit()+".json"), []byte("{}")))
	xetHash := strings.Repeat("ab", 32)
	c := sharedCache{mockHub: h, root: filepath.Join(h.options.Home, "hub")}
	c.content = filepath.Join(c.root, "blobs", "ab", xetHash)
	require.NoError(t, writeFile(c.marker(), []byte("1\n")))
	require.NoError(t, writeFile(c.content, h.files[oneFile]))
	require.NoError(t, os.Chmod(c.content, 0o444))
	c.addLink("models--owner--Model")
	c.setManifest("models--owner--Model")
	return c
}

func (c sharedCache) marker() string {
	return filepath.Join(c.root, "blobs", ".huggingface-shared-blobs")
}

func (c sharedCache) addLink(folder string) {
	blob := filepath.Join(c.root, folder, "blobs", c.files.blob(oneFile))
	require.NoError(c, link(c.content, blob))
	if isRegular(blob) {
		c.Skip("this system has no symbolic links")
	}
}

func (c sharedCache) setManifest(folders ...string) {
	var text []byte
	for _, folder := range folders {
		text = fmt.Appendf(text, "%s/blobs/%s\n", folder, c.files.blob(oneFile))
	}
	require.NoError(c, writeFile(c.content+".refs", text))
}

func TestRemoveFreesTheSharedStore(t *testing.T) {
	c := newSharedCache(t)
	c.setManifest("models--owner--Model", "models--long--gone", "../outside")
	removed, err := Remove(t.Context(), testRepo, c.options)
	require.NoError(t, err)
	assert.EqualValues(t, len(c.files[oneFile]), removed[0].Freed)
	assert.Equal(t, []string{"home/hub/blobs/.huggingface-shared-blobs"}, c.contents())
}

func TestRemoveKeepsSharedContentThatMayBeInUse(t *testing.T) {
	for name, change := range map[string]func(sharedCache){
		"another repository": func(c sharedCache) {
			c.addLink("datasets--other--data")
			c.setManifest("models--owner--Model", "datasets--other--data")
		},
		"a copied repository": func(c sharedCache) { c.addLink("models--owner--Copy") },
		"no manifest":         func(c sharedCache) { require.NoError(c, os.Remove(c.content+".refs")) },
		"a damaged manifest":  func(c sharedCache) { c.setManifest("\xff") },
		"no marker":           func(c sharedCache) { require.NoError(c, os.Remove(c.marker())) },
		"a later version": func(c sharedCache) {
			require.NoError(c, writeFile(c.marker(), []byte("2\n")))
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newSharedCache(t)
			change(c)
			removed, err := Remove(t.Context(), testRepo, c.options)
			require.NoError(t, err)
			assert.Zero(t, removed[0].Freed)
			assert.Equal(t, c.files[oneFile], readFile(t, c.content))
			assert.NoDirExists(t, string(c.repo()))
		})
	}
}

func TestRemoveWaitsForAClientThatIsLinking(t *testing.T) {
	c := newSharedCache(t)
	other := &store{settings: settings{Options: Options{Progress: func(Progress) {}}}}
	unlock, err := other.lockFile(t.Context(), c.content+".lock")
	require.NoError(t, err)
	finishLinking := sync.OnceFunc(func() {
		c.addLink("models--late--comer")
		unlock()
	})
	c.options.Progress = func(Progress) { finishLinking() }
	require.NoError(t, c.remove(testRepo))
	assert.FileExists(t, c.content)
}

func TestPullStrandsNoDamagedSharedContent(t *testing.T) {
	c := newSharedCache(t)
	require.NoError(t, os.Chmod(c.content, 0o600))
	require.NoError(t, os.Truncate(c.content, 10))
	assert.Equal(t, c.files[oneFile], readFile(t, c.pull(testRepo)))
	assert.NoFileExists(t, c.content)
}
