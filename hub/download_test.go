package hub

import (
	"bytes"
	"context"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/gguf"
)

// sendPart starts a whole file's response and sends only n bytes of it.
func sendPart(w http.ResponseWriter, content []byte, n int) {
	w.Header().Set("Content-Length", strconv.Itoa(len(content)))
	_, _ = w.Write(content[:n])
	_ = http.NewResponseController(w).Flush()
}

func TestDownloadUsesTheStandardLayoutOnce(t *testing.T) {
	const name = "sub dir/m #1%-Q4_0.gguf"
	h := newHub(t, named("README.md", "a.txt", "b.txt", oneFile, name))
	path := h.resolve(testRepo + ":q4_0")
	commit := h.files.commit()
	assert.Equal(t, h.repo().join("snapshots", commit, name), path)
	assert.Equal(t, h.files[name], readFile(t, path))
	assert.Equal(t, commit, string(readFile(t, h.repo().join("refs", "main"))))

	requests := len(h.hubTokens)
	assert.FileExists(t, h.resolve("OWNER/model:Q4_0"))
	assert.Len(t, h.hubTokens, requests, "a cached model needs no request")
	assert.Equal(t, h.files[oneFile], h.read(testRepo), "what is cached does not change the default")
	assert.Equal(t, []string{name, oneFile}, h.downloads)
}

func TestBrokenAndStalledConnectionsResume(t *testing.T) {
	defer func(d time.Duration) { stallTimeout = d }(stallTimeout)
	stallTimeout = 300 * time.Millisecond
	for _, stall := range []bool{false, true} {
		h := newHub(t, named(oneFile))
		h.intercept = func(w http.ResponseWriter, r *http.Request, content []byte) bool {
			if r.Header.Get("Range") != "" {
				return false
			}
			sendPart(w, content, 5000)
			if stall {
				<-r.Context().Done()
			}
			return true
		}
		assert.Equal(t, h.files[oneFile], h.read(testRepo))
		assert.Contains(t, h.downloads, oneFile+" bytes=5000-")
	}
}

// interrupt leaves the first 5000 bytes of a download in the cache, and returns their path.
func (h *mockHub) interrupt() string {
	ctx, cancel := context.WithCancel(h.Context())
	options := h.options
	options.Progress = func(p Progress) {
		if p.Done == 5000 {
			cancel()
		}
	}
	h.intercept = func(w http.ResponseWriter, r *http.Request, content []byte) bool {
		sendPart(w, content, 5000)
		<-r.Context().Done()
		return true
	}
	_, err := Resolve(ctx, testRepo, options)
	require.ErrorIs(h, err, context.Canceled)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.intercept = nil
	h.downloads = nil
	return h.repo().blob(hashOf(h.files[oneFile])) + partialSuffix
}

func TestNextRunRecovers(t *testing.T) {
	const resumed = oneFile + " bytes=5000-"
	for name, c := range map[string]struct {
		change func(h *mockHub, partial string)
		want   []string
	}{
		"resumes": {
			change: func(*mockHub, string) {},
			want:   []string{resumed},
		},
		"damaged part": {
			change: func(h *mockHub, partial string) {
				require.NoError(h, writeFile(partial, make([]byte, 5000)))
			},
			want: []string{resumed, oneFile},
		},
		"overlong part": {
			change: func(h *mockHub, partial string) {
				require.NoError(h, writeFile(partial, append(h.files[oneFile], 0)))
			},
		},
		"file is updated": {
			change: func(h *mockHub, _ string) { h.files[oneFile] = []byte("new") },
			want:   []string{oneFile},
		},
		"no range support": {
			change: func(h *mockHub, _ string) { h.intercept = ignoreRanges },
			want:   []string{resumed},
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHub(t, named(oneFile))
			partial := h.interrupt()
			assert.Equal(t, []string{testRepo + ":Q8_0 partial"}, h.entries())
			c.change(h, partial)
			assert.Equal(t, h.files[oneFile], h.read(testRepo))
			assert.Equal(t, c.want, h.downloads)
			assert.NoFileExists(t, partial)
		})
	}
}

func TestWrongContentIsNeverKept(t *testing.T) {
	for _, files := range []tree{named(oneFile), safetensorsFiles(t)} {
		h := newHub(t, files)
		h.intercept = func(w http.ResponseWriter, _ *http.Request, content []byte) bool {
			_, _ = w.Write(bytes.Repeat([]byte("x"), 2*len(content)))
			return true
		}
		require.ErrorIs(t, h.failure(testRepo), ErrChecksum)
		assert.Empty(t, fileNames(h.repo().join("blobs")))
	}
}

