package openai

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"prism/chat"
	"prism/server/internal/wire"
)

type message struct {
	Role             chat.Role    `json:"role"`
	Content          content      `json:"content"`
	Refusal          string       `json:"refusal"`
	Name             string       `json:"name"`
	ReasoningContent string       `json:"reasoning_content"`
	Reasoning        stringOrNone `json:"reasoning"`
	ToolCallID       string       `json:"tool_call_id"`
	ToolCalls        []toolCall   `json:"tool_calls"`

	FunctionCall *struct{} `json:"function_call"`
	Audio        *struct{} `json:"audio"`
}

type toolCall struct {
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string         `json:"name"`
		Arguments wire.Arguments `json:"arguments"`
	} `json:"function"`
}

// check refuses a message of which the model would miss a part.
func (m *message) check() error {
	if m.FunctionCall != nil {
		return unsupportedField("messages.function_call", "null; send tool_calls")
	}
	if m.Audio != nil {
		return unsupportedField("messages.audio", "null")
	}
	for _, call := range m.ToolCalls {
		if call.Type == "custom" {
			return wire.BadRequest("messages", "tool calls of type %q are not supported", call.Type)
		}
	}
	return nil
}

func (m *message) addTo(history *wire.History) {
	translated := chat.Message{
		Role:       m.Role,
		Name:       m.Name,
		Reasoning:  cmp.Or(m.ReasoningContent, string(m.Reasoning), strings.Join(m.Content.thoughts, "\n")),
		ToolCallID: m.ToolCallID,
	}
	for _, call := range m.ToolCalls {
		translated.ToolCalls = append(translated.ToolCalls, chat.ToolCall{
			ID:        call.ID,
			Name:      call.Function.Name,
			Arguments: string(call.Function.Arguments),
		})
	}
	parts := m.Content.parts
	if !slices.ContainsFunc(parts, func(part wire.Part) bool { return part != wire.Part{} }) {
		parts = []wire.Part{{Text: m.Refusal}}
	}
	history.Add(translated, parts...)
}

// stringOrNone is for a field in which some clients replay another server's own structures.
type stringOrNone string

func (s *stringOrNone) UnmarshalJSON(data []byte) error {
	if data[0] != '"' {
		return nil
	}
	return json.Unmarshal(data, (*string)(s))
}
