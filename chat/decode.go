package chat

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"prism/internal/jsonvalue"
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
	o.Grammar, err = sample.JSONSchema([]byte(schema))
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

// typeSchemas are tighter than the library's, which would let the model write what cannot be decoded.
var typeSchemas = map[reflect.Type]*jsonschema.Schema{
	// Go reads only capitals, and no leap second.
	reflect.TypeFor[time.Time](): {Type: "string", Format: "date-time", Pattern: `T..:..:[0-5][^z]*$`},
}

func schemaOf[T any]() (string, error) {
	schema, err := jsonschema.For[T](&jsonschema.ForOptions{TypeSchemas: typeSchemas})
	if err != nil {
		return "", invalid("%w", err)
	}
	return jsonForModel(schema)
}

// jsonForModel writes a value as templates do. encoding/json alone would show the model \u0026 for &.
func jsonForModel(value any) (string, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return "", err
	}
	parsed, err := jsonvalue.Parse(data)
	if err != nil {
		return "", err
	}
	return parsed.String(), nil
}

func withSchema(messages []Message, schema string) []Message {
	messages = slices.Clone(messages)
	if len(messages) > 0 {
		messages[len(messages)-1].Content += "\n\nAnswer in JSON that fits this schema: " + schema
	}
	return messages
}
