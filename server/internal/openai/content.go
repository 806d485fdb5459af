package openai

import (
	"encoding/json"
	"strings"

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
	var text strings.Builder
	separator := "" // only texts that are neighbours need one
	for _, part := range parts {
		switch part.Type {
		case "text", "refusal":
			text.WriteString(separator)
			text.WriteString(part.Text + part.Refusal)
			separator = "\n"
		case "image_url":
			image := chat.ParseImage(string(part.ImageURL))
			image.At = text.Len()
			c.images = append(c.images, image)
			separator = ""
		default:
			return wire.BadRequest("messages",
				"content of type %.40q is not supported: only text and image_url are", part.Type)
		}
	}
	c.text = text.String()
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
