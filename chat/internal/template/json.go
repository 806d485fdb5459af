package template

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/ardanlabs/jinja"
)

// FromJSON decodes a JSON value as Python's json.loads does, with keys in the order written. Each string
// and key passes through edit.
func FromJSON(data []byte, edit func(string) string) (jinja.Value, error) {
	if err := json.Unmarshal(data, new(json.RawMessage)); err != nil {
		return jinja.None(), err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decode(decoder, edit, 0)
}

func decode(decoder *json.Decoder, edit func(string) string, depth int) (jinja.Value, error) {
	token, err := decoder.Token()
	if err != nil {
		return jinja.None(), err
	}
	switch token := token.(type) {
	case string:
		return jinja.NewString(edit(token)), nil
	case json.Number:
		return decodeNumber(token), nil
	case json.Delim:
		return decodeContainer(decoder, token, edit, depth+1)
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

func decodeContainer(decoder *json.Decoder, opener json.Delim, edit func(string) string, depth int) (jinja.Value, error) {
	if depth > maxNesting {
		return jinja.None(), fmt.Errorf("JSON nests over %d deep", maxNesting)
	}
	var items []jinja.Value
	for decoder.More() {
		item, err := decode(decoder, edit, depth)
		if err != nil {
			return item, err
		}
		items = append(items, item)
	}
	if _, err := decoder.Token(); err != nil || opener == '[' {
		return jinja.NewList(items), err
	}
	object := jinja.NewDict()
	for i := 0; i < len(items); i += 2 {
		object.AsDict().Set(items[i].AsString(), items[i+1])
	}
	return object, nil
}
