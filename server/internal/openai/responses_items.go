package openai

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"prism/chat"
	"prism/internal/jsonvalue"
	"prism/server/internal/wire"
)

// The types of items that the model sees.
const (
	messageItem        = "message"
	reasoningItem      = "reasoning"
	functionCallItem   = "function_call"
	functionOutputItem = "function_call_output"
	customCallItem     = "custom_tool_call"
	customOutputItem   = "custom_tool_call_output"
	referenceItem      = "item_reference"
)

// knownItems begins with no type at all, which a message or a reference may have.
var knownItems = []string{
	"", messageItem, reasoningItem, referenceItem,
	functionCallItem, functionOutputItem, customCallItem, customOutputItem,
}

// The states of an item or a response.
const (
	inProgress = "in_progress"
	completed  = "completed"
	incomplete = "incomplete"
	failed     = "failed"
)

// input is a list of items, or a string that stands for a user's message.
type input []*item

func (in *input) UnmarshalJSON(data []byte) error {
	if data[0] != '"' {
		return json.Unmarshal(data, (*[]*item)(in))
	}
	question := &item{itemFields: itemFields{Type: messageItem, Role: chat.RoleUser}}
	*in = input{question}
	return json.Unmarshal(data, &question.Content)
}

// An item is one entry of a response's input or output. Stored responses share items, so once it is whole
// only the store changes it.
type item struct {
	itemFields
	generated bool // Only such items can be referred to: the ids of others are the client's own.
	holders   int  // how many times stored responses list it
}

// itemFields has the members of all types of items.
type itemFields struct {
	Type   string `json:"type"`
	ID     string `json:"id"`
	Status string `json:"status"`

	Role    chat.Role `json:"role"`
	Content parts     `json:"content"`
	Summary parts     `json:"summary"`

	CallID    string         `json:"call_id"`
	Name      string         `json:"name"`
	Namespace string         `json:"namespace"`
	Arguments wire.Arguments `json:"arguments"`
	Input     string         `json:"input"`
	Output    parts          `json:"output"`
}

func (it *item) UnmarshalJSON(data []byte) error {
	var head struct {
		Type string `json:"type"`
	}
	if err := json.Unmarshal(data, &head); err != nil {
		return err
	}
	if !slices.Contains(knownItems, head.Type) {
		return nil // It is a hosted tool's or the like, whose members may have any form.
	}
	err := json.Unmarshal(data, &it.itemFields)
	if it.Type == "" && it.Role == "" && it.ID != "" {
		it.Type = referenceItem
	}
	it.Type = cmp.Or(it.Type, messageItem)
	return err
}

func (it *item) addTo(history *wire.History) {
	switch it.Type {
	case messageItem:
		history.Say(it.Role, it.Content...)
	case reasoningItem:
		history.Think(cmp.Or(it.Content.text(), it.Summary.text()))
	case functionCallItem, customCallItem:
		call := chat.ToolCall{
			ID:        it.CallID,
			Name:      flatName(it.Namespace, it.Name),
			Arguments: string(it.Arguments),
		}
		if it.Type == customCallItem {
			call.Arguments = `{"input": ` + jsonvalue.Quote(it.Input) + "}"
		}
		history.Call(call)
	case functionOutputItem, customOutputItem:
		history.Answer(it.CallID, "", it.Output...)
	}
}

// isUnfinished reports whether the item is a message that the assistant has only begun.
func (it *item) isUnfinished() bool {
	return it.Role == chat.RoleAssistant && (it.Status == inProgress || it.Status == incomplete)
}

// size estimates the bytes of memory that the item takes.
func (it *item) size() int {
	const itemBytes, partBytes = 320, 48
	size := itemBytes + len(it.ID) + len(it.Status) + len(it.Role) + len(it.CallID) + len(it.Name) +
		len(it.Namespace) + len(it.Arguments) + len(it.Input)
	for _, list := range []parts{it.Content, it.Summary, it.Output} {
		for _, part := range list {
			size += partBytes + len(part.Text) + len(part.Image) + len(part.Unreadable)
		}
	}
	return size
}

// parts is a list of parts, or a string that stands for one of text.
type parts []wire.Part

func (p *parts) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		*p = make(parts, 1)
		return json.Unmarshal(data, &(*p)[0].Text)
	}
	var sent []struct {
		Type     string `json:"type"`
		Text     string `json:"text"`
		Refusal  string `json:"refusal"`
		ImageURL string `json:"image_url"`
	}
	err := json.Unmarshal(data, &sent)
	for _, part := range sent {
		switch {
		case strings.HasSuffix(part.Type, "text") || part.Type == "refusal":
			*p = append(*p, wire.Part{Text: part.Text + part.Refusal})
		case part.Type == "input_image" && part.ImageURL != "":
			*p = append(*p, wire.Part{Image: part.ImageURL})
		default:
			*p = append(*p, wire.Part{Unreadable: cmp.Or(part.Type, "none")})
		}
	}
	return err
}

func (p parts) text() string {
	texts := make([]string, len(p))
	for i, part := range p {
		texts[i] = part.Text
	}
	return strings.Join(texts, "\n")
}

// word returns a generated item as it is sent: still empty while in progress, and then whole.
func (it *item) word() object {
	worded := object{"type": it.Type, "id": it.ID, "status": it.Status}
	list := func(kind string) []object {
		if it.Status == inProgress {
			return []object{}
		}
		return []object{textPart(kind, it.Content.text())}
	}
	switch it.Type {
	case messageItem:
		worded["role"] = it.Role
		worded["content"] = list("output_text")
	case reasoningItem: // Some clients show only the summary, and others replay only the content.
		worded["summary"] = list("summary_text")
		worded["content"] = list("reasoning_text")
	case functionCallItem:
		worded["arguments"] = it.Arguments
	case customCallItem:
		worded["input"] = it.Input
	}
	if it.CallID != "" {
		worded["call_id"] = it.CallID
		worded["name"] = it.Name
	}
	if it.Namespace != "" {
		worded["namespace"] = it.Namespace
	}
	return worded
}

func textPart(kind, text string) object {
	part := object{"type": kind, "text": text}
	if kind == "output_text" {
		part["annotations"] = []any{}
		part["logprobs"] = []any{}
	}
	return part
}
