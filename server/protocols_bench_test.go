package server

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"prism/chat"
	"prism/gguf"
	"prism/internal/measure"
	"prism/internal/randommodel"
	"prism/model"
)

// BenchmarkStream reports each protocol's rate as a share of that of prism bench, taking turns with it. The
// stream is timed from the request to its last byte, with the default sampling and no speculation.
func BenchmarkStream(b *testing.B) {
	const tokens = 64
	m := benchModel(b)
	s := start(b, m, Options{SingleUser: true, Session: model.SessionOptions{NoSpeculation: true}})
	neverEnd := map[int32]float32{}
	for _, id := range m.Tokenizer().Ends() {
		neverEnd[id] = -math.MaxFloat32
	}
	q := asking(chat.User("Hi"))
	q.maxTokens = tokens
	q.sampling = object{"logit_bias": neverEnd}
	for _, p := range speakers {
		b.Run(p.name, func(b *testing.B) {
			first := s.ask(p, q) // which leaves the prompt in the cache, so that every step decodes
			require.Equal(b, tokens, first.generated)
			options := measure.SpeedOptions{Generate: tokens, Depth: first.prompt, Runs: 1, CopyToDepth: true}
			var shares []float64
			for b.Loop() {
				rates, err := measure.Speed(b.Context(), m, options)
				require.NoError(b, err)
				began := time.Now()
				_, err = io.Copy(io.Discard, s.open(p.path, p.body(q)).Body)
				require.NoError(b, err)
				shares = append(shares, tokens/time.Since(began).Seconds()/rates.Decode)
			}
			slices.Sort(shares)
			b.ReportMetric(shares[len(shares)/2], "of-bench")
		})
	}
}

// BenchmarkPrepare times an agent's request of 25,000 tokens with 30 tools, from sending it to the headers of
// its stream, with Qwen's vocabulary and Bonsai 2's template.
func BenchmarkPrepare(b *testing.B) {
	s := start(b, realWordedModel(b), Options{Parallel: 1})
	defer s.occupy()() // Nothing is computed.
	q := agentQuestion(b)
	tokens := s.post(messagesPath+"/count_tokens", wordMessages(q), 200).number("input_tokens")
	require.GreaterOrEqual(b, tokens, 25_000)
	for _, p := range speakers {
		for _, strict := range []bool{false, true} {
			if strict && p.path == ollamaPath {
				continue // It has no such field.
			}
			body := value{p.body(q)}.String()
			body = strings.ReplaceAll(body, `"name":"tool_`, fmt.Sprintf(`"strict":%t,"name":"tool_`, strict))
			b.Run(fmt.Sprint(p.name, "/strict=", strict), func(b *testing.B) {
				for b.Loop() {
					ctx, hangUp := context.WithCancel(b.Context())
					require.Equal(b, http.StatusOK, s.do(newRequest(ctx, s.url+p.path, body)).StatusCode)
					hangUp()
				}
				b.ReportMetric(float64(tokens), "tokens")
			})
		}
	}
}

// realWordedModel has random weights, and a real vocabulary and template.
func realWordedModel(b *testing.B) *model.Model {
	b.Helper()
	corpus := os.Getenv("PRISM_TEST_CORPUS")
	if corpus == "" {
		b.Skip("PRISM_TEST_CORPUS is not set")
	}
	vocabulary, err := gguf.Open(filepath.Join(corpus, "tokenizer", "qwen3-vocab.gguf"))
	require.NoError(b, err)
	defer func() { _ = vocabulary.Close() }()
	template, err := os.ReadFile(filepath.Join(corpus, "templates", "bonsai2-27b.jinja"))
	require.NoError(b, err)

	shape := randommodel.Tiny("qwen35")
	shape.Vocabulary = len(vocabulary.Metadata["tokenizer.ggml.tokens"].([]string))
	shape.Context = 32768
	file, err := randommodel.Open(shape, gguf.Q8_0)
	require.NoError(b, err)
	for key, value := range vocabulary.Metadata {
		if strings.HasPrefix(key, "tokenizer.") {
			file.Metadata[key] = value
		}
	}
	file.Metadata["tokenizer.chat_template"] = string(template)
	m, err := model.Load(b.Context(), file, model.Options{})
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, m.Close()) })
	return m
}

// agentQuestion is ten turns into a loop, with this project's manual for its text.
func agentQuestion(b *testing.B) question {
	b.Helper()
	pages, err := filepath.Glob("../docs/*.md")
	require.NoError(b, err)
	var words []string
	for _, page := range pages {
		text, err := os.ReadFile(page)
		require.NoError(b, err)
		words = append(words, strings.SplitAfter(string(text), " ")...)
	}
	take := func(count int) string {
		text := strings.Join(words[:count], "")
		words = words[count:]
		return text
	}

	q := asking(chat.System(take(3000)), chat.User(take(100)))
	for i := range 30 {
		schema, err := json.Marshal(
			object{"type": "object", "required": []string{"path"}, "properties": object{
				"path":  object{"type": "string", "description": take(20), "maxLength": 4096},
				"since": object{"type": "string", "description": take(20), "format": "date"},
				"mode":  object{"enum": []string{"read", "write"}, "description": take(20)},
				"lines": object{"type": "array", "items": object{"type": "integer", "minimum": 1}},
			}},
		)
		require.NoError(b, err)
		q.tools = append(
			q.tools,
			chat.Tool{Name: fmt.Sprint("tool_", i), Description: take(100), Parameters: schema},
		)
	}
	for i := range 10 {
		call := chat.ToolCall{ID: fmt.Sprint(i), Name: "tool_1", Arguments: `{"path": "a.txt"}`}
		reply := chat.Message{Role: chat.RoleAssistant, Reasoning: take(50), ToolCalls: []chat.ToolCall{call}}
		q.messages = append(q.messages, reply, call.Result(take(500)))
	}
	return q
}
