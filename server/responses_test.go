package server

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/internal/chattest"
)

var skyFunction = []object{{"type": "function", "name": "sky"}, {"type": "web_search"}}

// outline returns the types of events, without repeats.
func outline(events []value) string {
	var types []string
	for _, event := range events {
		kind := strings.TrimPrefix(event.text("type"), "response.")
		if !slices.Contains(types[max(len(types)-2, 0):], kind) {
			types = append(types, kind)
		}
	}
	return strings.Join(types, " ")
}

func TestTheEventsOfAResponse(t *testing.T) {
	s := start(t, scriptedModel(t), Options{KeepAlive: time.Hour})
	events := s.events(responsesPath, object{"input": "hello", "stream": true})
	assert.Equal(t, "created in_progress "+
		"output_item.added reasoning_summary_part.added reasoning_summary_text.delta reasoning_text.delta "+
		"reasoning_summary_text.done reasoning_summary_part.done reasoning_text.done output_item.done "+
		"output_item.added content_part.added output_text.delta output_text.done content_part.done "+
		"output_item.done completed", outline(events))

	output := events[len(events)-1].list("response.output")
	for i, event := range events {
		assert.Equal(t, i, event.number("sequence_number"))
		if id := event.text("item_id") + event.text("item.id"); id != "" {
			assert.Equal(t, output[event.number("output_index")].text("id"), id)
		}
	}
	assert.Equal(t, "Greet back.", output[0].text("summary.0.text"))
	assert.Equal(t, "Greet back.", output[0].text("content.0.text"))
	assert.JSONEq(t, `[{"type": "output_text", "text": "Hi there 👋", "annotations": [], "logprobs": []}]`,
		output[1].at("content").String())

	cut := s.post(responsesPath, object{"input": "forever", "max_output_tokens": 2}, 200)
	assert.Equal(t, "incomplete", cut.text("status"))
	assert.Equal(t, "max_output_tokens", cut.text("incomplete_details.reason"))
}

func TestStoredResponsesStandForTheirItemsUnderOneKey(t *testing.T) {
	s := start(t, scriptedModel(t), Options{APIKeys: []string{"one", "two"}})
	s.key = "one"
	first := s.post(
		responsesPath,
		object{"instructions": "Not kept.", "input": "weather", "tools": skyFunction},
		200,
	)
	asked := object{"role": "user", "content": "weather"}
	result := object{
		"type":    "function_call_output",
		"call_id": first.text("output.0.call_id"),
		"output":  "sunny",
	}
	whole := s.post(responsesPath, object{"input": []any{asked, first.at("output.0").json, result}}, 200)
	require.Equal(t, "It is sunny.", whole.text("output.0.content.0.text"))

	for _, body := range []object{
		{"previous_response_id": first.text("id"), "input": []any{result}},
		{"input": []any{asked, object{"type": "item_reference", "id": first.text("output.0.id")}, result}},
	} {
		s.key = "one"
		got := s.post(responsesPath, body, 200)
		assert.Equal(t, whole.number("usage.input_tokens"), got.number("usage.input_tokens"))
		s.key = "two"
		assert.Contains(t, s.post(responsesPath, body, 400).text("error.message"), "not found")
	}

	unstored := s.post(responsesPath, object{"input": "sunny", "store": false}, 200)
	s.post(responsesPath, object{"input": "sunny", "previous_response_id": unstored.text("id")}, 400)
}

func callingModel(t *testing.T, pieces ...string) *testServer {
	t.Helper()
	steps := chattest.Pieces(slices.Concat([]string{"<tool_call>"}, pieces, []string{"</tool_call>"})...)
	return start(t, chattest.Reciter{Template: chattest.Plain, Steps: steps}.Load(t), Options{})
}

func TestCustomToolsAndNamespacesKeepTheirForm(t *testing.T) {
	s := callingModel(t, `{"name": "mcp__files__patch", "arguments": {"input": "a\n`, `b"}}`)
	tools := []object{{"type": "namespace", "name": "mcp__files__", "tools": []object{
		{"type": "custom", "name": "patch", "format": object{"type": "grammar", "syntax": "lark"}},
	}}}
	first := s.post(responsesPath, object{"input": "Go.", "tools": tools}, 200)
	call := first.at("output.0")
	assert.Equal(t, "custom_tool_call", call.text("type"))
	assert.Equal(t, "mcp__files__", call.text("namespace"))
	assert.Equal(t, "patch", call.text("name"))
	assert.Equal(t, "a\nb", call.text("input"))

	s.post(responsesPath, object{"tools": tools, "input": []any{
		object{"role": "user", "content": []object{{"type": "input_file"}}}, // It has had its answer.
		object{"type": "computer_call_output", "output": object{"type": "screenshot"}},
		call.json,
		object{"type": "custom_tool_call_output", "call_id": call.text("call_id"), "output": "done"},
	}}, 200)
}

func TestACallThatIsCutOffIsNeverDone(t *testing.T) {
	s := callingModel(t, `{"name": "sky", "arguments": {"city": "Os`, `lo"}}`)
	events := s.events(
		responsesPath,
		object{"input": "Go.", "tools": skyFunction, "max_output_tokens": 2, "stream": true},
	)
	for _, event := range events {
		isDone := event.text("type") == "response.output_item.done"
		assert.False(t, isDone && event.text("item.type") == "function_call", event.String())
	}
	last := events[len(events)-1]
	assert.Equal(t, "response.incomplete", last.text("type"))
	assert.NotContains(t, last.at("response.output").String(), "function_call")
}
