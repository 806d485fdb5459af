package openai

import (
	"encoding/json"

	"prism/chat"
	"prism/server/internal/wire"
)

type tool struct {
	Type     string `json:"type"`
	Function struct {
		Name        string           `json:"name"`
		Description *string          `json:"description"`
		Parameters  *json.RawMessage `json:"parameters"` // a pointer, so that null is none
		Strict      bool             `json:"strict"`
	} `json:"function"`
	Strict bool `json:"strict"` // Some clients put it one level too high.
}

func (t *tool) translate() chat.Tool {
	translated := chat.Tool{
		Name:   t.Function.Name,
		Strict: t.Function.Strict || t.Strict,
	}
	if description := t.Function.Description; description != nil {
		translated.Description = *description
		translated.EmptyDescription = *description == ""
	}
	if t.Function.Parameters != nil {
		translated.Parameters = *t.Function.Parameters
	}
	return translated
}

type toolChoice chat.ToolChoice

func (c *toolChoice) UnmarshalJSON(data []byte) error {
	switch string(data) {
	case `"auto"`, "null":
	case `"none"`:
		c.Never = true
	case `"required"`:
		c.Required = true
	default:
		var named struct{ Function struct{ Name string } }
		if json.Unmarshal(data, &named) != nil || named.Function.Name == "" {
			return wire.BadRequest("tool_choice",
				`tool_choice must be "auto", "none", "required" or a function`)
		}
		c.Name = named.Function.Name
	}
	return nil
}
