package hub

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParseName(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	require.NoError(t, writeFile("local/model/x.gguf", nil))
	folder := filepath.Join(dir, "local", "model")
	for name, want := range map[string]reference{
		"local/model/x.gguf":            {file: "local/model/x.gguf"},
		"local/model":                   {source: folder},
		"local/model:f16":               {source: folder, tag: "f16"},
		"Bonsai-1.7B:latest":            {source: "prism-ml/Bonsai-1.7B-gguf"},
		"ternary-bonsai-2-27b:pq2_0":    {source: "prism-ml/Ternary-Bonsai-2-27B-gguf", tag: "pq2_0"},
		"a/b:sub/x.gguf":                {source: "a/b", tag: "sub/x.gguf"},
		"hf.co/a/b:Q8_0":                {source: "a/b", tag: "Q8_0"},
		"https://huggingface.co/a/b.c/": {source: "a/b.c"},
	} {
		got, err := parseName(name)
		require.NoError(t, err, name)
		assert.Equal(t, want, got, name)
	}
	for _, name := range []string{"", ":", "bonsai", "local/typo.gguf", "../a", "a/../b", "a/b--c", "a/b/c", `a/b\c`, "a/b?c"} {
		_, err := parseName(name)
		assert.ErrorIs(t, err, ErrNotFound, name)
	}
}

func TestChoose(t *testing.T) {
	const ternary = "mmproj-Q8_0 dspark-Q4_1 F16 Q2_0 Q2_0_g64 Q2_0-mtp PQ2_0"
	for _, c := range []struct{ repo, tags, tag, want string }{
		{"Ternary-Bonsai-8B", ternary, "Q2_0", "Q2_0"},
		{"Ternary-Bonsai-8B", ternary, "q2_0", "Q2_0"},
		{"Ternary-Bonsai-8B", ternary, "Q2_0_G64", "Q2_0_g64"},
		{"Ternary-Bonsai-8B", ternary, "q2_0-mtp", "Q2_0-mtp"},
		{"Ternary-Bonsai-8B", ternary, "Ternary-Bonsai-8B-F16.gguf", "F16"},
		{"Ternary-Bonsai-8B", ternary, "", "PQ2_0"},
		{"Ternary-Bonsai-8B", ternary + " PTQ1_0 Q1_0", "", "PTQ1_0"},
		{"Ternary-Bonsai-8B", ternary, "Q8_0", ""},
		{"Ternary-Bonsai-8B", ternary, "Q4_1", ""},
		{"Ternary-Bonsai-8B", ternary, "Q2", ""},
		{"Ternary-Bonsai-8B", ternary, "Ternary-Bonsai-8B-mmproj-Q8_0.gguf", ""},
		{"Bonsai-27B", "F16 Q1_0 mmproj-Q8_0", "", "Q1_0"},
		{"Qwen3-4B", "Q2_0 Q4_K_M Q8_0 mmproj-Q8_0", "", "Q8_0"},
		{"Qwen3-4B", "Q4_K_M mmproj-Q8_0", "", "Q4_K_M"},
		{"Qwen3-4B", "Q4_K_M Q4_K_S Q8_0-00001-of-00002", "", ""},
		{"Qwen3-4B", "Q4_K_M UD-Q4_K_M", "Q4_K_M", ""},
		{"Qwen3-4B", "Q4_K_M UD-Q4_K_XL", "UD-Q4_K_XL", "UD-Q4_K_XL"},
	} {
		var names []string
		for tag := range strings.FieldsSeq(c.tags) {
			names = append(names, c.repo+"-"+tag+".gguf")
		}
		files := modelFiles(names)
		got, err := choose("owner/"+c.repo, files, c.tag)
		if c.want != "" {
			assert.Equal(t, c.repo+"-"+c.want+".gguf", got, c)
			continue
		}
		var choice *ChoiceError
		require.ErrorAs(t, err, &choice, c)
		for i, tag := range choice.Choices {
			got, _ := choose("owner/"+c.repo, files, tag)
			assert.Equal(t, files[i], got, "every choice offered must work")
		}
	}
}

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

func FuzzParseRepo(f *testing.F) {
	f.Add("hf.co/owner/repo:Q8_0")
	f.Fuzz(func(t *testing.T, name string) {
		base, _ := cutTag(name)
		if repo, ok := parseRepo(base); ok {
			require.Equal(t, "cache", filepath.Dir(string(findRepoDir("cache", repo))))
		}
	})
}
