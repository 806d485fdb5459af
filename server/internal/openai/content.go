package openai

import (
	"cmp"
	"encoding/json"

	"prism/server/internal/wire"
)

// content is a string, null, or a list of parts.
type content struct {
	parts    []wire.Part
	thoughts []string
}

type contentPart struct {
	Type     string       `json:"type"`
	Text     string       `json:"text"`
	Refusal  string       `json:"refusal"`
	ImageURL imageURL     `json:"image_url"`
	Thinking stringOrNone `json:"thinking"`
}

func (c *content) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		c.parts = make([]wire.Part, 1)
		return json.Unmarshal(data, &c.parts[0].Text)
	}
	var parts []contentPart
	if err := json.Unmarshal(data, &parts); err != nil {
		return err
	}
	for _, part := range parts {
		switch {
		case part.Type == "text" || part.Type == "refusal":
			c.parts = append(c.parts, wire.Part{Text: part.Text + part.Refusal})
		case part.Type == "image_url" && part.ImageURL == "":
			return wire.BadRequest("messages", "an image_url part has no url")
		case part.Type == "image_url":
			c.parts = append(c.parts, wire.Part{Image: string(part.ImageURL)})
		case part.Type == "thinking" || part.Type == "reasoning":
			c.thoughts = append(c.thoughts, string(part.Thinking)+part.Text)
		case part.Type != "redacted_thinking":
			c.parts = append(c.parts, wire.Part{Unreadable: cmp.Or(part.Type, "unknown")})
		}
	}
	return nil
}

// imageURL is an object with a url, or as some clients have it, the URL itself.
type imageURL string

func (u *imageURL) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		return json.Unmarshal(data, (*string)(u))
	}
	return json.Unmarshal(data, &struct {
		URL *string `json:"url"`
	}{URL: (*string)(u)})
}
