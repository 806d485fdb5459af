package hub

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	testRepo       = "owner/Model"
	oneFile        = "m-Q8_0.gguf"
	safetensorsDir = "../internal/convert/testdata/qwen3"
)

var hubVariable = regexp.MustCompile(`^(HF_|HUGGING|TRANSFORMERS_)`)

func TestMain(m *testing.M) {
	for _, setting := range os.Environ() {
		name, _, _ := strings.Cut(setting, "=")
		if hubVariable.MatchString(name) {
			_ = os.Unsetenv(name)
		}
	}
	firstPause = time.Millisecond
	os.Exit(m.Run())
}

// A tree is the files of one commit.
type tree map[string][]byte

// named makes files that hold their own names, many times.
func named(names ...string) tree {
	files := tree{}
	for _, name := range names {
		files[name] = bytes.Repeat([]byte(name), 1000)
	}
	return files
}

func safetensorsFiles(t *testing.T) tree {
	files := tree{}
	for _, name := range fileNames(safetensorsDir) {
		files[name] = readFile(t, filepath.Join(safetensorsDir, name))
	}
	return files
}

func (files tree) names() []string { return slices.Sorted(maps.Keys(files)) }

func isLarge(name string) bool { return isGGUF(name) || isSafetensors(name) }

// blob returns the hash that the hub lists for a file.
func (files tree) blob(name string) string {
	content := files[name]
	if isLarge(name) {
		return hashOf(content)
	}
	return fmt.Sprintf("%x", sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(content), content)))
}

func (files tree) entries() []map[string]any {
	var entries []map[string]any
	for _, name := range files.names() {
		entry := map[string]any{
			"type": "file",
			"path": name,
			"size": len(files[name]),
			"oid":  files.blob(name),
		}
		if isLarge(name) {
			entry["oid"] = strings.Repeat("0", 40)
			entry["lfs"] = map[string]any{"oid": files.blob(name)}
		}
		entries = append(entries, entry)
	}
	return entries
}

func (files tree) commit() string { return hashOf(fmt.Append(nil, files.entries()))[:40] }

func hashOf(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }

// A mockHub serves one repository as huggingface.co does: listings in pages, and files by redirect to another
// host.
type mockHub struct {
	*testing.T
	options Options
	notices []string

	mu sync.Mutex
	// files is the main branch. revisions has the other branches, and each commit that has been listed.
	files     tree
	revisions map[string]tree
	// tamper may alter the listing. guard may answer a request to the hub, and intercept a download, in the
	// mock's place.
	tamper    func(commit *string, entries []map[string]any)
	guard     func(w http.ResponseWriter, r *http.Request) bool
	intercept func(w http.ResponseWriter, r *http.Request, content []byte) bool
	// downloads has "NAME RANGE" for each download; the others have each request's Authorization header.
	downloads, hubTokens, cdnTokens []string
}

func newHub(t *testing.T, files tree) *mockHub {
	h := &mockHub{T: t, files: files, revisions: map[string]tree{}}
	cdn := httptest.NewServer(http.HandlerFunc(h.serveFile))
	t.Cleanup(cdn.Close)
	routes := http.NewServeMux()
	routes.HandleFunc("/api/models/"+testRepo+"/revision/{revision}", h.serveRevision)
	routes.HandleFunc("/api/models/"+testRepo+"/tree/{commit}", h.serveTree)
	const fileRoute = "/" + testRepo + "/resolve/{commit}/{name...}"
	routes.HandleFunc(fileRoute, func(w http.ResponseWriter, r *http.Request) {
		query := url.Values{"commit": {r.PathValue("commit")}, "name": {r.PathValue("name")}}
		http.Redirect(w, r, cdn.URL+"/?"+query.Encode(), http.StatusFound)
	})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.hubTokens = append(h.hubTokens, r.Header.Get("Authorization"))
		if h.guard == nil || !h.guard(w, r) {
			routes.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	h.options = Options{
		Home:     filepath.Join(t.TempDir(), "home"),
		Endpoint: server.URL,
		Notice:   func(message string) { h.notices = append(h.notices, message) },
	}
	return h
}

func (h *mockHub) serveRevision(w http.ResponseWriter, r *http.Request) {
	h.revisions[mainRevision] = h.files
	files, ok := h.revisions[r.PathValue("revision")]
	if !ok {
		w.Header().Set("X-Error-Code", "RevisionNotFound")
		w.WriteHeader(http.StatusNotFound)
		return
	}
	commit := files.commit()
	h.revisions[commit] = maps.Clone(files)
	if h.tamper != nil {
		h.tamper(&commit, files.entries())
	}
	_ = json.NewEncoder(w).Encode(map[string]string{"sha": commit})
}

func (h *mockHub) serveTree(w http.ResponseWriter, r *http.Request) {
	const pageSize = 3
	entries := h.revisions[r.PathValue("commit")].entries()
	if h.tamper != nil {
		h.tamper(new(string), entries)
	}
	first, _ := strconv.Atoi(r.FormValue("cursor"))
	end := min(first+pageSize, len(entries))
	if end < len(entries) {
		next := fmt.Sprintf("http://%s%s?recursive=true&cursor=%d", r.Host, r.URL.Path, end)
		w.Header().Set("Link", "<"+next+`>; rel="next"`)
	}
	_ = json.NewEncoder(w).Encode(entries[first:end])
}

func (h *mockHub) serveFile(w http.ResponseWriter, r *http.Request) {
	name := r.FormValue("name")
	h.mu.Lock()
	h.downloads = append(h.downloads, strings.TrimSpace(name+" "+r.Header.Get("Range")))
	h.cdnTokens = append(h.cdnTokens, r.Header.Get("Authorization"))
	content := h.revisions[r.FormValue("commit")][name]
	intercept := h.intercept
	h.mu.Unlock()
	if intercept == nil || !intercept(w, r, content) {
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	}
}

// ignoreRanges is an intercept for a server that always sends whole files.
func ignoreRanges(_ http.ResponseWriter, r *http.Request, _ []byte) bool {
	r.Header.Del("Range")
	return false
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

// read resolves a name and returns the file's content.
func (h *mockHub) read(name string) []byte {
	h.Helper()
	return readFile(h.T, h.resolve(name))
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

func (h *mockHub) repo() repoDir {
	return repoDir(filepath.Join(h.options.Home, "hub", "models--owner--Model"))
}

// downloadWithOtherTool fills the cache with files of the main branch, as Hugging Face's client would.
func (h *mockHub) downloadWithOtherTool(names ...string) {
	h.downloadRevisionWithOtherTool(mainRevision, h.files, names...)
}

func (h *mockHub) downloadRevisionWithOtherTool(revision string, files tree, names ...string) {
	for _, name := range names {
		blob := h.repo().blob(files.blob(name))
		require.NoError(h, writeFile(blob, files[name]))
		require.NoError(h, link(blob, h.repo().join("snapshots", files.commit(), name)))
	}
	require.NoError(h, writeFile(h.repo().join("refs", revision), []byte(files.commit())))
}

// contents lists all files under the parent of the cache, locks aside.
func (h *mockHub) contents() []string {
	names := fileNamesBelow(filepath.Dir(h.options.Home))
	return slices.DeleteFunc(names, func(name string) bool { return strings.HasSuffix(name, ".lock") })
}
