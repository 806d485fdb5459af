package hub

import (
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/gguf"
)

func TestAddressPicksAFileOrFolder(t *testing.T) {
	h := newHub(t, safetensorsFiles(t))
	maps.Copy(h.files, named(
		oneFile, "other/m-Q8_0.gguf", "other/m-Q4_0.gguf",
		"mmproj-F16.gguf", "README.md", "old/model.safetensors",
	))
	page := h.options.Endpoint + "/" + testRepo
	assert.Equal(t, h.files[oneFile], h.read(page+"/resolve/main/"+oneFile+"?download=true"))
	assert.Equal(t, h.files["other/m-Q8_0.gguf"], h.read(page+"/tree/main/other"))
	assert.Equal(t, h.files["other/m-Q4_0.gguf"], h.read("hf://"+testRepo+"/other:q4_0"))
	shard := page + "/blob/main/model-00001-of-00003.safetensors"
	assert.Equal(t, gguf.Q8_0, matrixType(t, h.resolve(shard)))

	for path, cause := range map[string]string{
		"typo.gguf":       "no file or folder",
		"mmproj-F16.gguf": "vision projector",
		"README.md":       "no model at",
		"old":             "only the model at the top",
	} {
		assert.ErrorContains(t, h.failure(page+"/blob/main/"+path), cause)
	}

	requests := len(h.hubTokens)
	h.resolve(page + "/tree/main/other")
	h.resolve(shard)
	assert.Len(t, h.hubTokens, requests)
	require.NoError(t, h.remove(page+"/blob/main/other/m-Q8_0.gguf"))
	assert.Equal(t, h.files[oneFile], h.read(page+"/blob/main/"+oneFile))
}

func TestRevisionsStayApart(t *testing.T) {
	pinned := tree{oneFile: []byte("pinned")}
	for _, revision := range []string{"v1", "refs/pr/3", pinned.commit()} {
		h := newHub(t, named(oneFile))
		h.revisions[revision] = pinned
		name := testRepo + "@" + revision
		assert.Equal(t, "pinned", string(h.read(name)))

		h.options.Offline = true
		assert.Equal(t, "pinned", string(h.read(name)))
		require.ErrorIs(t, h.failure(testRepo+":Q8_0"), ErrOffline)
		require.ErrorContains(t, h.remove(testRepo), "it has "+name+":Q8_0")

		h.options.Offline = false
		assert.Equal(t, h.files[oneFile], h.read(testRepo+":Q8_0"))
		assert.Equal(t, "pinned", string(h.read(name+":Q8_0")))
		assert.Equal(t, []string{testRepo + ":Q8_0 downloaded", name + ":Q8_0 downloaded"}, h.entries())

		require.NoError(t, h.remove(name))
		assert.Equal(t, []string{mainRevision}, h.repo().refs())
		assert.Equal(t, []string{testRepo + ":Q8_0 downloaded"}, h.entries())
		require.NoError(t, h.remove(testRepo))
		assert.Empty(t, h.contents())
	}
}

func TestOtherToolsRevisionIsNotMain(t *testing.T) {
	h := newHub(t, named(oneFile))
	h.downloadRevisionWithOtherTool("v1", tree{oneFile: []byte("pinned")}, oneFile)
	assert.Equal(t, h.files[oneFile], h.read(testRepo+":Q8_0"))
	h.options.Offline = true
	assert.Equal(t, "pinned", string(h.read(testRepo+"@v1")))
}

func TestRevisionAtMainsCommitSharesItsFiles(t *testing.T) {
	h := newHub(t, named(oneFile))
	h.revisions["v1"] = h.files
	assert.Equal(t, h.resolve(testRepo+"@v1"), h.resolve(testRepo))
	assert.Equal(t, []string{oneFile}, h.downloads)
	assert.Equal(t, []string{testRepo + ":Q8_0 downloaded"}, h.entries())
}

func TestEachRevisionKeepsItsConversion(t *testing.T) {
	h := newHub(t, safetensorsFiles(t))
	h.revisions["feature/x"] = safetensorsFiles(t)
	h.revisions["feature/x"]["chat_template.jinja"] = []byte("the branch's template")
	const branch = testRepo + "@feature/x"
	h.resolve(branch)
	h.resolve(testRepo)
	require.NoError(t, h.remove(branch+":safetensors"))

	h.options.Offline = true
	assert.Contains(t, string(h.read(branch)), "the branch's template")
	assert.NotContains(t, string(h.read(testRepo+":f16")), "the branch's template")
	assert.Contains(t, h.entries(), branch+":Q8_0 converted")
}

func TestWrongRevisionsAreRefused(t *testing.T) {
	h := newHub(t, named(oneFile))
	require.ErrorContains(t, h.failure(testRepo+"@typo"), `no branch, tag or commit "typo"`)
	commit := strings.Repeat("a", 40)
	h.revisions[commit] = h.files // as on a mirror that has only the main branch
	assert.ErrorContains(t, h.failure(testRepo+"@"+commit), "wrong commit")
}

func TestFileOfAnEarlierCommitNeedsNoHub(t *testing.T) {
	h := newHub(t, named(oneFile, "m-Q4_0.gguf"))
	path := h.resolve(testRepo + ":Q4_0")
	h.files["README.md"] = []byte("a new commit")
	h.resolve(testRepo + ":Q8_0")
	h.options.Offline = true
	assert.Equal(t, path, h.resolve(testRepo+":Q4_0"))
}
