package chat

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"prism/internal/jsonvalue"
)

// messageJSON is a message as OpenAI's chat API has it.
type messageJSON struct {
	Role       Role            `json:"role"`
	Content    json.RawMessage `json:"content"`
	Name       string          `json:"name,omitempty"`
	Reasoning  string          `json:"reasoning_content,omitempty"`
	ToolCalls  []ToolCall      `json:"tool_calls,omitempty"`
	ToolCallID string          `json:"tool_call_id,omitempty"`
	// ShortReasoning is what some servers call Reasoning. It is only read.
	ShortReasoning string `json:"reasoning,omitempty"`
	// These are only read too. A message that was stored under Go's own field names would lose them silently.
	GoToolCalls  []struct{ ID, Name, Arguments string } `json:"ToolCalls,omitempty"`
	GoToolCallID string                                 `json:"ToolCallID,omitempty"`
}

type partJSON struct {
	Type  string `json:"type"`
	Text  string `json:"text,omitempty"`
	Image struct {
		URL string `json:"url"`
	} `json:"image_url,omitzero"`
}

type callJSON struct {
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
}

// MarshalJSON writes the message in OpenAI's form, with its reasoning as reasoning_content and its images as
// data: URLs.
func (m Message) MarshalJSON() ([]byte, error) {
	if !isUTF8(m) {
		return nil, errNotUTF8
	}
	content, err := m.contentJSON()
	if err != nil {
		return nil, err
	}
	return json.Marshal(messageJSON{
		Role:       m.Role,
		Content:    content,
		Name:       m.Name,
		Reasoning:  m.Reasoning,
		ToolCalls:  m.ToolCalls,
		ToolCallID: m.ToolCallID,
	})
}

func (m Message) contentJSON() ([]byte, error) {
	if len(m.Images) == 0 {
		return json.Marshal(m.Content)
	}
	if err := m.checkImages(); err != nil {
		return nil, err
	}
	var parts []partJSON
	addText := func(text string) {
		if text != "" {
			parts = append(parts, partJSON{Type: "text", Text: text})
		}
	}
	written := 0
	for _, image := range m.Images {
		addText(m.Content[written:image.At])
		written = image.At
		part := partJSON{Type: "image_url"}
		part.Image.URL = image.dataURL()
		parts = append(parts, part)
	}
	addText(m.Content[written:])
	return json.Marshal(parts)
}

// dataURL is the inverse of ParseImage. An image that could not be read has no bytes, and stays unreadable.
func (i Image) dataURL() string {
	var data []byte
	if i.Picture != nil {
		data = i.Picture.Bytes()
	}
	return "data:" + http.DetectContentType(data) + ";base64," + base64.StdEncoding.EncodeToString(data)
}

// UnmarshalJSON reads a message in OpenAI's form. Its content is a string, null, or a list of text and inline
// images.
func (m *Message) UnmarshalJSON(data []byte) error {
	if err := jsonvalue.CheckText(data); err != nil {
		return err
	}
	var read messageJSON
	if err := json.Unmarshal(data, &read); err != nil {
		return err
	}
	message := Message{
		Role:       read.Role,
		Name:       read.Name,
		Reasoning:  cmp.Or(read.Reasoning, read.ShortReasoning),
		ToolCalls:  read.ToolCalls,
		ToolCallID: cmp.Or(read.ToolCallID, read.GoToolCallID),
	}
	for _, call := range read.GoToolCalls {
		message.ToolCalls = append(message.ToolCalls, ToolCall(call))
	}
	if err := message.readContent(read.Content); err != nil {
		return err
	}
	*m = message
	return nil
}

func (m *Message) readContent(content json.RawMessage) error {
	if len(content) == 0 || json.Unmarshal(content, &m.Content) == nil {
		return nil
	}
	var parts []partJSON
	if json.Unmarshal(content, &parts) != nil {
		return errors.New("a message's content must be a string or a list of parts")
	}
	var text []byte
	for i, part := range parts {
		switch part.Type {
		case "text":
			if i > 0 && parts[i-1].Type == "text" {
				text = append(text, '\n')
			}
			text = append(text, part.Text...)
		case "image_url":
			image := ParseImage(part.Image.URL)
			image.At = len(text)
			m.Images = append(m.Images, image)
		default:
			return fmt.Errorf("a message's content cannot hold a part of type %.40q", part.Type)
		}
	}
	m.Content = string(text)
	return nil
}

// MarshalJSON writes the call in OpenAI's form.
func (c ToolCall) MarshalJSON() ([]byte, error) {
	call := callJSON{ID: c.ID, Type: "function"}
	call.Function.Name = c.Name
	call.Function.Arguments = c.Arguments
	return json.Marshal(call)
}

// UnmarshalJSON reads a call in OpenAI's form.
func (c *ToolCall) UnmarshalJSON(data []byte) error {
	var call callJSON
	if err := json.Unmarshal(data, &call); err != nil {
		return err
	}
	if call.Function.Name == "" {
		return errors.New("a tool call has no function.name")
	}
	*c = ToolCall{ID: call.ID, Name: call.Function.Name, Arguments: call.Function.Arguments}
	return nil
}
