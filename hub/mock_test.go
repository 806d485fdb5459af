package hub

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const testRepo = "owner/Model"

func TestMain(m *testing.M) {
	for _, name := range []string{"HF_HOME", "HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_ENDPOINT", "HF_TOKEN", "HF_TOKEN_PATH"} {
		_ = os.Unsetenv(name)
	}
	firstRetry = time.Millisecond
	os.Exit(m.Run())
}

// A mockHub serves one repository as huggingface.co does: listings in pages, and files by redirect to another host.
type mockHub struct {
	*testing.T
	options Options

	mu    sync.Mutex
	files map[string][]byte
	// tamper may alter the listing, and intercept may answer a download in the mock's place.
	tamper    func(commit *string, entries []map[string]any)
	intercept func(w http.ResponseWriter, r *http.Request, content []byte) bool
	// downloads has "NAME RANGE" for each download; the others have each request's Authorization header.
	downloads, hubTokens, cdnTokens []string
}

func newHub(t *testing.T, files map[string][]byte) *mockHub {
	h := &mockHub{T: t, files: files}
	cdn := httptest.NewServer(http.HandlerFunc(h.serveFile))
	t.Cleanup(cdn.Close)
	routes := http.NewServeMux()
	routes.HandleFunc("/api/models/"+testRepo+"/revision/main", func(w http.ResponseWriter, _ *http.Request) {
		commit, _ := h.listing()
		_ = json.NewEncoder(w).Encode(map[string]string{"sha": commit})
	})
	routes.HandleFunc("/api/models/"+testRepo+"/tree/{commit}", func(w http.ResponseWriter, r *http.Request) {
		_, entries := h.listing()
		first, _ := strconv.Atoi(r.FormValue("cursor"))
		if first+3 < len(entries) {
			w.Header().Set("Link", fmt.Sprintf(`<http://%s%s?recursive=true&cursor=%d>; rel="next"`, r.Host, r.URL.Path, first+3))
		}
		_ = json.NewEncoder(w).Encode(entries[first:min(first+3, len(entries))])
	})
	routes.HandleFunc("/"+testRepo+"/resolve/{commit}/{name...}", func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, fmt.Sprintf("%s/?name=%x", cdn.URL, r.PathValue("name")), http.StatusFound)
	})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.hubTokens = append(h.hubTokens, r.Header.Get("Authorization"))
		routes.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	h.options = Options{Home: filepath.Join(t.TempDir(), "home"), Endpoint: server.URL}
	return h
}

func (h *mockHub) listing() (commit string, entries []map[string]any) {
	for _, name := range slices.Sorted(maps.Keys(h.files)) {
		content := h.files[name]
		gitID := sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(content), content))
		entry := map[string]any{"type": "file", "path": name, "size": len(content), "oid": fmt.Sprintf("%x", gitID)}
		if isGGUF(name) || strings.HasSuffix(name, ".safetensors") {
			entry["oid"], entry["lfs"] = strings.Repeat("0", 40), map[string]any{"oid": hashOf(content)}
		}
		entries = append(entries, entry)
	}
	commit = hashOf(fmt.Append(nil, entries))[:40]
	if h.tamper != nil {
		h.tamper(&commit, entries)
	}
	return commit, entries
}

func (h *mockHub) serveFile(w http.ResponseWriter, r *http.Request) {
	var name string
	_, _ = fmt.Sscanf(r.FormValue("name"), "%x", &name)
	h.mu.Lock()
	h.downloads = append(h.downloads, strings.TrimSpace(name+" "+r.Header.Get("Range")))
	h.cdnTokens = append(h.cdnTokens, r.Header.Get("Authorization"))
	content, intercept := h.files[name], h.intercept
	h.mu.Unlock()
	if intercept == nil || !intercept(w, r, content) {
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	}
}

func hashOf(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }

// named makes files that hold their own names, many times.
func named(names ...string) map[string][]byte {
	files := map[string][]byte{}
	for _, name := range names {
		files[name] = bytes.Repeat([]byte(name), 1000)
	}
	return files
}

const safetensorsDir = "../internal/convert/testdata/qwen3"

func safetensorsFiles(t *testing.T) map[string][]byte {
	files := map[string][]byte{}
	for _, name := range fileNames(safetensorsDir) {
		files[name] = readFile(t, filepath.Join(safetensorsDir, name))
	}
	return files
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

func (h *mockHub) resolve(name string) string {
	h.Helper()
	path, err := Resolve(h.Context(), name, h.options)
	require.NoError(h, err)
	return path
}

func (h *mockHub) pull(name string) string {
	h.Helper()
	path, err := Pull(h.Context(), name, h.options)
	require.NoError(h, err)
	return path
}

func (h *mockHub) failure(name string) error {
	h.Helper()
	_, err := Resolve(h.Context(), name, h.options)
	require.Error(h, err)
	return err
}

func (h *mockHub) remove(name string) error {
	_, err := Remove(h.Context(), name, h.options)
	return err
}

// entries returns "NAME KIND" for all that List shows.
func (h *mockHub) entries() []string {
	entries, err := List(h.options)
	require.NoError(h, err)
	var lines []string
	for _, e := range entries {
		lines = append(lines, e.Name+" "+string(e.Kind))
	}
	return lines
}

func (h *mockHub) shared() repoDir {
	return repoDir(filepath.Join(h.options.Home, "hub", "models--owner--Model"))
}

// downloadWithOtherTool fills the cache as Hugging Face's client would.
func (h *mockHub) downloadWithOtherTool(names ...string) {
	commit, entries := h.listing()
	for _, entry := range entries {
		name, hash := entry["path"].(string), entry["oid"].(string)
		if entry["lfs"] != nil {
			hash = hashOf(h.files[name])
		}
		if slices.Contains(names, name) {
			require.NoError(h, writeFile(h.shared().blob(hash), h.files[name]))
			require.NoError(h, link(h.shared().blob(hash), h.shared().join("snapshots", commit, name)))
		}
	}
	require.NoError(h, writeFile(h.shared().join("refs", "main"), []byte(commit)))
}

// contents lists all files under the parent of the cache, locks aside.
func (h *mockHub) contents() []string {
	var names []string
	require.NoError(h, fs.WalkDir(os.DirFS(filepath.Dir(h.options.Home)), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.HasSuffix(name, ".lock") {
			names = append(names, name)
		}
		return err
	}))
	return names
}
