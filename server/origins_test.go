package server

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyANamedOriginIsLetInAndStillNeedsTheKey(t *testing.T) {
	const named = "https://chat.example"
	s, err := New(
		scriptedModel(t),
		Options{APIKey: "key", AllowOrigins: []string{" HTTPS://Chat.example:443/"}},
	)
	require.NoError(t, err)
	for _, c := range []struct {
		method, origin, key string
		want                int
	}{
		{http.MethodOptions, named, "", 200},
		{http.MethodPost, named, "key", 200},
		{http.MethodPost, named, "", 401},
		{http.MethodOptions, named + ".other.example", "", 401},
		{http.MethodPost, "http://chat.example", "key", 403},
		{http.MethodPost, "null", "key", 403},
	} {
		request := newRequest(t.Context(), "http://localhost"+messagesPath, say("sunny"))
		request.Method = c.method
		request.Header.Set("Origin", c.origin)
		request.Header.Set("X-Api-Key", c.key)
		request.Header.Set("Access-Control-Request-Headers", "x-api-key")
		response := handle(s, request, "127.0.0.1:1")
		assert.Equal(t, c.want, response.Code, c)
		header := response.Header()
		assert.Equal(t, c.origin == named, header.Get("Access-Control-Allow-Origin") == c.origin, c)
		isPreflight := c.origin == named && c.method == http.MethodOptions
		assert.Equal(t, isPreflight, header.Get("Access-Control-Allow-Headers") == "x-api-key", c)
	}
}

func TestAnOriginMustNameOneSite(t *testing.T) {
	for _, origin := range []string{
		"", "*", "null", "localhost:3000", "https://*.example", "https://a.example/chat",
	} {
		_, err := NewLoading(Options{AllowOrigins: []string{origin}})
		assert.ErrorContains(t, err, "scheme and host", origin)
	}
}
