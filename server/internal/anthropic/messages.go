package anthropic

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"prism/chat"
	"prism/server/internal/wire"
)

// billingLine begins a line that Claude Code puts first in its system prompt. It differs in each request,
// and so would keep any of the prompt from being reused.
const billingLine = "x-anthropic-billing-header:"

type message struct {
	Role    chat.Role `json:"role"`
	Content content   `json:"content"`
}

// content is a list of blocks, or a string that stands for one block of text.
type content []block

func (c *content) UnmarshalJSON(data []byte) error {
	if data[0] != '"' {
		return json.Unmarshal(data, (*[]block)(c))
	}
	*c = content{{Type: "text"}}
	return json.Unmarshal(data, &(*c)[0].Text)
}

// A block has the members of all types. Those whose form depends on the type are decoded once that is known.
type block struct {
	Type     string    `json:"type"`
	Text     string    `json:"text"`
	Thinking string    `json:"thinking"`
	Source   wire.JSON `json:"source"`

	ID    string         `json:"id"`
	Name  string         `json:"name"`
	Input wire.Arguments `json:"input"`

	ToolUseID string    `json:"tool_use_id"`
	Result    wire.JSON `json:"content"`
	IsError   bool      `json:"is_error"`

	ToolName string `json:"tool_name"`
}

func (f *fields) setMessages(r *wire.Request) (err error) {
	if len(f.Messages) == 0 {
		return wire.BadRequest("messages", "there are no messages")
	}
	var history wire.History
	addSystem(&history, f.System)
	for _, m := range f.Messages {
		switch m.Role {
		case chat.RoleSystem:
			addSystem(&history, m.Content)
		case chat.RoleAssistant:
			addAssistant(&history, m.Content)
		case chat.RoleUser:
			if err := addUser(&history, m.Content); err != nil {
				return err
			}
		default:
			return wire.BadRequest("messages", "the role %.40q is not user, assistant or system", m.Role)
		}
	}
	r.Messages, err = history.Messages()
	return err
}

func addSystem(history *wire.History, blocks content) {
	var parts []wire.Part
	for _, b := range blocks {
		if strings.HasPrefix(b.Text, billingLine) {
			_, b.Text, _ = strings.Cut(b.Text, "\n")
		}
		if b.Text != "" {
			parts = append(parts, wire.Part{Text: b.Text})
		}
	}
	if parts != nil {
		history.Say(chat.RoleSystem, parts...)
	}
}

func addAssistant(history *wire.History, blocks content) {
	history.Say(chat.RoleAssistant) // It took its turn even if all its blocks are ignored.
	for _, b := range blocks {
		switch b.Type {
		case "text":
			history.Say(chat.RoleAssistant, wire.Part{Text: b.Text})
		case "thinking":
			history.Think(b.Thinking)
		case "tool_use":
			history.Call(chat.ToolCall{ID: b.ID, Name: b.Name, Arguments: string(b.Input)})
		}
	}
}

// addUser adds each result as a message of its own, and then what else the user sent.
func addUser(history *wire.History, blocks content) error {
	var said []wire.Part
	hasResults := false
	for _, b := range blocks {
		if b.Type != "tool_result" {
			said = append(said, b.part())
			continue
		}
		result, err := b.resultParts()
		if err != nil {
			return err
		}
		history.Answer(b.ToolUseID, "", result...)
		hasResults = true
	}
	if said != nil || !hasResults {
		history.Say(chat.RoleUser, said...)
	}
	return nil
}

func (b block) resultParts() ([]wire.Part, error) {
	var blocks content
	if b.Result != nil && json.Unmarshal(b.Result, &blocks) != nil {
		return nil, wire.BadRequest(
			"messages",
			"the content of a tool_result must be a string or a list of blocks",
		)
	}
	var parts []wire.Part
	for _, inner := range blocks {
		parts = append(parts, inner.part())
	}
	if b.IsError { // Templates have no place for the flag.
		parts = slices.Insert(parts, 0, wire.Part{Text: "Error:"})
	}
	return parts, nil
}

func (b block) part() wire.Part {
	switch b.Type {
	case "text":
		return wire.Part{Text: b.Text}
	case "tool_reference": // the result of a search for tools, whose definitions come with the others
		return wire.Part{Text: "The tool " + b.ToolName + " can now be called."}
	}
	var source struct {
		Type string `json:"type"`
		Data string `json:"data"`
	}
	isInline := json.Unmarshal(b.Source, &source) == nil && source.Data != ""
	switch {
	case isInline && b.Type == "image":
		return wire.Part{Image: source.Data}
	case isInline && b.Type == "document" && source.Type == "text":
		return wire.Part{Text: source.Data}
	}
	return wire.Part{Unreadable: cmp.Or(b.Type, "none")}
}
