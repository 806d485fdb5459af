package server

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestThePageLoadsWithoutAKeyButRendersOnlyWithOne(t *testing.T) {
	s := start(t, scriptedModel(t), Options{APIKey: "key"})
	call := func(method, path, key string) (http.Header, string) {
		body := io.Reader(nil)
		if method == http.MethodPost {
			body = strings.NewReader(`{"texts": ["*a*", "<b>"]}`)
		}
		request, err := http.NewRequestWithContext(t.Context(), method, s.url+path, body)
		require.NoError(t, err)
		request.Header.Set("Authorization", "Bearer "+key)
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		return response.Header, string(text)
	}
	for path, contentType := range map[string]string{"/": "text/html", "/page/main.js": "text/javascript"} {
		header, _ := call(http.MethodGet, path, "")
		assert.Contains(t, header.Get("Content-Type"), contentType)
		assert.Contains(t, header.Get("Content-Security-Policy"), "default-src 'none'")
	}
	for _, path := range []string{"/page/nonesuch.js", "/page/..%2Fwebui.go"} {
		_, text := call(http.MethodGet, path, "")
		assert.Contains(t, text, "unknown_url")
	}
	_, text := call(http.MethodPost, "/markdown", "")
	assert.Contains(t, text, "invalid_api_key")
	_, text = call(http.MethodPost, "/markdown", "key")
	assert.JSONEq(t, `{"html": ["<p><em>a</em></p>\n", "<p>&lt;b&gt;</p>\n"]}`, text)
}
