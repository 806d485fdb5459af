package ollama

import (
	"encoding/json"

	"prism/chat"
	"prism/sample"
	"prism/server/internal/wire"
)

// maxImages bounds the memory of a message, in whose list of images three bytes can make an entry.
const maxImages = 1024

type options struct {
	sample.Overrides
	NumPredict whole    `json:"num_predict"`
	Stop       []string `json:"stop"`

	// These give another form to fields of Overrides.
	TopK   *whole `json:"top_k"`
	Window *whole `json:"repeat_last_n"`
}

func (o options) overrides() sample.Overrides {
	overrides := o.Overrides
	overrides.TopK = (*int)(o.TopK)
	overrides.PenaltyWindow = (*int)(o.Window)
	return overrides
}

// whole is an integer that may be written as 40.0, as the sliders of front ends do.
type whole int

func (w *whole) UnmarshalJSON(data []byte) error {
	const limit = 1 << 30
	var number float64
	err := json.Unmarshal(data, &number)
	*w = whole(min(max(number, -limit), limit))
	return err
}

// think is a switch or a level of effort.
type think struct {
	thinking chat.Thinking
	effort   chat.Effort
}

func (t *think) UnmarshalJSON(data []byte) error {
	switch string(data) {
	case "true":
		t.thinking = chat.ThinkingOn
	case "false":
		t.thinking = chat.ThinkingOff
	default:
		if json.Unmarshal(data, &t.effort) != nil {
			return wire.BadRequest("think", `think must be true, false or a level such as "high"`)
		}
	}
	return nil
}
