package server

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/chat"
	"prism/internal/chattest"
	"prism/model"
)

// replyOpening is the most tokens that follow a prompt's last message. A hybrid model may read them again.
const replyOpening = len("assistant\n") + 3

var sky = chat.Tool{
	Name:        "sky",
	Description: "The weather in a city",
	Parameters:  json.RawMessage(`{"type": "object", "properties": {"city": {"type": "string"}}}`),
}

func TestEachProtocolStreamsReasoningTextAndCalls(t *testing.T) {
	s := start(t, scriptedModel(t), Options{})
	inEachProtocol(t, func(t *testing.T, p speaker) {
		greeting := s.ask(p, asking(chat.User("hello")))
		assert.Equal(t, "Greet back.", greeting.Reasoning)
		assert.Equal(t, "Hi there 👋", greeting.Content)
		assert.Equal(t, 10, greeting.generated)

		q := question{messages: []chat.Message{chat.User("weather")}, tools: []chat.Tool{sky}}
		called := s.ask(p, q)
		require.Len(t, called.ToolCalls, 1)
		assert.Equal(t, "sky", called.ToolCalls[0].Name)
		assert.JSONEq(t, `{"city": "Oslo"}`, called.ToolCalls[0].Arguments)
		q.messages = append(q.messages, called.Message, called.ToolCalls[0].Result("sunny"))
		assert.Equal(t, "It is sunny.", s.ask(p, q).Content)
	})
}

// On random weights, the slightest difference between prompts or settings changes the reply.
func TestAllProtocolsMakeTheSameRequest(t *testing.T) {
	s := start(t, chattest.Random(t, "qwen35", chattest.Thinking), Options{})
	first := chat.ToolCall{ID: "call_1", Name: "sky", Arguments: `{"city": "Oslo"}`}
	second := chat.ToolCall{ID: "call_2", Name: "sky", Arguments: `{"city": "Rome"}`}
	q := question{
		messages: []chat.Message{
			chat.System("Be brief."), chat.User("Where is it warm?"),
			{
				Role:      chat.RoleAssistant,
				Reasoning: "Look.",
				Content:   "Wait.",
				ToolCalls: []chat.ToolCall{first, second},
			},
			first.Result("cold"), second.Result("warm"), chat.System("Hurry."), chat.User("So?"),
		},
		tools:     []chat.Tool{sky},
		maxTokens: 12,
		sampling:  object{"seed": 3, "temperature": 0.9, "top_k": 30},
	}
	want := s.ask(speakers[0], q)
	require.NotEmpty(t, want.Reasoning+want.Content)
	inEachProtocol(t, func(t *testing.T, p speaker) {
		got := s.ask(p, q)
		assert.Equal(t, want.Message, got.Message)
		assert.Equal(t, want.prompt, got.prompt)
		assert.GreaterOrEqual(t, got.cached, got.prompt-replyOpening)
	})
	count := s.post(messagesPath+"/count_tokens?beta=true", wordMessages(q), 200)
	assert.Equal(t, want.prompt, count.number("input_tokens"))
}

// agentModel is hybrid. Whatever it is asked, it thinks, says a word and calls a tool.
func agentModel(t *testing.T, template string) *model.Model {
	t.Helper()
	steps := chattest.Pieces(
		"I will look.\n", "</think>", "\n\nLooking.\n\n", "<tool_call>",
		"\n<function=sky>\n<parameter=city>\nOs", "lo\n</parameter>\n</function>\n", "</tool_call>",
	)
	return chattest.Reciter{Template: template, Steps: steps}.Load(t)
}

func TestAnAgentLoopComputesOnlyWhatIsNew(t *testing.T) {
	templates := map[string]string{"plain": chattest.Thinking}
	if corpus := os.Getenv("PRISM_TEST_CORPUS"); corpus != "" {
		for _, name := range []string{"Qwen3.5-4B.jinja", "bonsai2-27b.jinja"} {
			templates[name] = readFile(t, corpus, "templates", name)
		}
	}
	for name, template := range templates {
		t.Run(name, func(t *testing.T) {
			m := agentModel(t, template)
			inEachProtocol(t, func(t *testing.T, p speaker) {
				s := start(t, m, Options{Session: model.SessionOptions{Scope: model.Scope{Name: p.name}}})
				checkAgentLoop(t, s, p)
			})
		})
	}
}

