package template

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/ardanlabs/jinja"
)

const maxValues = 250_000

// A Decoder reads JSON as Python's json.loads does, with keys in the order written. A value takes far more
// memory than its text, so their number is limited over all that one Decoder reads.
type Decoder struct {
	// Edit, if set, changes each string and key.
	Edit   func(string) string
	values int
}

// Decode returns the value of a JSON text.
func (d *Decoder) Decode(data []byte) (jinja.Value, error) {
	if !json.Valid(data) {
		return jinja.None(), errors.New("it is not valid JSON")
	}
	tokens := json.NewDecoder(bytes.NewReader(data))
	tokens.UseNumber()
	return d.value(tokens, 0)
}

func (d *Decoder) value(tokens *json.Decoder, depth int) (jinja.Value, error) {
	if d.values++; d.values > maxValues {
		return jinja.None(), fmt.Errorf("there are over %d JSON values", maxValues)
	}
	token, err := tokens.Token()
	if err != nil {
		return jinja.None(), err
	}
	switch token := token.(type) {
	case string:
		if d.Edit != nil {
			token = d.Edit(token)
		}
		return jinja.NewString(token), nil
	case json.Number:
		return decodeNumber(token), nil
	case json.Delim:
		return d.container(tokens, token, depth+1)
	default:
		return jinja.FromGoValue(token), nil
	}
}

func decodeNumber(n json.Number) jinja.Value {
	if strings.ContainsAny(n.String(), ".eE") {
		f, _ := n.Float64() // Out of range is infinity, as in Python.
		return jinja.NewFloat(f)
	}
	if i, err := n.Int64(); err == nil {
		return jinja.NewInt(i)
	}
	// Schemas give bounds such as 2^64 - 1. A function prints as its name, which keeps every digit.
	return jinja.NewCallable(n.String(), func([]jinja.Value, map[string]jinja.Value) (jinja.Value, error) {
		return jinja.None(), errors.New("a number is not a function")
	})
}

func (d *Decoder) container(tokens *json.Decoder, opener json.Delim, depth int) (jinja.Value, error) {
	if depth > maxNesting {
		return jinja.None(), fmt.Errorf("JSON nests over %d deep", maxNesting)
	}
	var items []jinja.Value
	for tokens.More() {
		item, err := d.value(tokens, depth)
		if err != nil {
			return item, err
		}
		items = append(items, item)
	}
	if _, err := tokens.Token(); err != nil || opener == '[' {
		return jinja.NewList(items), err
	}
	object := jinja.NewDict()
	for i := 0; i < len(items); i += 2 {
		object.AsDict().Set(items[i].AsString(), items[i+1])
	}
	return object, nil
}
