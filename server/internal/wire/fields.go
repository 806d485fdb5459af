package wire

import (
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"time"

	"prism/internal/chatjson"
	"prism/sample"
)

// JSON is a value that is passed on as it was sent. Null leaves it nil.
type JSON []byte

// UnmarshalJSON keeps a copy of the value.
func (j *JSON) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	return (*json.RawMessage)(j).UnmarshalJSON(data)
}

// MarshalJSON returns the value.
func (j JSON) MarshalJSON() ([]byte, error) { return json.RawMessage(j).MarshalJSON() }

// Arguments is the JSON text of a call's arguments, sent either directly or inside a string.
type Arguments = chatjson.Arguments

// Schema returns the grammar of the JSON schema in a field.
func Schema(field string, schema JSON) (*sample.Grammar, error) {
	if schema == nil {
		return nil, BadRequest(field, "%s is required", field)
	}
	grammar, err := sample.JSONSchema(schema)
	if err != nil {
		return nil, BadRequest(field, "%s: %v", field, err)
	}
	return grammar, nil
}

// KeepLoaded is Ollama's keep_alive: seconds, or a duration such as "5m". A negative one is for ever.
type KeepLoaded time.Duration

// UnmarshalJSON reads either form.
func (k *KeepLoaded) UnmarshalJSON(data []byte) error {
	text := strings.Trim(string(data), `"`)
	if seconds, err := strconv.ParseFloat(text, 64); err == nil {
		*k = -1
		if nanoseconds := seconds * float64(time.Second); nanoseconds >= 0 && nanoseconds < math.MaxInt64 {
			*k = KeepLoaded(nanoseconds)
		}
		return nil
	}
	duration, err := time.ParseDuration(text)
	if err != nil {
		return BadRequest("keep_alive", `keep_alive must be a number of seconds or a duration such as "5m"`)
	}
	*k = KeepLoaded(duration)
	return nil
}
