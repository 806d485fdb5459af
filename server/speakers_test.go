package server

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"prism/chat"
)

const (
	responsesPath = "/v1/responses"
	messagesPath  = "/v1/messages"
	ollamaPath    = "/api/chat"
)

// A question is a request for a streamed reply, in no protocol's words.
type question struct {
	messages  []chat.Message
	tools     []chat.Tool
	maxTokens int
	sampling  object // by llama.cpp's names
	fields    object // more members of the body
}

func asking(messages ...chat.Message) question { return question{messages: messages} }

// heard is what a client makes of a stream.
type heard struct {
	chat.Message
	prompt, cached, generated int
	failure                   string
}

// A speaker is a client of one protocol.
type speaker struct {
	name, path string
	word       func(q question) object
	hear       func(h *heard, event value)
}

var speakers = []speaker{
	{name: "chat", path: chatPath, word: wordChat, hear: hearChat},
	{name: "responses", path: responsesPath, word: wordResponses, hear: hearResponses},
	{name: "messages", path: messagesPath, word: wordMessages, hear: hearMessages},
	{name: "ollama", path: ollamaPath, word: wordOllama, hear: hearOllama},
}

func inEachProtocol(t *testing.T, test func(*testing.T, speaker)) {
	t.Helper()
	for _, p := range speakers {
		t.Run(p.name, func(t *testing.T) { test(t, p) })
	}
}

func (p speaker) body(q question) object {
	body := p.word(q)
	body["stream"] = true
	if p.path != ollamaPath {
		maps.Copy(body, q.sampling)
	}
	maps.Copy(body, q.fields)
	return body
}

// ask is for the test's goroutine, and a question that must be answered.
func (s *testServer) ask(p speaker, q question) heard {
	s.t.Helper()
	h, err := p.read(s.open(p.path, p.body(q)))
	require.NoError(s.t, err)
	require.Empty(s.t, h.failure)
	return h
}

func (p speaker) read(response answer) (heard, error) {
	h := heard{Message: chat.Message{Role: chat.RoleAssistant}}
	events, err := readEvents(response)
	for _, event := range events {
		p.hear(&h, event)
		failure := cmp.Or(
			event.text("error"),
			event.text("error.message"),
			event.text("response.error.message"),
		)
		h.failure += failure
	}
	return h, err
}

// A value is decoded JSON.
type value struct{ json any }

func (v value) at(path string) value { return value{follow(v.json, path)} }

func (v value) text(path string) string {
	text, _ := v.at(path).json.(string)
	return text
}

func (v value) number(path string) int {
	number, _ := v.at(path).json.(float64)
	return int(number)
}

func (v value) list(path string) (values []value) {
	elements, _ := v.at(path).json.([]any)
	for _, element := range elements {
		values = append(values, value{element})
	}
	return values
}

func (v value) String() string {
	data, _ := json.Marshal(v.json)
	return string(data)
}

// readEvents returns the JSON values of a response of any framing.
func readEvents(response answer) (events []value, err error) {
	lines := bufio.NewScanner(response.Body)
	lines.Buffer(nil, 1<<24)
	for lines.Scan() {
		var event value
		if json.Unmarshal([]byte(strings.TrimPrefix(lines.Text(), "data: ")), &event.json) == nil {
			events = append(events, event)
		}
	}
	return events, lines.Err()
}

// post returns a whole reply, which must have a status.
func (s *testServer) post(path string, body any, wantStatus int) (reply value) {
	s.t.Helper()
	status, text := s.call(path, body)
	require.Equal(s.t, wantStatus, status, text)
	require.NoError(s.t, json.Unmarshal([]byte(text), &reply.json), text)
	return reply
}

func (s *testServer) events(path string, body any) []value {
	s.t.Helper()
	events, err := readEvents(s.open(path, body))
	require.NoError(s.t, err)
	return events
}

func (h *heard) addArguments(piece string) {
	if piece != "" {
		h.ToolCalls[len(h.ToolCalls)-1].Arguments += piece
	}
}

func limitOf(q question) any {
	if q.maxTokens == 0 {
		return nil
	}
	return q.maxTokens
}

func functionTools(q question) (tools []object) {
	for _, tool := range q.tools {
		tools = append(tools, object{"type": "function", "function": tool})
	}
	return tools
}

func wordChat(q question) object {
	var messages []object
	for _, m := range q.messages {
		var calls []object
		for _, call := range m.ToolCalls {
			calls = append(
				calls,
				object{"id": call.ID, "function": object{"name": call.Name, "arguments": call.Arguments}},
			)
		}
		messages = append(messages, object{
			"role": m.Role, "content": m.Content, "reasoning_content": m.Reasoning,
			"tool_calls": calls, "tool_call_id": m.ToolCallID,
		})
	}
	return object{
		"messages": messages, "tools": functionTools(q), "max_tokens": limitOf(q),
		"stream_options": object{"include_usage": true},
	}
}

func hearChat(h *heard, event value) {
	delta := event.at("choices.0.delta")
	h.Content += delta.text("content")
	h.Reasoning += delta.text("reasoning_content")
	for _, call := range delta.list("tool_calls") {
		if id := call.text("id"); id != "" {
			h.ToolCalls = append(h.ToolCalls, chat.ToolCall{ID: id, Name: call.text("function.name")})
		}
		h.addArguments(call.text("function.arguments"))
	}
	h.prompt += event.number("usage.prompt_tokens")
	h.cached += event.number("usage.prompt_tokens_details.cached_tokens")
	h.generated += event.number("usage.completion_tokens")
}