func checkAgentLoop(t *testing.T, s *testServer, p speaker) {
	t.Helper()
	q := question{
		messages: []chat.Message{chat.System("You are an agent."), chat.User("Watch the sky.")},
		tools:    []chat.Tool{sky},
	}
	last := heard{}
	for turn := range 10 {
		got := s.ask(p, q)
		require.Len(t, got.ToolCalls, 1)
		assert.GreaterOrEqual(t, got.cached, last.prompt-replyOpening, "turn %d", turn)
		q.messages = append(q.messages, got.Message, got.ToolCalls[0].Result(fmt.Sprint("cloud ", turn)))
		if turn%2 == 1 { // as Claude Code and Codex add
			q.messages = append(q.messages, chat.System(fmt.Sprint(10-turn, " turns are left.")))
		}
		last = got
	}
}

func TestEachProtocolKeepsKeysAndSaltsApart(t *testing.T) {
	m := chattest.Random(t, "qwen35", chattest.Plain)
	s := start(t, m, Options{APIKeys: []string{"one", "two"}})
	inEachProtocol(t, func(t *testing.T, p speaker) {
		cached := func(key string, fields object) int {
			s.key = key
			secret := chat.User(p.name + strings.Repeat(" secret", 20))
			return s.ask(p, question{messages: []chat.Message{secret}, maxTokens: 1, fields: fields}).cached
		}
		assert.Zero(t, cached("one", nil))
		assert.Positive(t, cached("one", nil))
		assert.Zero(t, cached("two", nil))
		assert.Zero(t, cached("one", object{"cache_salt": "salt"}))
		assert.Zero(t, cached("one", object{"cache_prompt": false}))
	})
}

func TestErrorsTakeTheShapeOfTheirProtocol(t *testing.T) {
	const wrongKey = `"send the server's API key as a bearer token, or as x-api-key"`
	s := start(t, scriptedModel(t), Options{APIKey: "key", Parallel: 1, Queue: -1})
	assert.JSONEq(t, `{"type": "error", "error": {"type": "authentication_error", "message": `+wrongKey+`}}`,
		s.post(messagesPath, "{}", 401).String())
	assert.JSONEq(t, `{"error": `+wrongKey+`}`, s.post("/api/tags", nil, 401).String())
	assert.Equal(t, "invalid_api_key", s.post(responsesPath, "{}", 401).text("error.code"))

	s.key = "key"
	assert.NotEmpty(t, s.post("/api/create", "{}", 404).text("error"))
	assert.Equal(t, "not_found_error", s.post(messagesPath+"/batches", "{}", 404).text("error.type"))
	defer s.occupy()()
	assert.Equal(t, "overloaded_error", s.post(messagesPath, "{}", 503).text("error.type"))
	assert.Contains(t, s.post(ollamaPath, "{}", 503).text("error"), "busy")
}

func TestEachProtocolWordsAnOverflowAsItsClientsExpect(t *testing.T) {
	s := start(t, scriptedModel(t), Options{Session: model.SessionOptions{Context: 100}})
	q := asking(chat.User(strings.Repeat("x", 100)))
	length := s.post(messagesPath+"/count_tokens", wordMessages(q), 200).number("input_tokens")
	want := map[string]string{
		"chat":      fmt.Sprintf("is 100 tokens. However, your messages resulted in %d tokens", length),
		"responses": "Your input exceeds the context window of this model",
		"messages":  fmt.Sprintf("prompt is too long: %d tokens > 99 maximum", length),
		"ollama":    fmt.Sprintf("prompt too long; exceeded max context length by %d tokens", length-99),
	}
	inEachProtocol(t, func(t *testing.T, p speaker) {
		response := s.open(p.path, p.body(q))
		got, err := p.read(response)
		require.NoError(t, err)
		assert.Contains(t, got.failure, want[p.name])
		assert.Equal(t, p.path == responsesPath, response.StatusCode == http.StatusOK)
	})
	assert.Equal(
		t,
		"context_length_exceeded",
		s.post(responsesPath, wordResponses(q), 400).text("error.code"),
	)
}

