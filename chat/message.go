package chat

import (
	"encoding/json"
	"fmt"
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

func (r Role) instructs() bool { return r == RoleSystem || r == RoleDeveloper }

// Message is one entry of a conversation. All its text must be UTF-8.
type Message struct {
	Role    Role
	Content string
	// Images are shown at their places in Content, in order. A system message cannot have any.
	Images []Image
	// Name is the author's name, or for RoleTool the tool's. Few templates show it.
	Name string
	// Reasoning is what the assistant thought before it answered.
	Reasoning string
	// ToolCalls are the calls that the assistant made.
	ToolCalls []ToolCall
	// ToolCallID names the call that a RoleTool message answers.
	ToolCallID string
}

func (m Message) check() error {
	switch m.Role {
	case RoleSystem, RoleDeveloper, RoleUser, RoleAssistant, RoleTool:
	default:
		return fmt.Errorf("the role %.40q is unknown", m.Role)
	}
	if !isUTF8(m) {
		return errNotUTF8
	}
	return nil
}

// System returns a message that instructs the assistant.
func System(content string) Message { return Message{Role: RoleSystem, Content: content} }

// User returns a user's message.
func User(content string) Message { return Message{Role: RoleUser, Content: content} }

// Tool describes a function that the assistant may call.
type Tool struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	// EmptyDescription gives the template a Description that is empty, which is otherwise left out.
	EmptyDescription bool `json:"-"`
	// Parameters is the JSON schema of the arguments. The model sees its keys in the order written.
	Parameters json.RawMessage `json:"parameters,omitempty"`
	// Strict makes the arguments of every call fit Parameters, as far as a grammar can enforce that.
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
