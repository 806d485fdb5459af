package server

import (
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/chat"
	"prism/internal/chattest"
	"prism/model"
)

func TestFormsThatClientsSend(t *testing.T) {
	s := start(t, scriptedModel(t), Options{})
	const last = `{"role": "user", "content": "sunny"}`
	for _, body := range []string{
		`{"messages": [{"role": "developer", "content": "a"}, {"role": "system"}, ` + last + `]}`,
		`{"messages": [` + last + `, {"role": "system", "content": "late"}, ` + last + `]}`,
		`{"messages": [{"role": "user", "content": [{"type": "text", "text": "sunny"}], "extra": 1}],
			"store": false, "n": 1}`,
		`{"messages": [{"role": "assistant", "content": null, "reasoning": {}, "tool_calls": [
			{"function": {"name": "f", "arguments": ""}},
			{"function": {"name": "f", "arguments": {"a": 1}}},
			{"function": {"name": "f", "arguments": null}}]}, ` + last + `]}`,
		`{"messages": [` + last + `], "stop": null, "tools": null, "tool_choice": null, "seed": null,
			"response_format": null, "max_tokens": -1, "stream_options": null, "logit_bias": null,
			"top_p": 0, "reasoning_effort": null, "logprobs": null}`,
		"\ufeff{\r\n\"messages\": [" + last + "]\r\n}",
	} {
		assert.Equal(t, "It is sunny.", s.result(chatPath, body, 200).text(), body)
	}
}

func TestLimitsAndStops(t *testing.T) {
	s := start(t, scriptedModel(t), Options{Session: model.SessionOptions{Context: 64}})
	for want, body := range map[[2]string]object{
		{"It is", "length"}:          say("sunny", "max_tokens", 9, "max_completion_tokens", 1),
		{"It i", "stop"}:             say("sunny", "stop", "s s"),
		{"It ", "stop"}:              say("sunny", "stop", []string{"no", "is"}),
		{"and on and on ", "length"}: say("forever", "max_tokens", 2),
		{"yes", "stop"}:              say("sunny", "grammar", `root ::= "yes"`, "reasoning_effort", "none"),
	} {
		got := s.result(chatPath, body, 200)
		assert.Equal(t, want, [2]string{got.text(), got.Choices[0].Finish})
	}
	got := s.result(chatPath, say("forever", "max_tokens", 1000), 200)
	assert.Equal(t, 64, got.Usage.Prompt+got.Usage.Completion)
	assert.Equal(t, "length", got.Choices[0].Finish)
	assert.EqualValues(t, got.Usage.Completion, got.Timings["predicted_n"])
}

func TestARequestsThinkingBeatsTheServers(t *testing.T) {
	m := scriptedModel(t)
	on, off := object{"enable_thinking": true}, object{"enable_thinking": false}
	for _, defaults := range []chat.Options{
		{}, {Thinking: chat.ThinkingOff}, {Effort: chat.EffortNone}, {Thinking: chat.ThinkingOn},
	} {
		s := start(t, m, Options{Defaults: defaults})
		reasoning := func(fields ...any) string {
			return s.result(chatPath, say("hello", fields...), 200).Choices[0].Message.Reasoning
		}
		for _, effort := range []string{"minimal", "low", "medium", "high", "xhigh"} {
			assert.Equal(t, "Greet back.", reasoning("reasoning_effort", effort))
		}
		assert.Equal(t, "Greet back.", reasoning("chat_template_kwargs", on))
		assert.Equal(t, "Greet", reasoning("chat_template_kwargs", on, "reasoning_budget", 1))
		assert.Empty(t, reasoning("reasoning_effort", "none"))
		assert.Empty(t, reasoning("chat_template_kwargs", off))
		assert.Equal(t, defaults.Thinking == chat.ThinkingOff || defaults.Effort != "", reasoning() == "")
	}
}

func TestSamplingFields(t *testing.T) {
	s := start(t, chattest.Random(t, "qwen3", chattest.Plain), Options{Defaults: chat.Options{MaxTokens: 12}})
	text := func(fields ...any) string { return s.result(chatPath, say("hi", fields...), 200).text() }
	assert.Equal(t, text("seed", 1), text("seed", 1))
	assert.NotEqual(t, text("seed", 1), text("seed", 2))
	for name, value := range (object{"top_k": 1, "top_p": 0, "min_p": 1}) {
		assert.Equal(t, text("temperature", 0), text(name, value), name)
	}
	assert.Equal(t, strings.Repeat("A", 12), text("logit_bias", object{"65": 100}))
}

func TestPromptForms(t *testing.T) {
	m := scriptedModel(t)
	s := start(t, m, Options{})
	ids := m.Tokenizer().EncodeSpecial("<|sunny|>")
	for _, prompt := range []any{"<|sunny|>", []string{"<|sunny|>"}, ids, [][]int32{ids}} {
		text, err := readText(s.open("/v1/completions", object{"prompt": prompt, "stream": true}))
		require.NoError(t, err)
		assert.Equal(t, "It is sunny.", text)
	}
}