func TestEachProtocolKeepsAWaitingStreamAlive(t *testing.T) {
	s := start(t, scriptedModel(t), Options{Parallel: 1, KeepAlive: time.Millisecond})
	defer s.occupy()()
	signs := map[string]string{
		"chat":      ": keep-alive",
		"responses": "event: response.in_progress",
		"messages":  "event: ping",
		"ollama":    `"message":{"content":"","role":"assistant"}`,
	}
	inEachProtocol(t, func(t *testing.T, p speaker) {
		lines := bufio.NewScanner(s.open(p.path, p.body(asking(chat.User("sunny")))).Body)
		for seen := 0; seen < 3; seen += strings.Count(lines.Text(), signs[p.name]) {
			require.True(t, lines.Scan())
		}
	})
}

func TestEachProtocolReportsAFailureInItsStream(t *testing.T) {
	inEachProtocol(t, func(t *testing.T, p speaker) {
		m := scriptedModel(t)
		response := start(t, m, Options{}).open(p.path, p.body(asking(chat.User("forever"))))
		require.NoError(t, m.Close())
		got, err := p.read(response)
		require.NoError(t, err)
		assert.Contains(t, got.failure, "closed")
	})
}

func TestEachProtocolContinuesALastMessage(t *testing.T) {
	m := chattest.Random(t, "qwen3", chattest.ChatML)
	s := start(t, m, Options{})
	const prompt = "<|im_start|>user\nCount.<|im_end|>\n<|im_start|>assistant\nOne, "
	want := s.result(completionsPath, object{"prompt": prompt, "temperature": 0, "max_tokens": 6}, 200)
	q := asking(chat.User("Count."), chat.Message{Role: chat.RoleAssistant, Content: "One, "})
	q.maxTokens = 6
	q.sampling = object{"temperature": 0}
	q.fields = object{"continue_final_message": true}
	inEachProtocol(t, func(t *testing.T, p speaker) {
		got := s.ask(p, q)
		assert.Equal(t, want.Usage.Prompt, got.prompt)
		assert.Equal(t, want.text(), got.Content)
	})
}

func TestEachProtocolPassesImagesOn(t *testing.T) {
	s := start(t, chattest.Seeing(t, chattest.Plain), Options{})
	url := chattest.PictureURL(t, 1)
	_, data, _ := strings.Cut(url, ",")
	_, otherData, _ := strings.Cut(chattest.PictureURL(t, 2), ",")
	block := object{"type": "image", "source": object{"type": "base64", "data": data}}
	part := object{"type": "input_image", "image_url": url}
	asked := func(role string, content ...object) []object {
		return []object{{"role": "user", "content": "?"}, {"role": role, "content": content}}
	}
	for name, c := range map[string]struct {
		speaker int
		fields  object
	}{
		"a message of Responses": {1, object{"input": asked("user", part)}},
		"an output of Responses": {1, object{"input": []object{
			{"role": "user", "content": "?"}, {"type": "function_call_output", "output": []object{part}},
		}}},
		"a message of Messages": {2, object{"messages": asked("user", block)}},
		"a result of Messages": {2, object{
			"messages": asked("user", object{"type": "tool_result", "content": []object{block}}),
		}},
		"a message of Ollama": {3, object{"messages": []object{{"role": "user", "images": []string{data}}}}},
	} {
		p := speakers[c.speaker]
		c.fields["cache_salt"] = name
		body := value{p.body(question{maxTokens: 1, fields: c.fields})}.String()
		s.events(p.path, body)
		same, _ := p.read(s.open(p.path, body))
		changed, _ := p.read(s.open(p.path, strings.Replace(body, data, otherData, 1)))
		assert.Empty(t, same.failure+changed.failure, name)
		assert.Less(t, changed.cached, same.cached, "the model did not get the picture in %s", name)
	}
	assert.Contains(t, s.post("/api/show", "{}", 200).at("capabilities").String(), "vision")
}

