package server

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/internal/chattest"
	"prism/model"
	"prism/server/internal/wire"
)

// benchModel opens $PRISM_BENCH_MODEL, or without it makes a tiny model.
func benchModel(b *testing.B) *model.Model {
	b.Helper()
	path := os.Getenv("PRISM_BENCH_MODEL")
	if path == "" {
		return chattest.Random(b, "qwen3", chattest.Plain)
	}
	m, err := model.Open(b.Context(), path, model.Options{})
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, m.Close()) })
	return m
}

// BenchmarkDecode reports the tokens that all clients together receive in a second, streaming with the
// default sampling. Like prism bench it does not speculate. Each prompt is one token, so every step decodes.
func BenchmarkDecode(b *testing.B) {
	const tokens = 64
	m := benchModel(b)
	s := start(b, m, Options{Session: model.SessionOptions{NoSpeculation: true, NoReuse: true}})
	neverEnd := map[int32]float32{}
	for _, id := range m.Tokenizer().Ends() {
		neverEnd[id] = -math.MaxFloat32
	}
	for _, clients := range []int{1, 4} {
		b.Run(fmt.Sprint("clients=", clients), func(b *testing.B) {
			for b.Loop() {
				var group sync.WaitGroup
				for client := range clients {
					group.Go(func() {
						body := object{
							"prompt":     []int{65 + client},
							"max_tokens": tokens,
							"logit_bias": neverEnd,
							"seed":       client,
							"stream":     true,
						}
						reply, err := roundTrip(newRequest(b.Context(), s.url+"/v1/completions", body))
						assert.NoError(b, err)
						assert.Contains(b, reply, fmt.Sprintf(`"predicted_n":%d`, tokens))
					})
				}
				group.Wait()
			}
			b.ReportMetric(float64(b.N*clients*tokens)/b.Elapsed().Seconds(), "tokens/s")
		})
	}
}

func roundTrip(request *http.Request) (string, error) {
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	data, err := io.ReadAll(response.Body)
	return string(data), err
}

// BenchmarkRoutes times each route on a small body and on ones near the size limit, which are too long for
// the context. It leaves out generation: replies are one token, and prompts are cached.
func BenchmarkRoutes(b *testing.B) {
	s := start(b, benchModel(b), Options{Session: model.SessionOptions{Context: 4096}})
	prose := strings.Repeat("The quick brown fox, 42 times. ", 250_000)
	tool := object{
		"function": object{
			"name":       "f",
			"parameters": object{"properties": object{"a": object{"enum": []int{1, 2}}}},
		},
	}
	tools := slices.Repeat([]object{tool}, 1024)
	messages := slices.Repeat([]object{{"role": "user", "content": prose[:300]}}, 20_000)
	values := object{"a": make([]int, 4_000_000)}
	for _, c := range []struct {
		name, path string
		body       any
	}{
		{"health", "/health", nil},
		{"models", "/v1/models", nil},
		{"metrics", "/metrics", nil},
		{"tokenize", "/tokenize", object{"content": "Hello"}},
		{"tokenize-large", "/tokenize", object{"content": prose}},
		{"detokenize", "/detokenize", object{"tokens": []int{65}}},
		{"detokenize-large", "/detokenize", object{"tokens": slices.Repeat([]int{65}, 2_500_000)}},
		{"completions", "/v1/completions", object{"prompt": "Hello", "max_tokens": 1}},
		{"completions-large", "/v1/completions", object{"prompt": prose}},
		{"chat", chatPath, say("Hello", "max_tokens", 1)},
		{"chat-large", chatPath, say(prose)},
		{"chat-specials", chatPath, say(strings.Repeat("<think>", 450_000))},
		{"chat-messages", chatPath, object{"messages": messages}},
		{"chat-tools", chatPath, say("Hello", "tool_choice", "required", "tools", tools)},
		{"chat-objects", chatPath, object{"messages": slices.Repeat([]object{{}}, 2_500_000)}},
		{"chat-values", chatPath, say("Hello", "max_tokens", 1, "chat_template_kwargs", values)},
	} {
		b.Run(c.name, func(b *testing.B) {
			if c.body != nil {
				data, err := json.Marshal(c.body)
				require.NoError(b, err)
				require.LessOrEqual(b, len(data), wire.MaxTextBytes)
				c.body = string(data)
			}
			b.ReportAllocs()
			for b.Loop() {
				reply, err := roundTrip(newRequest(b.Context(), s.url+c.path, c.body))
				require.NoError(b, err)
				require.NotContains(b, reply[:min(len(reply), 300)], "server_error")
			}
		})
	}
}