func TestTokenizeAndBack(t *testing.T) {
	s := start(t, scriptedModel(t), Options{})
	for _, c := range [][3]string{
		{"/tokenize", `{"content": "A<|im_end|>"}`, `{"tokens": [65, 266]}`},
		{"/tokenize", `{"content": ""}`, `{"tokens": []}`},
		{"/detokenize", `{"tokens": [65, 266]}`, `{"content": "A<|im_end|>", "prompt": "A<|im_end|>"}`},
	} {
		_, got := s.call(c[0], c[1])
		assert.JSONEq(t, c[2], got)
	}
}

var refusals = []struct {
	path   string
	body   any
	status int
	want   string
}{
	{chatPath, `{"messages": [`, 400, "not JSON"},
	{chatPath, `[]`, 400, "cannot be a JSON array"},
	{chatPath, `{}`, 400, "no messages"},
	{chatPath, `{"messages": [{"role": "robot"}]}`, 400, "robot"},
	{chatPath, `{"messages": [{"role": "user", "content": 1}]}`, 400, "messages.content"},
	{chatPath, `{"messages": [{"role": "user", "content": [{"type": "input_audio"}]}]}`, 400, "input_audio"},
	{chatPath, say("a", "temperature", "hot"), 400, "temperature"},
	{chatPath, say("a", "temperature", -1, "stream", true), 400, "emperature"},
	{chatPath, say("a", "max_tokens", 0), 400, "max_tokens"},
	{chatPath, say("a", "n", 0), 400, "n must be from 1 to"},
	{chatPath, say("a", "top_logprobs", 21), 400, "20"},
	{chatPath, say("a", "reasoning_effort", "huge"), 400, "huge"},
	{chatPath, say("a", "tool_choice", "required"), 400, "none of the tools"},
	{chatPath, say("a", "tool_choice", "maybe"), 400, "tool_choice"},
	{chatPath, say("a", "logit_bias", object{"9999": 1}), 400, "9999"},
	{chatPath, say("a", "stop_token_ids", []int{9999}), 400, "9999"},
	{chatPath, say("a", "stop_token_ids", []int{','}, "json_schema", object{}), 400, "cut short"},
	{chatPath, say("a", "ignore_eos", true, "json_schema", object{}), 400, "cannot ignore its end"},
	{chatPath, say("a", "grammar", "root ::= missing"), 400, "missing"},
	{chatPath, say("a", "stream", true, "response_format", object{
		"type": "json_schema", "json_schema": object{"schema": object{"type": "array", "uniqueItems": true}},
	}), 400, "uniqueItems"},
	{"/v1/completions", `{"prompt": ["a", 1]}`, 400, "must be a string"},
	{"/v1/completions", `{"prompt": [-1]}`, 400, "outside the vocabulary"},
	{"/v1/completions", `{}`, 400, "empty"},
	{"/tokenize", `{"text": "a"}`, 400, "content is required"},
	{"/detokenize", `{"tokens": [9999]}`, 400, "9999"},
	{chatPath, nil, 405, "POST"},
	{"/chat/completions", say("a"), 404, "/v1"},
}

func TestRefusalsHaveOpenAIsShapeAndNameTheCause(t *testing.T) {
	s := start(t, scriptedModel(t), Options{})
	for _, c := range refusals {
		got := s.result(c.path, c.body, c.status).Error
		assert.Contains(t, got.Message, c.want)
		assert.Equal(t, "invalid_request_error", got.Type)
	}
}

func FuzzRequest(f *testing.F) {
	o := Options{Session: model.SessionOptions{Context: 256}, Defaults: chat.Options{MaxTokens: 4}}
	s, err := New(scriptedModel(f), o)
	require.NoError(f, err)
	for _, c := range refusals {
		if body, ok := c.body.(string); ok {
			f.Add(body)
		}
	}
	f.Add(`{"prompt": "a", "messages": [{"role": "user", "content": "a"}], "stop": ["b"], "stream": true,
		"tools": [{"function": {"name": "f", "parameters": {"properties": {"a": {"enum": [1]}}}}}],
		"tool_choice": "required", "chat_template_kwargs": {"a": [1]}, "logit_bias": [[65, false]],
		"guided_json": {"name": "n", "schema": {}}, "samplers": null}`)
	f.Fuzz(func(t *testing.T, body string) {
		for _, path := range []string{chatPath, "/v1/completions", "/tokenize", "/detokenize"} {
			response := httptest.NewRecorder()
			request := newRequest(t.Context(), "http://localhost"+path, body)
			request.RemoteAddr = "127.0.0.1:1"
			s.ServeHTTP(response, request)
			require.Contains(t, []int{200, 400}, response.Code, response.Body.String())
		}
	})
}

func TestATypeErrorNamesTheFieldAsSent(t *testing.T) {
	s := start(t, scriptedModel(t), Options{})
	for _, path := range []string{chatPath, "/v1/completions"} {
		got := s.result(path, `{"max_tokens": "many"}`, 400).Error
		assert.Equal(t, "max_tokens", got.Param)
		assert.Equal(t, "max_tokens cannot be a JSON string", got.Message)
	}
}
