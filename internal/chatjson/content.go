package chatjson

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
)

// A Part is a piece of a message. One of its fields is set.
type Part struct {
	Text string
	// Image is base64 text, alone or in a data: URL.
	Image string
	// Unreadable names a kind of content that no model here can read, such as a PDF file.
	Unreadable string
}

// Join returns the text of some parts. It tells addImage of each image, and how many bytes come before it.
func Join(parts []Part, addImage func(image string, at int)) string {
	var text strings.Builder
	separator := "" // Only texts that are neighbours need one.
	for _, part := range parts {
		switch {
		case part.Image != "":
			addImage(part.Image, text.Len())
			separator = ""
		case part.Unreadable != "":
			const note = "[Content of type %.40q is left out here, because it cannot be read.]"
			text.WriteString(separator + fmt.Sprintf(note, part.Unreadable))
			separator = "\n"
		case part.Text != "":
			text.WriteString(separator)
			text.WriteString(part.Text)
			separator = "\n"
		}
	}
	return text.String()
}

// Content is a string, null, or a list of parts.
type Content struct {
	Parts    []Part
	thoughts []string
	lacksURL bool // in a part for an image
}

type partJSON struct {
	Type     string       `json:"type"`
	Text     string       `json:"text,omitempty"`
	ImageURL imageURL     `json:"image_url,omitzero"`
	Refusal  string       `json:"refusal,omitempty"`
	Thinking stringOrNone `json:"thinking,omitempty"`
}

// UnmarshalJSON reads any of the three.
func (c *Content) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		c.Parts = make([]Part, 1)
		return json.Unmarshal(data, &c.Parts[0].Text)
	}
	var parts []partJSON
	if err := json.Unmarshal(data, &parts); err != nil {
		return err
	}
	for _, part := range parts {
		switch part.Type {
		case "text", "refusal":
			c.Parts = append(c.Parts, Part{Text: part.Text + part.Refusal})
		case "image_url":
			c.Parts = append(c.Parts, Part{Image: part.ImageURL.URL})
			c.lacksURL = c.lacksURL || part.ImageURL.URL == ""
		case "thinking", "reasoning":
			c.thoughts = append(c.thoughts, string(part.Thinking)+part.Text)
		case "redacted_thinking":
		default:
			c.Parts = append(c.Parts, Part{Unreadable: cmp.Or(part.Type, "unknown")})
		}
	}
	return nil
}

// MarshalJSON writes one text as a string, and otherwise lists the texts and images.
func (c Content) MarshalJSON() ([]byte, error) {
	if len(c.Parts) == 1 && c.Parts[0].Image == "" {
		return json.Marshal(c.Parts[0].Text)
	}
	var parts []partJSON
	for _, part := range c.Parts {
		if part.Image != "" {
			parts = append(parts, partJSON{Type: "image_url", ImageURL: imageURL{URL: part.Image}})
		} else if part.Text != "" {
			parts = append(parts, partJSON{Type: "text", Text: part.Text})
		}
	}
	return json.Marshal(parts)
}

// imageURL is an object with a url, or as some clients have it, the URL itself.
type imageURL struct {
	URL string `json:"url"`
}

func (u *imageURL) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		return json.Unmarshal(data, &u.URL)
	}
	type withoutMethods imageURL
	return json.Unmarshal(data, (*withoutMethods)(u))
}
