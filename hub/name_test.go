package hub

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const mirror = "http://localhost:8080/hf"

func TestParseName(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	require.NoError(t, writeFile("local/model/x.gguf", nil))
	folder := filepath.Join(dir, "local", "model")
	repo := func(revision, path, tag string) reference {
		return reference{source: "a/b", revision: revision, selector: selector{path: path, tag: tag}}
	}
	const page = "https://huggingface.co/a/b"
	for name, want := range map[string]reference{
		"local/model/x.gguf": {file: "local/model/x.gguf"},
		"local/model":        {source: folder},
		"local/model:f16":    {source: folder, selector: selector{tag: "f16"}},
		"Bonsai-1.7B:latest": {source: "prism-ml/Bonsai-1.7B-gguf"},
		"bonsai-4b@v1":       {source: "prism-ml/Bonsai-4B-gguf", revision: "v1"},

		"a/b:sub/x.gguf":   repo("", "", "sub/x.gguf"),
		"a/b@main":         repo("", "", ""),
		"a/b@v1.0:Q8_0":    repo("v1.0", "", "Q8_0"),
		"a/b@feature/x":    repo("feature/x", "", ""),
		"hf.co/a/b:Q8_0":   repo("", "", "Q8_0"),
		"hf.co/a/b@v1:F16": repo("v1", "", "F16"),

		"hf://a/b":                     repo("", "", ""),
		"hf://a/b:Q8_0":                repo("", "", "Q8_0"),
		"hf://models/a/b/sub/x@1.gguf": repo("", "sub/x@1.gguf", ""),
		"hf://a/b@feature%2Fx/x.gguf":  repo("feature/x", "x.gguf", ""),
		"hf://a/b@refs/pr/3/x.gguf":    repo("refs/pr/3", "x.gguf", ""),

		page + "/":     repo("", "", ""),
		page + "/tree": repo("", "", ""),
		page + "/tree/main?not-for-all-audiences=true": repo("", "", ""),
		page + "/tree/v1/Q8_0/":                        repo("v1", "Q8_0", ""),
		page + "/blob/main/x%20y.gguf#L1":              repo("", "x y.gguf", ""),
		page + "/resolve/main/x.gguf?download=true":    repo("", "x.gguf", ""),
		page + "/blob/refs%2Fpr%2F3/x.gguf":            repo("refs/pr/3", "x.gguf", ""),
		page + "?show_file_info=x.gguf":                repo("", "x.gguf", ""),
		"HTTP://www.HuggingFace.co/a/b":                repo("", "", ""),
		mirror + "/a/b/blob/main/x.gguf":               repo("", "x.gguf", ""),
		mirror + "/a/b:Q8_0":                           repo("", "", "Q8_0"),
	} {
		got, err := parseName(name, mirror)
		require.NoError(t, err, name)
		assert.Equal(t, want, got, name)
	}
}

func TestBadNamesAreExplained(t *testing.T) {
	for cause, names := range map[string][]string{
		"short name":          {"", ":", "bonsai"},
		"no such file":        {"local/typo.gguf", "../a", "a/../b", "a/b--c", "a/b/c", `a/b\c`, "a/b?c"},
		"not a branch":        {"a/b@", "a/b@../x", "a/b@x y", `a/b@x\y`, "hf://a/b@..%2Fx", "a/b@."},
		"not a path":          {"hf://a/b/../x.gguf", "hf.co/a/b/blob/main/%2E%2E/x.gguf"},
		"not a repository's":  {"hf://a/b--c", "hf://../b"},
		"names no owner/repo": {"hf://", "hf://a", "https://huggingface.co/a"},
		"not its models":      {"hf://datasets/a/b", "https://huggingface.co/spaces/a/b"},
		"not the page":        {"https://huggingface.co/a/b/discussions/1"},
		"not an address of":   {"https://example.com/a/b/blob/main/x.gguf", "http://localhost:9/a/b"},
	} {
		for _, name := range names {
			_, err := parseName(name, mirror)
			require.ErrorIs(t, err, ErrNotFound, name)
			assert.ErrorContains(t, err, cause, name)
		}
	}
}

func FuzzNamesStayInTheCache(f *testing.F) {
	f.Add("hf.co/owner/repo/blob/v1/x.gguf:Q8_0")
	f.Add("hf://owner/repo@refs%2Fpr%2F1/x")
	f.Add("owner/repo@v1")
	f.Fuzz(func(t *testing.T, name string) {
		base, _ := cutTag(name)
		ref, err := parseRemoteName(base, mirror)
		if err != nil {
			return
		}
		require.Equal(t, "cache", filepath.Dir(string(findRepoDir("cache", ref.source))))
		require.True(t, ref.revision == "" || filepath.IsLocal(ref.revision))
	})
}
