package server

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"prism/internal/chattest"
	"prism/model"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	chatPath        = "/v1/chat/completions"
	completionsPath = "/v1/completions"
)

// architectures are a dense one and a hybrid one.
var architectures = []string{"qwen3", "qwen35"}

type object = map[string]any

// scriptedModel answers each of a few one-word messages in its own way.
func scriptedModel(t testing.TB) *model.Model {
	t.Helper()
	return chattest.Scripted(t,
		[]string{
			"<|hello|>", "<think>", "Greet", " back.", "</think>", "\n\n",
			"Hi", " there ", "\xf0\x9f", "\x91\x8b",
		},
		[]string{"<|hello-off|>", "Hey"},
		[]string{
			"<|weather|>", "<tool_call>", "\n" + `{"name": "sky", `, `"arguments": {"city": "Oslo"}}` + "\n",
			"</tool_call>",
		},
		[]string{"<|sunny|>", "It is", " sunny."},
		[]string{"<|forever|>", "and on ", "and on "},
	)
}

type testServer struct {
	*Server
	t   testing.TB
	url string
	key string // sent with each request
}

func start(t testing.TB, m *model.Model, o Options) *testServer {
	t.Helper()
	s, err := New(m, o)
	require.NoError(t, err)
	return listen(t, s)
}

func listen(t testing.TB, s *Server) *testServer {
	t.Helper()
	listening := httptest.NewServer(s)
	t.Cleanup(func() {
		listening.CloseClientConnections()
		listening.Close()
	})
	return &testServer{Server: s, t: t, url: listening.URL}
}

func (s *testServer) onlyModel() *servedModel { return s.catalog.Load().entries[0].stay.served }

// say returns a chat request with one message and more fields.
func say(text string, fields ...any) object {
	body := object{"messages": []object{{"role": "user", "content": text}}}
	for i := 0; i < len(fields); i += 2 {
		body[fields[i].(string)] = fields[i+1]
	}
	return body
}

// newRequest makes a GET for a nil body, and otherwise a POST of a string as it is or of a value as JSON.
func newRequest(ctx context.Context, url string, body any) *http.Request {
	method := http.MethodPost
	var data []byte
	switch body := body.(type) {
	case nil:
		method = http.MethodGet
	case string:
		data = []byte(body)
	default:
		data, _ = json.Marshal(body)
	}
	request, _ := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(data))
	return request
}

// An answer is a response whose body is closed when the test ends.
type answer struct{ *http.Response }

func (s *testServer) do(request *http.Request) answer {
	s.t.Helper()
	request.Header.Set("Authorization", "Bearer "+s.key)
	response, err := http.DefaultClient.Do(request)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = response.Body.Close() })
	return answer{response}
}

func (s *testServer) open(path string, body any) answer {
	s.t.Helper()
	return s.do(newRequest(s.t.Context(), s.url+path, body))
}

func (s *testServer) call(path string, body any) (status int, text string) {
	s.t.Helper()
	response := s.open(path, body)
	data, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	return response.StatusCode, string(data)
}

// result is what tests look at in a reply or a chunk, of either route.
type result struct {
	Choices []struct {
		Text           string
		Message, Delta struct {
			Content   string
			Reasoning string `json:"reasoning_content"`
		}
		Finish string `json:"finish_reason"`
	}
	Usage struct {
		Prompt     int `json:"prompt_tokens"`
		Completion int `json:"completion_tokens"`
		Details    struct {
			Cached int `json:"cached_tokens"`
		} `json:"prompt_tokens_details"`
	}
	Timings map[string]float64
	Error   struct{ Message, Type, Code, Param string }
}

func (r result) text() string {
	if len(r.Choices) == 0 {
		return ""
	}
	return r.Choices[0].Text + r.Choices[0].Message.Content + r.Choices[0].Delta.Content
}

func (s *testServer) result(path string, body any, wantStatus int) (r result) {
	s.t.Helper()
	status, text := s.call(path, body)
	require.Equal(s.t, wantStatus, status, text)
	require.NoError(s.t, json.Unmarshal([]byte(text), &r))
	return r
}

// streamed is what the chunks of a reply add up to.
type streamed struct {
	text string // with the message of any error
	last result
}

// readStream reads a reply, streamed or whole, as far as it arrives.
func readStream(response answer) (got streamed, err error) {
	lines := bufio.NewScanner(response.Body)
	for lines.Scan() {
		var chunk result
		if json.Unmarshal(bytes.TrimPrefix(lines.Bytes(), []byte("data: ")), &chunk) == nil {
			got.text += chunk.text() + chunk.Error.Message
			got.last = chunk
		}
	}
	return got, lines.Err()
}

func readText(response answer) (string, error) {
	got, err := readStream(response)
	return got.text, err
}

// fetch is for other goroutines than the test's.
func fetch(ctx context.Context, url string, body any) (string, error) {
	response, err := http.DefaultClient.Do(newRequest(ctx, url, body))
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	return readText(answer{response})
}
