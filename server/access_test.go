package server

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// handle passes a request straight to the handler, as if from a client at the address remote.
func handle(s *Server, request *http.Request, remote string) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	request.RemoteAddr = remote
	s.ServeHTTP(response, request)
	return response
}

func TestAccess(t *testing.T) {
	const local, remote = "127.0.0.1:5000", "192.0.2.1:5000"
	m := scriptedModel(t)
	for _, c := range []struct {
		name, key, from, host, header string
		want                          int
	}{
		{"localhost", "", local, "localhost:8080", "", 200},
		{"IPv6", "", "[::1]:5000", "[::1]:8080", "", 200},
		{"own page", "", local, "localhost:8080", "Origin: http://localhost:8080", 200},
		{"another origin", "", local, "localhost:8080", "Origin: http://site.example", 403},
		{"another port", "", local, "localhost:8080", "Origin: http://localhost:3000", 403},
		{"a sandboxed page", "", local, "localhost:8080", "Origin: null", 403},
		{"a cross-site fetch", "", local, "localhost:8080", "Sec-Fetch-Site: cross-site", 403},
		{"a rebound name", "", local, "localhost.site.example:8080", "Sec-Fetch-Site: same-origin", 403},
		{"another machine", "", remote, "localhost", "", 403},
		{"the key", "secret", remote, "llm.example", "Authorization: Bearer secret", 200},
		{"a wrong key", "secret", local, "localhost", "Authorization: Bearer secre", 401},
		{"no key", "secret", local, "localhost", "", 401},
	} {
		s, err := New(m, Options{APIKey: c.key})
		require.NoError(t, err)
		request := newRequest(t.Context(), "/tokenize", object{"content": "a"})
		request.Host = c.host
		if name, value, ok := strings.Cut(c.header, ": "); ok {
			request.Header.Set(name, value)
		}
		response := handle(s, request, c.from)
		assert.Equal(t, c.want, response.Code, c.name)
		assert.Empty(t, response.Header().Get("Access-Control-Allow-Origin"), c.name)
	}
}

func TestEachOfSeveralKeysIsAccepted(t *testing.T) {
	s := start(t, scriptedModel(t), Options{APIKeys: []string{"one", "", "two"}})
	for key, want := range map[string]int{"one": 200, "two": 200, "three": 401, "": 401} {
		s.key = key
		assert.Equal(t, want, s.open("/v1/models", nil).StatusCode, key)
	}
}

func TestOnlyHealthIsOpenWithoutTheKey(t *testing.T) {
	s := start(t, scriptedModel(t), Options{APIKey: "secret"})
	assert.Equal(t, 200, s.open("/health", nil).StatusCode)
	for _, path := range []string{"/metrics", "/v1/models", "/other"} {
		assert.Equal(t, 401, s.open(path, nil).StatusCode, path)
	}
}

func TestListeningBeyondLoopbackNeedsAKey(t *testing.T) {
	for _, address := range []string{"0.0.0.0:0", ":0", "[::]:0"} {
		_, err := Listen(t.Context(), address, "")
		assert.ErrorIs(t, err, ErrKeyNeeded, address)
	}
}

func TestLogsAndMetricsCountRequestsWithoutQuotingThem(t *testing.T) {
	var log strings.Builder
	logger := slog.New(slog.NewTextHandler(&log, nil))
	s, err := New(scriptedModel(t), Options{APIKey: "SECRET-key", Logger: logger})
	require.NoError(t, err)
	send := func(path, key string, body any) io.Reader {
		request := newRequest(t.Context(), path, body)
		request.Header.Set("Authorization", "Bearer "+key)
		return handle(s, request, "127.0.0.1:1").Body
	}
	send(chatPath+"?SECRET", "SECRET-key", say("SECRET", "model", "SECRET"))
	send(chatPath, "SECRET-key", object{"messages": []object{{"role": "SECRET"}}})
	send("/SECRET", "SECRET-wrong", say("SECRET"))
	metrics, err := io.ReadAll(send("/metrics", "SECRET-key", nil))
	require.NoError(t, err)

	assert.Equal(t, 3, strings.Count(log.String(), "\n"))
	assert.NotContains(t, log.String()+string(metrics), "SECRET")
	for _, line := range []string{
		`prism_requests_total{route="/v1/chat/completions",status="200"} 1`,
		`prism_requests_total{route="/",status="401"} 1`,
		"prism_completion_tokens_total 1", "prism_requests_running 0", "prism_prefill_seconds_count 1",
	} {
		assert.Contains(t, string(metrics), line+"\n")
	}
}
