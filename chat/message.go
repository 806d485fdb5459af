package chat

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/ardanlabs/jinja"

	"prism/chat/internal/template"
)

// Role says who wrote a message.
type Role string

// The roles. RoleDeveloper is OpenAI's newer name for RoleSystem, and is treated as it.
const (
	RoleSystem    Role = "system"
	RoleDeveloper Role = "developer"
	RoleUser      Role = "user"
	RoleAssistant Role = "assistant"
	RoleTool      Role = "tool"
)

// Message is one entry of a conversation.
type Message struct {
	Role    Role
	Content string
	// Name is the author's name, or for RoleTool the tool's. Few templates show it.
	Name string
	// Reasoning is what the assistant thought before it answered.
	Reasoning string
	// ToolCalls are the calls that the assistant made.
	ToolCalls []ToolCall
	// ToolCallID names the call that a RoleTool message answers.
	ToolCallID string
}

// System returns a message that instructs the assistant.
func System(content string) Message { return Message{Role: RoleSystem, Content: content} }

// User returns a user's message.
func User(content string) Message { return Message{Role: RoleUser, Content: content} }

// Tool describes a function that the assistant may call.
type Tool struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	// Parameters is the JSON schema of the arguments. The model sees its keys in the order written.
	Parameters json.RawMessage `json:"parameters,omitempty"`
	// Strict makes the arguments of every call fit Parameters, which must then use only keywords that can be enforced.
	Strict bool `json:"-"`
}

// ToolCall is the assistant's request to run a Tool. As an Event it always arrives whole.
type ToolCall struct {
	ID   string
	Name string
	// Arguments is a JSON object. Empty means no arguments.
	Arguments string
}

// Result returns the message that answers the call.
func (c ToolCall) Result(content string) Message {
	return Message{Role: RoleTool, Content: content, Name: c.Name, ToolCallID: c.ID}
}

// normalize merges the leading system messages, and recasts later ones for templates that refuse or omit them.
func normalize(messages []Message, lateSystem Role) ([]Message, error) {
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

// messageValue returns a message as templates expect it, with its special spellings masked.
func (f *format) messageValue(m Message) (jinja.Value, error) {
	// The application and the model may write markers such as <think>; nobody may write control tokens.
	mask := f.maskAll.apply
	if m.Role == RoleSystem || m.Role == RoleAssistant {
		mask = f.maskControl.apply
	}
	value := jinja.NewDict()
	fields := value.AsDict()
	fields.Set("role", jinja.NewString(string(m.Role)))
	fields.Set("content", jinja.NewString(mask(m.Content)))
	for _, field := range [][2]string{{"reasoning_content", m.Reasoning}, {"name", m.Name}, {"tool_call_id", m.ToolCallID}} {
		if field[1] != "" {
			fields.Set(field[0], jinja.NewString(f.maskAll.apply(field[1])))
		}
	}
	if len(m.ToolCalls) == 0 {
		return value, nil
	}
	calls, err := listValue(m.ToolCalls, f.callValue)
	fields.Set("tool_calls", calls)
	return value, err
}

func (f *format) callValue(c ToolCall) (jinja.Value, error) {
	arguments := strings.TrimSpace(c.Arguments)
	if arguments == "" || arguments == "null" {
		arguments = "{}"
	}
	if !isObject(arguments) {
		return jinja.None(), fmt.Errorf("the arguments of the call to %.40q are not a JSON object", c.Name)
	}
	return f.jsonValue(json.RawMessage(fmt.Sprintf(`{"id":%s,"type":"function","function":{"name":%s,"arguments":%s}}`,
		quote(c.ID), quote(c.Name), arguments)))
}

func (f *format) toolValue(t Tool) (jinja.Value, error) {
	if t.Name == "" {
		return jinja.None(), errors.New("a tool has no name")
	}
	return f.jsonValue(struct {
		Type     string `json:"type"`
		Function Tool   `json:"function"`
	}{"function", t})
}

func (f *format) jsonValue(v any) (jinja.Value, error) {
	data, err := json.Marshal(v)
	if err != nil {
		return jinja.None(), err
	}
	return template.FromJSON(data, f.maskAll.apply)
}

func listValue[T any](items []T, convert func(T) (jinja.Value, error)) (jinja.Value, error) {
	values := make([]jinja.Value, len(items))
	for i, item := range items {
		var err error
		if values[i], err = convert(item); err != nil {
			return jinja.None(), err
		}
	}
	return jinja.NewList(values), nil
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