var protocolRefusals = []struct{ path, body, want string }{
	{responsesPath, `{"input": "a", "background": true}`, "background"},
	{responsesPath, `{"input": "a", "conversation": "c"}`, "conversation"},
	{responsesPath, `{"input": "a", "prompt": {"id": "p"}}`, "prompt"},
	{responsesPath, `{"input": "a", "tool_choice": {"type": "web_search"}}`, "hosts no tools"},
	{responsesPath, `{"input": "a", "previous_response_id": "resp_1"}`, "not found"},
	{responsesPath, `{"input": "a", "text": {"format": {"type": "json_schema"}}}`, "text.format.schema"},
	{responsesPath, `{"input": [{"type": "item_reference", "id": "msg_1"}]}`, "not found"},
	{responsesPath, `{"input": [null]}`, "null"},
	{responsesPath, `{"input": [{"role": "user", "content": 1}]}`, "cannot be a JSON number"},
	{responsesPath, `{"input": [{"role": "user", "content": [{"type": "input_file"}]}]}`, "input_file"},
	{messagesPath, `{"system": "a"}`, "no messages"},
	{messagesPath, `{"mcp_servers": [{}]}`, "mcp_servers"},
	{messagesPath, `{"container": "c"}`, "container"},
	{messagesPath, `{"messages": [{"role": "tool"}]}`, "role"},
	{messagesPath, `{"messages": [{"role": "user", "content": [{"type": "document"}]}]}`, "document"},
	{messagesPath, `{"messages": [{"role": "user"}], "tools": [{"type": "web_search_20250305", "name": "s"}],
		"tool_choice": {"type": "tool", "name": "s"}}`, "none of the tools"},
	{ollamaPath, `{"format": "yaml"}`, "format"},
	{ollamaPath, `{"keep_alive": "soon"}`, "keep_alive"},
	{ollamaPath, `{"think": 1}`, "think"},
	{ollamaPath, `{"messages": [{"role": "user", "images": ["http://localhost/a.png"]}]}`, "image"},
	{"/api/generate", `{"prompt": "a", "suffix": "b"}`, "suffix"},
	{"/api/generate", `{"prompt": "a", "template": "b"}`, "template"},
	{"/api/generate", `{"prompt": "a", "context": [1]}`, "context"},
}

func TestProtocolsRefuseByName(t *testing.T) {
	s := start(t, scriptedModel(t), Options{})
	for _, c := range protocolRefusals {
		assert.Contains(t, s.post(c.path, c.body, 400).String(), c.want, c.body)
	}
}

func FuzzProtocols(f *testing.F) {
	paths := []string{responsesPath, messagesPath, ollamaPath, "/api/generate"}
	for _, c := range protocolRefusals {
		f.Add(uint8(slices.Index(paths, c.path)), c.body)
	}
	call := chat.ToolCall{ID: "1", Name: "sky", Arguments: "{}"}
	called := chat.Message{Role: chat.RoleAssistant, ToolCalls: []chat.ToolCall{call}}
	q := question{messages: []chat.Message{chat.User("a"), called, call.Result("b")}, tools: []chat.Tool{sky}}
	for i, p := range speakers[1:] {
		f.Add(uint8(i), value{p.word(q)}.String())
	}
	s := start(f, chattest.Random(f, "qwen3", chattest.Plain), Options{
		Session: model.SessionOptions{Context: 512}, Defaults: chat.Options{MaxTokens: 2},
	})
	f.Fuzz(func(t *testing.T, path uint8, body string) {
		request := newRequest(t.Context(), "http://localhost"+paths[int(path)%len(paths)], body)
		response := handle(s.Server, request, "127.0.0.1:1")
		assert.Less(t, response.Code, 500, response.Body.String())
	})
}
