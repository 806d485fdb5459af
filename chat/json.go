package chat

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"prism/internal/chatjson"
	"prism/internal/jsonvalue"
)

// MarshalJSON writes the message in OpenAI's form, with its reasoning as reasoning_content and its images as
// data: URLs.
func (m Message) MarshalJSON() ([]byte, error) {
	if !isUTF8(m) {
		return nil, errNotUTF8
	}
	parts, err := m.parts()
	if err != nil {
		return nil, err
	}
	return json.Marshal(chatjson.Message{
		Role:             string(m.Role),
		Content:          chatjson.Content{Parts: parts},
		Name:             m.Name,
		ReasoningContent: m.Reasoning,
		ToolCalls:        convertEach(m.ToolCalls, ToolCall.toJSON),
		ToolCallID:       m.ToolCallID,
	})
}

// parts cuts the content at its images.
func (m Message) parts() ([]chatjson.Part, error) {
	if err := m.checkImages(); err != nil {
		return nil, err
	}
	var parts []chatjson.Part
	written := 0
	for _, image := range m.Images {
		parts = append(parts, chatjson.Part{Text: m.Content[written:image.At]})
		parts = append(parts, chatjson.Part{Image: image.dataURL()})
		written = image.At
	}
	return append(parts, chatjson.Part{Text: m.Content[written:]}), nil
}

// dataURL is the inverse of ParseImage. An image that could not be read has no bytes, and stays unreadable.
func (i Image) dataURL() string {
	var data []byte
	if i.Picture != nil {
		data = i.Picture.Bytes()
	}
	return "data:" + http.DetectContentType(data) + ";base64," + base64.StdEncoding.EncodeToString(data)
}

// UnmarshalJSON reads a message in OpenAI's form. It refuses one that holds more than text, reasoning, inline
// images and calls to functions.
func (m *Message) UnmarshalJSON(data []byte) error {
	read, err := decodeMessage(data)
	if err != nil {
		return err
	}
	message := Message{
		Role:       Role(read.Role),
		Name:       read.Name,
		Reasoning:  read.Thoughts(),
		ToolCallID: read.ToolCallID,
	}
	for _, written := range read.ToolCalls {
		var call ToolCall
		if err := call.fromJSON(written); err != nil {
			return err
		}
		message.ToolCalls = append(message.ToolCalls, call)
	}
	message.Content = chatjson.Join(read.Parts(), func(text string, at int) {
		image := ParseImage(text)
		image.At = at
		message.Images = append(message.Images, image)
	})
	*m = message
	return nil
}

// decodeMessage refuses what a Message would lose.
func decodeMessage(data []byte) (*chatjson.Message, error) {
	if err := jsonvalue.CheckText(data); err != nil {
		return nil, err
	}
	var read struct {
		chatjson.Message
		// encoding/json ignores case, so a struct without tags would pass for a message, but for its calls.
		UntaggedCalls  []struct{} `json:"ToolCalls"`
		UntaggedCallID string     `json:"ToolCallID"`
	}
	if err := json.Unmarshal(data, &read); err != nil {
		return nil, err
	}
	if len(read.UntaggedCalls) > 0 {
		return nil, errors.New(`a message has "ToolCalls", where OpenAI's form has "tool_calls"`)
	}
	if read.UntaggedCallID != "" {
		return nil, errors.New(`a message has "ToolCallID", where OpenAI's form has "tool_call_id"`)
	}
	for _, part := range read.Parts() {
		if part.Unreadable != "" {
			return nil, fmt.Errorf("a message's content cannot hold a part of type %.40q", part.Unreadable)
		}
	}
	_, err := read.Check()
	return &read.Message, err
}

// MarshalJSON writes the call in OpenAI's form.
func (c ToolCall) MarshalJSON() ([]byte, error) { return json.Marshal(c.toJSON()) }

func (c ToolCall) toJSON() chatjson.Call {
	function := chatjson.Function{Name: c.Name, Arguments: chatjson.Arguments(c.Arguments)}
	return chatjson.Call{ID: c.ID, Type: "function", Function: function}
}

// UnmarshalJSON reads a call in OpenAI's form.
func (c *ToolCall) UnmarshalJSON(data []byte) error {
	var call chatjson.Call
	if err := json.Unmarshal(data, &call); err != nil {
		return err
	}
	return c.fromJSON(call)
}

func (c *ToolCall) fromJSON(call chatjson.Call) error {
	if call.Function.Name == "" {
		return errors.New("a tool call has no function.name")
	}
	*c = ToolCall{ID: call.ID, Name: call.Function.Name, Arguments: string(call.Function.Arguments)}
	return nil
}
