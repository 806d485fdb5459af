package openai

import (
	"encoding/json"

	"prism/chat"
	"prism/server/internal/wire"
)

// content is a string, null, or a list of parts.
type content struct {
	text   string
	images []chat.Image
}

type contentPart struct {
	Type     string   `json:"type"`
	Text     string   `json:"text"`
	Refusal  string   `json:"refusal"`
	ImageURL imageURL `json:"image_url"`
}

func (c *content) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		return json.Unmarshal(data, &c.text)
	}
	var parts []contentPart
	if err := json.Unmarshal(data, &parts); err != nil {
		return err
	}
	neutral := make([]wire.Part, len(parts))
	for i, part := range parts {
		switch {
		case part.Type == "text" || part.Type == "refusal":
			neutral[i].Text = part.Text + part.Refusal
		case part.Type != "image_url":
			return wire.BadRequest("messages",
				"content of type %.40q is not supported: only text and image_url are", part.Type)
		case part.ImageURL == "":
			return wire.BadRequest("messages", "an image_url part has no url")
		default:
			neutral[i].Image = string(part.ImageURL)
		}
	}
	c.text, c.images = wire.Join(neutral)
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