func wordResponses(q question) object {
	var items, tools []object
	for _, m := range q.messages {
		if m.Reasoning != "" {
			items = append(
				items,
				object{
					"type":    "reasoning",
					"summary": []object{{"type": "summary_text", "text": m.Reasoning}},
				},
			)
		}
		if m.Role == chat.RoleTool {
			items = append(
				items,
				object{"type": "function_call_output", "call_id": m.ToolCallID, "output": m.Content},
			)
		} else if m.Content != "" {
			items = append(items, object{"role": m.Role, "content": m.Content})
		}
		for _, call := range m.ToolCalls {
			items = append(
				items,
				object{
					"type":      "function_call",
					"call_id":   call.ID,
					"name":      call.Name,
					"arguments": call.Arguments,
				},
			)
		}
	}
	for _, tool := range q.tools {
		tools = append(tools, object{
			"type": "function", "name": tool.Name,
			"description": tool.Description, "parameters": tool.Parameters,
		})
	}
	return object{"input": items, "tools": tools, "max_output_tokens": limitOf(q), "store": false}
}

func hearResponses(h *heard, event value) {
	switch strings.TrimPrefix(event.text("type"), "response.") {
	case "output_text.delta":
		h.Content += event.text("delta")
	case "reasoning_text.delta":
		h.Reasoning += event.text("delta")
	case "output_item.added":
		if id := event.text("item.call_id"); id != "" {
			h.ToolCalls = append(h.ToolCalls, chat.ToolCall{ID: id, Name: event.text("item.name")})
		}
	case "function_call_arguments.delta":
		h.addArguments(event.text("delta"))
	}
	h.prompt += event.number("response.usage.input_tokens")
	h.cached += event.number("response.usage.input_tokens_details.cached_tokens")
	h.generated += event.number("response.usage.output_tokens")
}

// wordMessages begins each request with a line that no earlier one had, as Claude Code does.
func wordMessages(q question) object {
	system := []object{
		{"type": "text", "text": fmt.Sprintf("x-anthropic-billing-header: cch=%d;", len(q.messages))},
	}
	var messages, tools []object
	for i, m := range q.messages {
		var blocks []object
		if m.Reasoning != "" {
			blocks = append(blocks, object{"type": "thinking", "thinking": m.Reasoning, "signature": "any"})
		}
		if m.Role == chat.RoleTool {
			m.Role = chat.RoleUser
			blocks = append(
				blocks,
				object{"type": "tool_result", "tool_use_id": m.ToolCallID, "content": m.Content},
			)
		} else {
			blocks = append(blocks, object{"type": "text", "text": m.Content})
		}
		for _, call := range m.ToolCalls {
			input := json.RawMessage(call.Arguments)
			blocks = append(
				blocks,
				object{"type": "tool_use", "id": call.ID, "name": call.Name, "input": input},
			)
		}
		if i == 0 && m.Role == chat.RoleSystem {
			system = append(system, blocks...)
		} else {
			messages = append(messages, object{"role": m.Role, "content": blocks})
		}
	}
	for _, tool := range q.tools {
		tools = append(
			tools,
			object{"name": tool.Name, "description": tool.Description, "input_schema": tool.Parameters},
		)
	}
	return object{
		"system": system, "messages": messages, "tools": tools, "max_tokens": limitOf(q),
		"thinking": object{"type": "adaptive"},
	}
}

func hearMessages(h *heard, event value) {
	h.Content += event.text("delta.text")
	h.Reasoning += event.text("delta.thinking")
	if id := event.text("content_block.id"); id != "" {
		h.ToolCalls = append(h.ToolCalls, chat.ToolCall{ID: id, Name: event.text("content_block.name")})
	}
	h.addArguments(event.text("delta.partial_json"))
	h.cached += event.number("usage.cache_read_input_tokens")
	h.prompt += event.number("usage.cache_read_input_tokens") + event.number("usage.input_tokens")
	h.generated += event.number("usage.output_tokens")
}

// wordOllama sends no ids of calls and no names of results, as Home Assistant does.
func wordOllama(q question) object {
	var messages []object
	for _, m := range q.messages {
		var calls []object
		for _, call := range m.ToolCalls {
			calls = append(
				calls,
				object{"function": object{"name": call.Name, "arguments": json.RawMessage(call.Arguments)}},
			)
		}
		messages = append(
			messages,
			object{"role": m.Role, "content": m.Content, "thinking": m.Reasoning, "tool_calls": calls},
		)
	}
	options := object{"num_predict": limitOf(q), "num_ctx": 8192.0}
	maps.Copy(options, q.sampling)
	return object{"messages": messages, "tools": functionTools(q), "options": options}
}

func hearOllama(h *heard, event value) {
	h.Content += event.text("message.content")
	h.Reasoning += event.text("message.thinking")
	for _, call := range event.list("message.tool_calls") {
		h.ToolCalls = append(
			h.ToolCalls,
			chat.ToolCall{ID: call.text("id"), Name: call.text("function.name")},
		)
		h.addArguments(call.at("function.arguments").String())
	}
	h.prompt += event.number("prompt_eval_count")
	h.cached += event.number("prompt_eval_cached_count")
	h.generated += event.number("eval_count")
}
