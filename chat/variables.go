package chat

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"prism/chat/internal/jinja"
	"prism/internal/jsonvalue"
)

const (
	maxMessages  = 20_000
	maxJSONDepth = 64
)

// variables returns what transformers would give the template, with special spellings masked.
func (f *format) variables(messages []Message, o Options) (map[string]jinja.Value, error) {
	if len(messages) > maxMessages {
		return nil, fmt.Errorf("there are over %d messages", maxMessages)
	}
	for i, m := range messages {
		if err := m.check(); err != nil {
			return nil, fmt.Errorf("message %d: %w", i, err)
		}
	}
	if len(messages) == 0 {
		return nil, errors.New("there are no messages")
	}

	variables := f.settings(o)
	convert := converter{
		format: f,
		json:   jsonvalue.Parser{MaxDepth: maxJSONDepth, Edit: f.maskAll.apply},
	}
	var err error
	for name, value := range o.TemplateArgs {
		variables[name], err = convert.marshalled(value)
		if err != nil {
			return nil, fmt.Errorf("template argument %.40q: %w", name, err)
		}
	}
	if len(o.Tools) > 0 {
		variables["tools"], err = convertEach(o.Tools, convert.tool)
		if err != nil {
			return nil, fmt.Errorf("tools: %w", err)
		}
	}
	variables["messages"], err = convertEach(normalize(messages, f.lateSystem), convert.message)
	return variables, err
}

// settings returns the variables that hold none of the caller's text.
func (f *format) settings(o Options) map[string]jinja.Value {
	variables := map[string]jinja.Value{"tools": nil, "documents": nil, "add_generation_prompt": true}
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

// normalize merges the leading system messages, and gives later ones the role lateSystem.
func normalize(messages []Message, lateSystem Role) []Message {
	var leading []string
	for len(messages) > 0 && messages[0].Role.instructs() {
		leading = append(leading, messages[0].Content)
		messages = messages[1:]
	}
	normal := make([]Message, 0, len(messages)+1)
	if len(leading) > 0 {
		normal = append(normal, System(strings.Join(leading, "\n\n")))
	}
	for _, m := range messages {
		if m.Role.instructs() {
			m.Role = lateSystem
		}
		normal = append(normal, m)
	}
	return normal
}

// A converter makes the template's values for one prompt. All its JSON shares one parser's limits.
type converter struct {
	format *format
	json   jsonvalue.Parser
}

func (c *converter) message(m Message) (jinja.Value, error) {
	// The application and the model may write markers such as <think>; nobody may write control tokens.
	contentMask := c.format.maskAll
	if m.Role == RoleSystem || m.Role == RoleAssistant {
		contentMask = c.format.maskControl
	}
	fields := new(jinja.Dict)
	fields.Set("role", string(m.Role))
	fields.Set("content", contentMask.apply(m.Content))
	setIfAny := func(key, text string) {
		if text != "" {
			fields.Set(key, c.format.maskAll.apply(text))
		}
	}
	setIfAny("reasoning_content", m.Reasoning)
	setIfAny("name", m.Name)
	setIfAny("tool_call_id", m.ToolCallID)
	if len(m.ToolCalls) > 0 {
		calls, err := convertEach(m.ToolCalls, c.call)
		if err != nil {
			return nil, err
		}
		fields.Set("tool_calls", calls)
	}
	return fields, nil
}

func (c *converter) call(call ToolCall) (jinja.Value, error) {
	text := strings.TrimSpace(call.Arguments)
	if text == "" || text == "null" {
		text = "{}"
	}
	arguments, err := c.json.Parse([]byte(text))
	if err != nil {
		return nil, fmt.Errorf("the arguments of the call to %.40q: %w", call.Name, err)
	}
	if arguments.Kind() != jsonvalue.Object {
		return nil, fmt.Errorf("the arguments of the call to %.40q are not a JSON object", call.Name)
	}
	function := new(jinja.Dict)
	function.Set("name", c.format.maskAll.apply(call.Name))
	function.Set("arguments", jinja.FromJSON(arguments))
	fields := new(jinja.Dict)
	fields.Set("id", c.format.maskAll.apply(call.ID))
	fields.Set("type", "function")
	fields.Set("function", function)
	return fields, nil
}

func (c *converter) tool(tool Tool) (jinja.Value, error) {
	if tool.Name == "" {
		return nil, errors.New("a tool has no name")
	}
	type described struct {
		Type     string `json:"type"`
		Function Tool   `json:"function"`
	}
	return c.marshalled(described{Type: "function", Function: tool})
}

// marshalled converts a Go value by way of its JSON.
func (c *converter) marshalled(value any) (jinja.Value, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	if !isUTF8(value) { // after Marshal, which refuses a value that contains itself
		return nil, errNotUTF8
	}
	parsed, err := c.json.Parse(data)
	if err != nil {
		return nil, err
	}
	return jinja.FromJSON(parsed), nil
}

func convertEach[T any](items []T, convert func(T) (jinja.Value, error)) ([]jinja.Value, error) {
	values := make([]jinja.Value, len(items))
	for i, item := range items {
		value, err := convert(item)
		if err != nil {
			return nil, err
		}
		values[i] = value
	}
	return values, nil
}
