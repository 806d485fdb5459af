package server

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/chat"
	"prism/gguf"
	"prism/internal/chattest"
	"prism/model"
)

func TestOllamaDescribesTheModel(t *testing.T) {
	m := chattest.Random(t, "qwen35", chattest.Thinking)
	s := start(t, m, Options{Name: "tiny", Session: model.SessionOptions{Context: 300}})
	assert.Regexp(t, `^\d+\.\d+\.\d+$`, s.post("/api/version", nil, 200).text("version"))
	for _, path := range []string{"/api/tags", "/api/ps"} {
		listed := s.post(path, nil, 200).at("models.0")
		assert.Equal(t, "tiny:latest", listed.text("name"))
		assert.Equal(t, "tiny:latest", listed.text("model"))
		assert.Equal(t, "qwen35", listed.text("details.family"))
		assert.Len(t, listed.text("digest"), 64)
	}
	shown := s.post("/api/show", object{"name": "tiny:latest"}, 200)
	assert.JSONEq(t, `["completion", "tools", "thinking"]`, shown.at("capabilities").String())
	assert.Contains(t, shown.at("model_info").String(), `"qwen35.context_length":300`)
	assert.Equal(t, "num_ctx 300", shown.text("parameters"))
	assert.Equal(t, "success", s.post("/api/pull", object{"model": "tiny"}, 200).text("status"))
	assert.Equal(t, "load", s.post(ollamaPath, object{"keep_alive": "-1s"}, 200).text("done_reason"))
	assert.Equal(t, "unload", s.post("/api/generate", object{"keep_alive": 0}, 200).text("done_reason"))
}

func TestOllamaGeneratesWithAndWithoutATemplate(t *testing.T) {
	s := start(t, scriptedModel(t), Options{})
	generate := func(s *testServer, body string) value {
		return s.post("/api/generate", `{"stream": false, `+body+"}", 200)
	}
	assert.Equal(t, "Greet back.", generate(s, `"prompt": "hello", "format": ""`).text("thinking"))
	assert.Equal(t, "Hey", generate(s, `"prompt": "hello", "think": false`).text("response"))
	cut := generate(
		s,
		`"prompt": "<|sunny|>", "raw": true, "logprobs": true, "options": {"num_predict": 1.0}`,
	)
	assert.Equal(t, "It is", cut.text("response"))
	assert.Equal(t, "It is", cut.text("logprobs.0.token"))
	assert.Equal(t, "length", cut.text("done_reason"))

	// A line must not end at the character for the next line.
	base := chattest.Reciter{
		Steps:    chattest.Pieces("a\u0085b"),
		Metadata: gguf.Metadata{"tokenizer.chat_template": ""},
	}
	_, text := start(t, base.Load(t), Options{}).call("/api/generate", object{"prompt": "Go"})
	assert.Contains(t, text, `"response":"a\u0085b"`)
}

func TestOllamaDropsOldTurnsSoThatMostRequestsStillReuse(t *testing.T) {
	const context, turns = 1000, 60
	m := chattest.Reciter{Steps: chattest.Pieces("Yes.")}.Load(t)
	s := start(t, m, Options{Session: model.SessionOptions{Context: context}})
	system := chat.System(strings.Repeat("s", 100))
	q := asking(system)
	readAnew := 0
	for turn := range turns {
		q.messages = append(q.messages, chat.User(fmt.Sprint("question ", turn)))
		got := s.ask(speakers[3], q)
		require.LessOrEqual(t, got.prompt, context*3/4)
		if turn > 0 {
			require.Greater(t, got.cached, len(system.Content), "the system prompt was dropped")
		}
		if got.prompt-got.cached > 100 {
			readAnew++
		}
		q.messages = append(q.messages, got.Message)
	}
	assert.Less(t, readAnew, turns/5)

	q.fields = object{"truncate": false}
	assert.Contains(t, s.post(ollamaPath, speakers[3].body(q), 400).text("error"), "prompt too long")
}