func TestPullRepairsAndUpdates(t *testing.T) {
	h := newHub(t, named(oneFile))
	require.NoError(t, os.WriteFile(h.resolve(testRepo), make([]byte, len(h.files[oneFile])), 0o600))
	assert.Equal(t, h.files[oneFile], readFile(t, h.pull(testRepo)))

	h.files[oneFile] = []byte("new")
	h.pull(testRepo)
	assert.Equal(t, "new", string(h.read(testRepo)))
	require.NoError(t, h.remove(testRepo))
	assert.Empty(t, h.contents())
}

func TestNamesFromTheHubStayInTheCache(t *testing.T) {
	const up = "../../../../../"
	for _, tamper := range []func(*string, []map[string]any){
		func(commit *string, _ []map[string]any) { *commit = up + "x" },
		func(_ *string, entries []map[string]any) { entries[0]["path"] = up + oneFile },
		func(_ *string, entries []map[string]any) { entries[0]["path"] = "/" + oneFile },
		func(_ *string, entries []map[string]any) { entries[0]["path"] = `..\` + oneFile },
		func(_ *string, entries []map[string]any) { entries[0]["lfs"] = map[string]any{"oid": up + "x"} },
	} {
		h := newHub(t, named(oneFile))
		h.tamper = tamper
		require.Error(t, h.failure(testRepo))
		assert.Empty(t, h.contents())
	}
}

func TestConcurrentPullsShareTheWork(t *testing.T) {
	for _, files := range []tree{named(oneFile), safetensorsFiles(t)} {
		h := newHub(t, files)
		paths := make([]string, 4)
		conversions := make([]int, 4)
		var group sync.WaitGroup
		for i := range paths {
			options := h.options
			options.Progress = func(p Progress) {
				if p.Action == Converting {
					conversions[i] = 1
				}
			}
			group.Go(func() {
				var err error
				paths[i], err = Pull(t.Context(), testRepo, options)
				assert.NoError(t, err)
			})
		}
		group.Wait()
		assert.Len(t, slices.Compact(paths), 1)
		assert.Len(t, h.downloads, len(slices.Compact(slices.Sorted(slices.Values(h.downloads)))))
		assert.LessOrEqual(t, conversions[0]+conversions[1]+conversions[2]+conversions[3], 1)
	}
}

func TestOtherToolsDownloadsAreReused(t *testing.T) {
	for _, offline := range []bool{false, true} {
		for _, files := range []tree{named(oneFile), safetensorsFiles(t)} {
			h := newHub(t, files)
			h.options.Offline = offline
			h.downloadWithOtherTool(files.names()...)
			assert.FileExists(t, h.resolve(testRepo))
			assert.Empty(t, h.downloads)
		}
	}
}

var parts = []string{"Q4_0/m-Q4_0-00001-of-00002.gguf", "Q4_0/m-Q4_0-00002-of-00002.gguf"}

func TestSplitModelIsOneEntry(t *testing.T) {
	h := newHub(t, named(oneFile, parts[0], parts[1]))
	path := h.resolve(testRepo + ":q4_0")
	assert.Equal(t, parts, h.downloads)
	for i, partPath := range gguf.PartNames(path) {
		assert.Equal(t, h.files[parts[i]], readFile(t, partPath))
	}
	h.options.Offline = true
	assert.Equal(t, path, h.resolve("hf://"+testRepo+"/"+parts[1]))
	assert.Equal(t, path, h.resolve(filepath.Dir(path)))

	entries, err := List(h.options)
	require.NoError(t, err)
	require.Len(t, entries, 1)
	assert.Equal(t, path, entries[0].Path)
	assert.EqualValues(t, len(h.files[parts[0]])+len(h.files[parts[1]]), entries[0].Size)
	require.NoError(t, h.remove(testRepo+":Q4_0"))
	assert.Empty(t, h.contents())
}

func TestSplitModelNeedsAllPartsOfOneCommit(t *testing.T) {
	h := newHub(t, named(parts...))
	earlier := tree{parts[0]: []byte("earlier 1"), parts[1]: []byte("earlier 2")}
	h.downloadRevisionWithOtherTool(mainRevision, earlier, parts[1])
	h.downloadWithOtherTool(parts[0])
	assert.Equal(t, []string{"owner/Model:Q4_0 partial"}, h.entries())
	h.options.Offline = true
	require.ErrorIs(t, h.failure(testRepo+":Q4_0"), ErrOffline)

	h.options.Offline = false
	h.resolve(testRepo + ":Q4_0")
	assert.Equal(t, parts[1:], h.downloads)
	assert.Equal(t, []string{"owner/Model:Q4_0 downloaded"}, h.entries())
}

func TestPartMissingOnTheHubIsNamedBeforeAnyDownload(t *testing.T) {
	h := newHub(t, named(parts[0]))
	require.ErrorContains(t, h.failure(testRepo), parts[1])
	assert.Empty(t, h.downloads)
}
