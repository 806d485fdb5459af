// Package chatjson is a message as OpenAI's chat API writes it, in all the spellings that clients use.
// Package chat stores messages in this form, and the server receives them in it.
package chatjson

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"
)

// Message is one entry of a conversation. Once it is decoded, ask [Message.Check] whether it can be used.
type Message struct {
	Role             string  `json:"role"`
	Content          Content `json:"content"`
	Name             string  `json:"name,omitempty"`
	ReasoningContent string  `json:"reasoning_content,omitempty"`
	ToolCalls        []Call  `json:"tool_calls,omitempty"`
	ToolCallID       string  `json:"tool_call_id,omitempty"`

	// These are only read.
	Refusal      string       `json:"refusal,omitempty"`
	Reasoning    stringOrNone `json:"reasoning,omitempty"`
	FunctionCall *struct{}    `json:"function_call,omitempty"`
	Audio        *struct{}    `json:"audio,omitempty"`
}

// Check refuses a message of which the model would miss a part. It names the field as a request has it.
func (m *Message) Check() (field string, err error) {
	switch {
	case m.FunctionCall != nil:
		return "messages.function_call", errors.New("messages.function_call is unsupported; use tool_calls")
	case m.Audio != nil:
		return "messages.audio", errors.New("messages.audio is not supported")
	case m.Content.lacksURL:
		return "messages", errors.New("an image_url part has no url")
	case slices.ContainsFunc(m.ToolCalls, func(call Call) bool { return call.Type == "custom" }):
		return "messages", errors.New(`tool calls of type "custom" are not supported`)
	}
	return "", nil
}

// Parts returns what the message says: its content, or else its refusal.
func (m *Message) Parts() []Part {
	if slices.ContainsFunc(m.Content.Parts, func(part Part) bool { return part != Part{} }) {
		return m.Content.Parts
	}
	return []Part{{Text: m.Refusal}}
}

// Thoughts returns the message's reasoning, from whichever place holds it.
func (m *Message) Thoughts() string {
	return cmp.Or(m.ReasoningContent, string(m.Reasoning), strings.Join(m.Content.thoughts, "\n"))
}

// Call is a tool call.
type Call struct {
	ID       string   `json:"id"`
	Type     string   `json:"type"`
	Function Function `json:"function"`
}

// Function is what a [Call] asks for.
type Function struct {
	Name      string    `json:"name"`
	Arguments Arguments `json:"arguments"`
}

// Arguments is the JSON text of a call's arguments, sent either directly or inside a string.
type Arguments string

// UnmarshalJSON reads either form.
func (a *Arguments) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, (*string)(a))
	}
	*a = Arguments(data)
	return nil
}

// stringOrNone is for a field in which some clients replay another server's own structures.
type stringOrNone string

func (s *stringOrNone) UnmarshalJSON(data []byte) error {
	if data[0] != '"' {
		return nil
	}
	return json.Unmarshal(data, (*string)(s))
}
