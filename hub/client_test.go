package hub

import (
	"context"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTokenGoesOnlyToTheHub(t *testing.T) {
	h := newHub(t, named(oneFile))
	h.options.Token = "secret"
	h.resolve(testRepo)
	assert.Equal(t, []string{"Bearer secret"}, slices.Compact(h.hubTokens))
	assert.Equal(t, []string{""}, h.cdnTokens)
}

func TestRefusalsAreExplained(t *testing.T) {
	h := newHub(t, named(oneFile))
	require.ErrorIs(t, h.failure("owner/absent"), ErrNotFound)
	h.intercept = func(w http.ResponseWriter, _ *http.Request, _ []byte) bool {
		w.WriteHeader(http.StatusServiceUnavailable)
		return true
	}
	require.ErrorContains(t, h.failure(testRepo), "503")
	assert.Len(t, h.downloads, maxFailures)
	h.tamper = func(_ *string, entries []map[string]any) {
		entries[0]["lfs"] = map[string]any{"oid": strings.Repeat("*", 64)}
	}
	assert.ErrorContains(t, h.failure(testRepo), "gated")
}

// refuseTokens answers as the hub does to a token that has expired. A private repository also refuses those
// who send none.
func refuseTokens(private bool) func(http.ResponseWriter, *http.Request) bool {
	return func(w http.ResponseWriter, r *http.Request) bool {
		refused := private || r.Header.Get("Authorization") != ""
		if refused {
			w.WriteHeader(http.StatusUnauthorized)
		}
		return refused
	}
}

func (h *mockHub) saveToken(text string) (path string) {
	path = filepath.Join(h.options.Home, "token")
	require.NoError(h, writeFile(path, []byte(text)))
	return path
}

func TestExpiredTokenIsDroppedForAPublicRepository(t *testing.T) {
	h := newHub(t, named(oneFile))
	path := h.saveToken("hf_secret")
	h.guard = refuseTokens(false)
	assert.Equal(t, h.files[oneFile], h.read(testRepo))
	assert.Equal(t, []string{"Bearer hf_secret", ""}, slices.Compact(h.hubTokens))
	require.Len(t, h.notices, 1)
	assert.Contains(t, h.notices[0], path+" is invalid or has expired")
	assert.NotContains(t, h.notices[0], "hf_secret")
}

func TestTokenThatIsRefusedOnlyForDownloadsIsDroppedToo(t *testing.T) {
	for _, status := range []int{http.StatusUnauthorized, http.StatusForbidden} {
		h := newHub(t, named(oneFile))
		h.saveToken("hf_secret")
		h.guard = func(w http.ResponseWriter, r *http.Request) bool {
			refused := r.Header.Get("Authorization") != "" && strings.Contains(r.URL.Path, "/resolve/")
			if refused {
				w.WriteHeader(status)
			}
			return refused
		}
		assert.Equal(t, h.files[oneFile], h.read(testRepo))
	}
}

func TestTokenThatCannotBeSentIsLeftOut(t *testing.T) {
	h := newHub(t, named(oneFile))
	h.saveToken("h\x00f\x00_\x00")
	assert.Equal(t, h.files[oneFile], h.read(testRepo))
}

func TestExpiredTokenIsNamedForAPrivateRepository(t *testing.T) {
	h := newHub(t, named(oneFile))
	t.Setenv("HF_TOKEN", "hf_secret")
	h.guard = refuseTokens(true)
	err := h.failure(testRepo)
	require.ErrorIs(t, err, ErrNotFound)
	assert.ErrorContains(t, err, "the token in HF_TOKEN is invalid or has expired")
}

// A throttle stands before a transport and answers 429 to the first request for each path that has a marker.
type throttle struct {
	marker string
	header http.Header
	always bool
	seen   map[string]bool
}

func (th *throttle) RoundTrip(r *http.Request) (*http.Response, error) {
	if !strings.Contains(r.URL.Path, th.marker) || (th.seen[r.URL.Path] && !th.always) {
		// A connection that outlived the request would keep synctest's clock from advancing.
		return (&http.Transport{DisableKeepAlives: true}).RoundTrip(r)
	}
	th.seen[r.URL.Path] = true
	return &http.Response{StatusCode: http.StatusTooManyRequests, Header: th.header, Body: http.NoBody}, nil
}

func (h *mockHub) throttle(marker string, header ...string) *throttle {
	th := &throttle{marker: marker, header: http.Header{}, seen: map[string]bool{}}
	for pair := range slices.Chunk(header, 2) {
		th.header.Add(pair[0], pair[1])
	}
	h.options.Transport = th
	return th
}

func TestRateLimitIsWaitedOut(t *testing.T) {
	const wait = 290 * time.Second // longer than the timeouts of listings and downloads
	for _, marker := range []string{"/revision/", "/tree/", "/resolve/"} {
		for _, header := range [][]string{
			{"RateLimit", `"api";r=0;t=290`, "Retry-After", "1"},
			{"RateLimit", `"pages";r=9;t=900, "api";r=0;t=290`},
			{"RateLimit", `"api";r=40;t=7`, "Retry-After", "290"},
			{"Retry-After", "Wed, 21 Oct 2026 07:04:50 GMT", "Date", "Wed, 21 Oct 2026 07:00:00 GMT"},
		} {
			h := newHub(t, named(oneFile))
			h.throttle(marker, header...)
			var shown []Progress
			h.options.Progress = func(p Progress) {
				if p.Action == RateLimited {
					shown = append(shown, p)
				}
			}
			synctest.Test(t, func(t *testing.T) {
				start := time.Now()
				_, err := Resolve(t.Context(), testRepo, h.options)
				require.NoError(t, err, marker, header)
				assert.Equal(t, wait+firstPause, time.Since(start), marker, header)
			})
			require.Len(t, h.notices, 1)
			assert.Contains(t, h.notices[0], "trying again in 291 s")
			require.NotEmpty(t, shown)
			assert.EqualValues(t, []int64{0, 291}, []int64{shown[0].Done, shown[0].Total})
		}
	}
}

func TestWaitForARateLimitCanBeCancelled(t *testing.T) {
	for _, marker := range []string{"/revision/", "/resolve/"} {
		h := newHub(t, named(oneFile))
		h.throttle(marker, "Retry-After", "1000")
		ctx, cancel := context.WithCancel(t.Context())
		h.options.Progress = func(Progress) { cancel() }
		_, err := Resolve(ctx, testRepo, h.options)
		assert.ErrorIs(t, err, context.Canceled)
	}
}

func TestRateLimitIsNotWaitedForForever(t *testing.T) {
	h := newHub(t, named(oneFile))
	h.throttle("/revision/").always = true
	require.ErrorContains(t, h.failure(testRepo), "429 Too Many Requests")
	h.throttle("/revision/", "Retry-After", "86400")
	require.ErrorContains(t, h.failure(testRepo), "asks to wait 24h")
	h.throttle("/revision/", "Retry-After", "99999999999999999999999")
	assert.ErrorContains(t, h.failure(testRepo), "asks to wait")
}
