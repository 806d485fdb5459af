package server

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// varying matches the parts of a reply that differ from run to run.
var varying = regexp.MustCompile(`[A-Z2-7]{26}|"created":\d+,|,"timings":\{[^}]*\}`)

func (s *testServer) steady(body object) string {
	s.t.Helper()
	status, text := s.call(chatPath, body)
	require.Equal(s.t, 200, status, text)
	return varying.ReplaceAllString(text, "")
}

var skyTool = []object{{"type": "function", "function": object{"name": "sky"}}}

func TestAWholeReply(t *testing.T) {
	s := start(t, scriptedModel(t), Options{})
	assert.JSONEq(t, `{"id": "chatcmpl-", "object": "chat.completion", "model": "prism",
		"choices": [{"index": 0, "finish_reason": "tool_calls", "logprobs": null,
			"message": {"role": "assistant", "content": null, "tool_calls": [{"id": "call_",
				"type": "function", "function": {"name": "sky", "arguments": "{\"city\": \"Oslo\"}"}}]}}],
		"usage": {"prompt_tokens": 84, "completion_tokens": 5, "total_tokens": 89,
			"prompt_tokens_details": {"cached_tokens": 0},
			"completion_tokens_details": {"reasoning_tokens": 0,
				"accepted_prediction_tokens": 0, "rejected_prediction_tokens": 0}}}`,
		s.steady(say("weather", "tools", skyTool)))
}

func TestAStreamedReply(t *testing.T) {
	s := start(t, scriptedModel(t), Options{})
	chunk := func(delta, finish string) string {
		return `data: {"id":"chatcmpl-","object":"chat.completion.chunk","model":"prism",` +
			`"choices":[{"delta":{` + delta + `},"finish_reason":` + finish +
			`,"index":0,"logprobs":null}]}` + "\n\n"
	}
	want := chunk(`"content":"","reasoning_content":"Greet","role":"assistant"`, "null") +
		chunk(`"reasoning_content":" back."`, "null") +
		chunk(`"content":"Hi"`, "null") +
		chunk(`"content":" there "`, "null") +
		chunk(`"content":"👋"`, "null") +
		chunk("", `"stop"`) +
		"data: [DONE]\n\n"
	assert.Equal(t, want, s.steady(say("hello", "stream", true)))

	body := say("weather", "tools", skyTool, "stream", true, "stream_options", object{"include_usage": true})
	events := strings.Split(s.steady(body), "\n\n")
	assert.Contains(t, events[0], `{"arguments":"","name":"sky"},"id":"call_","index":0,"type":"function"`)
	assert.Contains(t, events[1], `"tool_calls":[{"function":{"arguments":"{`)
	assert.Contains(t, events[len(events)-4], `"finish_reason":"tool_calls"`)
	assert.Contains(t, events[len(events)-3], `"choices":[],"usage":{`)
}

func TestAFailureInAStreamIsItsLastEvent(t *testing.T) {
	m := scriptedModel(t)
	s := start(t, m, Options{})
	response := s.open(chatPath, say("forever", "stream", true))
	require.NoError(t, m.Close())
	text, err := readText(response)
	require.NoError(t, err)
	assert.True(t, strings.HasSuffix(text, "closed"), text)
}
