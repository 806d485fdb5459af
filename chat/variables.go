package chat

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	"prism/chat/internal/jinja"
	"prism/chat/internal/toolcall"
	"prism/internal/jsonvalue"
)

const maxMessages = 20_000

// A script is what a template is to render, checked and with special spellings masked. Whatever is added to
// its texts from here on is trusted.
type script struct {
	messages []Message // in which the arguments of every call are a JSON object
	tools    []*jsonvalue.Value
	settings map[string]jinja.Value
}

func (f *format) newScript(messages []Message, o Options) (script, error) {
	if len(messages) > maxMessages {
		return script{}, fmt.Errorf("there are over %d messages", maxMessages)
	}
	if len(messages) == 0 {
		return script{}, errors.New("there are no messages")
	}
	s := script{settings: f.settings(o)}
	masker := masker{
		format: f,
		json:   jsonvalue.Parser{MaxDepth: toolcall.MaxDepth, Edit: f.maskAll.apply},
	}
	for i, m := range messages {
		masked, err := masker.message(m)
		if err != nil {
			return script{}, fmt.Errorf("message %d: %w", i, err)
		}
		s.messages = append(s.messages, masked)
	}
	for _, tool := range o.Tools {
		masked, err := masker.tool(tool)
		if err != nil {
			return script{}, fmt.Errorf("tools: %w", err)
		}
		s.tools = append(s.tools, masked)
	}
	for name, value := range o.TemplateArgs {
		masked, err := masker.marshalled(value)
		if err != nil {
			return script{}, fmt.Errorf("template argument %.40q: %w", name, err)
		}
		s.settings[name] = jinja.FromJSON(masked)
	}
	return s, nil
}

// settings returns the variables that hold none of the caller's text.
func (f *format) settings(o Options) map[string]jinja.Value {
	variables := map[string]jinja.Value{
		"tools": nil, "documents": nil, "add_generation_prompt": true, "bos_token": "", "eos_token": "",
	}
	if f.needsToolList {
		variables["tools"] = []jinja.Value{}
	}
	if id, ok := f.tokenizer.BOS(); ok {
		variables["bos_token"] = f.tokenizer.Spelling(id)
	}
	if id, ok := f.tokenizer.EOS(); ok {
		variables["eos_token"] = f.tokenizer.Spelling(id)
	}
	if thinking := o.thinking(); thinking != ThinkingDefault {
		variables["enable_thinking"] = thinking == ThinkingOn
	}
	if effort := o.Effort.nearest(f.efforts); effort != "" {
		variables["reasoning_effort"] = string(effort)
	}
	return variables
}

// A masker masks the caller's text for one prompt. All its JSON shares one parser's limits.
type masker struct {
	format *format
	json   jsonvalue.Parser
}

func (k *masker) message(m Message) (Message, error) {
	if err := m.check(); err != nil {
		return Message{}, err
	}
	mask := k.format.maskAll.apply
	masked := Message{
		Role:       m.Role,
		Name:       mask(m.Name),
		Reasoning:  mask(m.Reasoning),
		ToolCallID: mask(m.ToolCallID),
	}
	// The application and the model may write markers such as <think>; nobody may write control tokens.
	if m.Role.instructs() || m.Role == RoleAssistant {
		masked.Content = k.format.maskControl.apply(m.Content)
	} else {
		masked.Content = mask(m.Content)
	}
	for _, call := range m.ToolCalls {
		object, ok := toolcall.Arguments(call.Arguments)
		if !ok { // Clients replay a call that was cut off for as long as the conversation lasts.
			object = "{}"
		}
		arguments, err := k.json.Parse([]byte(object))
		if err != nil {
			return Message{}, fmt.Errorf("the arguments of the call to %.40q: %w", call.Name, err)
		}
		call = ToolCall{ID: mask(call.ID), Name: mask(call.Name), Arguments: arguments.String()}
		masked.ToolCalls = append(masked.ToolCalls, call)
	}
	return masked, nil
}

func (k *masker) tool(tool Tool) (*jsonvalue.Value, error) {
	if tool.Name == "" {
		return nil, errors.New("a tool has no name")
	}
	type function struct {
		Name        string          `json:"name"`
		Description *string         `json:"description,omitempty"`
		Parameters  json.RawMessage `json:"parameters,omitempty"`
	}
	described := struct {
		Type     string   `json:"type"`
		Function function `json:"function"`
	}{Type: "function", Function: function{Name: tool.Name, Parameters: tool.Parameters}}
	if tool.Description != "" || tool.EmptyDescription {
		described.Function.Description = &tool.Description
	}
	return k.marshalled(described)
}

// marshalled converts a Go value by way of its JSON.
func (k *masker) marshalled(value any) (*jsonvalue.Value, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	if !isUTF8(value) { // after Marshal, which refuses a value that contains itself
		return nil, errNotUTF8
	}
	return k.json.Parse(data)
}

// variables returns what transformers would give the template.
func (s script) variables() map[string]jinja.Value {
	variables := maps.Clone(s.settings)
	variables["messages"] = convertEach(s.messages, messageValue)
	if len(s.tools) > 0 {
		variables["tools"] = convertEach(s.tools, jinja.FromJSON)
	}
	return variables
}

func messageValue(m Message) jinja.Value {
	fields := new(jinja.Dict)
	fields.Set("role", string(m.Role))
	fields.Set("content", m.Content)
	setIfAny := func(key, text string) {
		if text != "" {
			fields.Set(key, text)
		}
	}
	setIfAny("reasoning_content", m.Reasoning)
	setIfAny("name", m.Name)
	setIfAny("tool_call_id", m.ToolCallID)
	if len(m.ToolCalls) > 0 {
		fields.Set("tool_calls", convertEach(m.ToolCalls, callValue))
	}
	return fields
}

func callValue(call ToolCall) jinja.Value {
	arguments, _ := jsonvalue.Parse([]byte(call.Arguments)) // The masker has written them.
	function := new(jinja.Dict)
	function.Set("name", call.Name)
	function.Set("arguments", jinja.FromJSON(arguments))
	fields := new(jinja.Dict)
	fields.Set("id", call.ID)
	fields.Set("type", "function")
	fields.Set("function", function)
	return fields
}

func convertEach[From, To any](items []From, convert func(From) To) []To {
	values := make([]To, len(items))
	for i, item := range items {
		values[i] = convert(item)
	}
	return values
}
