package chat

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/ardanlabs/jinja"

	"prism/chat/internal/template"
)

const maxMessages = 20_000

// variables returns what transformers would give the template, with special spellings masked.
func (f *format) variables(messages []Message, o Options) (map[string]jinja.Value, error) {
	variables := map[string]jinja.Value{"tools": jinja.None(), "documents": jinja.None()}
	if id, ok := f.tokenizer.BOS(); ok {
		variables["bos_token"] = jinja.NewString(f.tokenizer.Spelling(id))
	}
	if id, ok := f.tokenizer.EOS(); ok {
		variables["eos_token"] = jinja.NewString(f.tokenizer.Spelling(id))
	}
	if thinking := o.thinking(); thinking != ThinkingDefault {
		variables["enable_thinking"] = jinja.NewBool(thinking == ThinkingOn)
	}
	if effort := o.Effort.nearest(f.efforts); effort != "" {
		variables["reasoning_effort"] = jinja.NewString(string(effort))
	}
	variables["add_generation_prompt"] = jinja.NewBool(true)

	messages, err := normalize(messages, f.lateSystem)
	if err != nil {
		return nil, err
	}
	if !isUTF8(messages) || !isUTF8(o.Tools) {
		return nil, errors.New("a message or a tool is not UTF-8")
	}
	v := values{format: f, json: template.Decoder{Edit: f.maskAll.apply}}
	for name, value := range o.TemplateArgs {
		if variables[name], err = v.marshalled(value); err != nil {
			return nil, fmt.Errorf("template argument %.40q: %w", name, err)
		}
	}
	if len(o.Tools) > 0 {
		if variables["tools"], err = listValue(o.Tools, v.tool); err != nil {
			return nil, fmt.Errorf("tools: %w", err)
		}
	}
	variables["messages"], err = listValue(messages, v.message)
	return variables, err
}

// normalize merges the leading system messages, and recasts later ones for templates that refuse or omit them.
func normalize(messages []Message, lateSystem Role) ([]Message, error) {
	if len(messages) > maxMessages {
		return nil, fmt.Errorf("there are over %d messages", maxMessages)
	}
	var leading []string
	var rest []Message
	for i, m := range messages {
		switch m.Role {
		case RoleSystem, RoleDeveloper:
			if len(rest) == 0 {
				leading = append(leading, m.Content)
				continue
			}
			m.Role = lateSystem
		case RoleUser, RoleAssistant, RoleTool:
		default:
			return nil, fmt.Errorf("message %d has the unknown role %.40q", i, m.Role)
		}
		rest = append(rest, m)
	}
	if len(leading) > 0 {
		rest = append([]Message{System(strings.Join(leading, "\n\n"))}, rest...)
	}
	if len(rest) == 0 {
		return nil, errors.New("there are no messages")
	}
	return rest, nil
}

// values makes the template's values for one prompt.
type values struct {
	*format
	json template.Decoder
}

// message returns a message as templates expect it, with its special spellings masked.
func (v *values) message(m Message) (jinja.Value, error) {
	// The application and the model may write markers such as <think>; nobody may write control tokens.
	mask := v.maskAll.apply
	if m.Role == RoleSystem || m.Role == RoleAssistant {
		mask = v.maskControl.apply
	}
	value := jinja.NewDict()
	fields := value.AsDict()
	fields.Set("role", jinja.NewString(string(m.Role)))
	fields.Set("content", jinja.NewString(mask(m.Content)))
	for _, field := range [][2]string{{"reasoning_content", m.Reasoning}, {"name", m.Name}, {"tool_call_id", m.ToolCallID}} {
		if field[1] != "" {
			fields.Set(field[0], jinja.NewString(v.maskAll.apply(field[1])))
		}
	}
	if len(m.ToolCalls) == 0 {
		return value, nil
	}
	calls, err := listValue(m.ToolCalls, v.call)
	fields.Set("tool_calls", calls)
	return value, err
}

func (v *values) call(c ToolCall) (jinja.Value, error) {
	arguments := strings.TrimSpace(c.Arguments)
	if arguments == "" || arguments == "null" {
		arguments = "{}"
	}
	if !isObject(arguments) {
		return jinja.None(), fmt.Errorf("the arguments of the call to %.40q are not a JSON object", c.Name)
	}
	return v.json.Decode(fmt.Appendf(nil, `{"id":%s,"type":"function","function":{"name":%s,"arguments":%s}}`,
		quote(c.ID), quote(c.Name), arguments))
}

func (v *values) tool(t Tool) (jinja.Value, error) {
	if t.Name == "" {
		return jinja.None(), errors.New("a tool has no name")
	}
	return v.marshalled(struct {
		Type     string `json:"type"`
		Function Tool   `json:"function"`
	}{"function", t})
}

func (v *values) marshalled(value any) (jinja.Value, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return jinja.None(), err
	}
	if !isUTF8(value) {
		return jinja.None(), errors.New("its text is not UTF-8")
	}
	return v.json.Decode(data)
}

func listValue[T any](items []T, convert func(T) (jinja.Value, error)) (jinja.Value, error) {
	list := make([]jinja.Value, len(items))
	for i, item := range items {
		var err error
		if list[i], err = convert(item); err != nil {
			return jinja.None(), err
		}
	}
	return jinja.NewList(list), nil
}

func isObject(text string) bool { return strings.HasPrefix(text, "{") && json.Valid([]byte(text)) }

// quote returns text as a JSON string, with <, > and & as written.
func quote(text string) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // Neither a string nor a Builder can fail.
	return strings.TrimSuffix(out.String(), "\n")
}
