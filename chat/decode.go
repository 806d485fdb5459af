package chat

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/google/jsonschema-go/jsonschema"

	"prism/sample"
)

// ErrCutShort reports a reply that had to be whole, and ran into MaxTokens or the end of the context.
var ErrCutShort = errors.New("the reply was cut short")

// Decode answers the messages with a value of type T, usually a struct. The answer is confined to T's JSON
// schema, which also follows the last message so that the model knows what the fields mean. A field's
// `jsonschema` tag describes it, and `omitempty` makes it optional.
func Decode[T any](ctx context.Context, a *Assistant, messages []Message, o Options) (T, error) {
	var value T
	if o.Grammar != nil || len(o.Tools) > 0 {
		return value, invalid("a decoded reply can have no Grammar of its own, and no Tools")
	}
	schema, err := schemaOf[T]()
	if err != nil {
		return value, err
	}
	o.Grammar, err = sample.JSONSchema(schema)
	if err != nil {
		return value, invalid("the schema of %T: %w", value, err)
	}
	done, err := Collect(a.Reply(ctx, withSchema(messages, schema), o))
	if err != nil {
		return value, err
	}
	if done.Finish == FinishLength {
		return value, ErrCutShort
	}
	if err := json.Unmarshal([]byte(done.Message.Content), &value); err != nil {
		return value, fmt.Errorf("decode the reply: %w", err)
	}
	return value, nil
}

func schemaOf[T any]() (json.RawMessage, error) {
	schema, err := jsonschema.For[T](nil)
	if err != nil {
		return nil, invalid("%w", err)
	}
	return json.Marshal(schema)
}

func withSchema(messages []Message, schema json.RawMessage) []Message {
	messages = slices.Clone(messages)
	if len(messages) > 0 {
		messages[len(messages)-1].Content += "\n\nAnswer in JSON that fits this schema: " + string(schema)
	}
	return messages
}
