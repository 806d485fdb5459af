package jinja

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"prism/internal/jsonvalue"
)

// Value is a value of the template language. A caller may give nil (None), a bool, an int, a float64, a
// string, a []Value, a *Dict, or what FromJSON returns.
type Value = any

// The values that only a template or FromJSON makes, besides function and *loop.
type (
	// undefined is a name or key that has no value. It prints as nothing and loops over nothing.
	undefined struct{ name Value }
	tuple     []Value
	// markup is the result of the filters safe and escape. Adding a string to it escapes that string.
	markup string
	// bigInteger holds the digits of an integer beyond 64 bits, such as a schema's bound of 2^64 - 1.
	bigInteger string
	// A generator is the result of a filter such as select. It is true even if empty, and can be read once.
	generator struct{ rest []Value }
	namespace struct{ attributes Dict }
)

// FromJSON converts JSON as Python's json.loads does.
func FromJSON(v *jsonvalue.Value) Value {
	switch v.Kind() {
	case jsonvalue.Boolean:
		return v.IsBoolean(true)
	case jsonvalue.Number:
		return parseNumber(v.Text())
	case jsonvalue.String:
		return v.Text()
	case jsonvalue.Array:
		list := make([]Value, len(v.Children()))
		for i, child := range v.Children() {
			list[i] = FromJSON(child)
		}
		return list
	case jsonvalue.Object:
		dict := &Dict{entries: make([]entry, 0, len(v.Children()))}
		for _, child := range v.Children() {
			dict.Set(child.Key(), FromJSON(child))
		}
		return dict
	default:
		return nil
	}
}

// parseNumber takes a well-formed decimal number.
func parseNumber(text string) Value {
	if strings.ContainsAny(text, ".eE") {
		f, _ := strconv.ParseFloat(text, 64) // Out of range is infinity, as in Python.
		return f
	}
	if i, err := strconv.Atoi(text); err == nil {
		return i
	}
	return bigInteger(text)
}

func is[T any](v Value) bool {
	_, ok := v.(T)
	return ok
}

func asText(v Value) (string, bool) {
	if m, ok := v.(markup); ok {
		return string(m), true
	}
	text, ok := v.(string)
	return text, ok
}

// asSequence returns the elements of a list or a tuple.
func asSequence(v Value) ([]Value, bool) {
	if t, ok := v.(tuple); ok {
		return t, true
	}
	list, ok := v.([]Value)
	return list, ok
}

// asInteger takes booleans too, as Python does.
func asInteger(v Value) (int, bool) {
	switch v {
	case true:
		return 1, true
	case false:
		return 0, true
	}
	i, ok := v.(int)
	return i, ok
}

func (r *run) asFloat(v Value) (float64, bool) {
	switch v := v.(type) {
	case float64:
		return v, true
	case bigInteger:
		r.decode(string(v))
		f, _ := strconv.ParseFloat(string(v), 64) // Out of range is infinity.
		return f, true
	}
	i, ok := asInteger(v)
	return float64(i), ok
}

// text, integer and float are for where nothing else will do.
func (r *run) text(v Value) string {
	text, ok := asText(v)
	if !ok {
		panic(r.wrongType("a string", v))
	}
	return text
}

func (r *run) integer(v Value) int {
	i, ok := asInteger(v)
	if !ok {
		panic(r.wrongType("an integer", v))
	}
	return i
}

func (r *run) float(v Value) float64 {
	f, ok := r.asFloat(v)
	if !ok {
		panic(r.wrongType("a number", v))
	}
	return f
}

func (r *run) dict(v Value) *Dict {
	dict, ok := v.(*Dict)
	if !ok {
		panic(r.wrongType("a mapping", v))
	}
	return dict
}

func (r *run) wrongType(want string, got Value) abort {
	return r.failure("expected %s, found %s", want, describe(got))
}

// describe names a value's type for an error. It never shows content, which may be a user's.
func describe(v Value) string {
	switch v := v.(type) {
	case nil:
		return "none"
	case undefined:
		if name, ok := v.name.(string); ok {
			return fmt.Sprintf("the undefined %.40q", name)
		}
		return "something undefined"
	case bool:
		return "a boolean"
	case int:
		return "an integer"
	case bigInteger:
		return "an integer beyond 64 bits"
	case float64:
		return "a float"
	case string, markup:
		return "a string"
	case []Value:
		return "a list"
	case tuple:
		return "a tuple"
	case *Dict:
		return "a mapping"
	case *generator:
		return "a generator"
	case *namespace:
		return "a namespace"
	case *loop:
		return "a loop"
	case function:
		return "a function"
	default:
		return fmt.Sprintf("a Go %T", v)
	}
}

func isTrue(v Value) bool {
	switch v := v.(type) {
	case nil, undefined:
		return false
	case bool:
		return v
	case int:
		return v != 0
	case float64:
		return v != 0
	case string:
		return v != ""
	case markup:
		return v != ""
	case []Value:
		return len(v) > 0
	case tuple:
		return len(v) > 0
	case *Dict:
		return len(v.entries) > 0
	default:
		return true
	}
}

func (r *run) length(v Value) int {
	if text, ok := asText(v); ok {
		r.decode(text)
		return utf8.RuneCountInString(text)
	}
	if dict, ok := v.(*Dict); ok {
		return len(dict.entries)
	}
	items, ok := asSequence(v)
	if !ok && !is[undefined](v) {
		panic(r.wrongType("something with a length", v))
	}
	return len(items)
}

// elements returns what a loop over v visits. The caller must not change the slice.
func (r *run) elements(v Value) []Value {
	switch v := v.(type) {
	case undefined:
		return nil
	case []Value:
		return v
	case tuple:
		return v
	case *Dict:
		return r.fromEntries(v, func(e entry) Value { return e.key })
	case *generator:
		items := v.rest
		v.rest = nil
		return items
	case string, markup:
		chars := r.newList(r.length(v))
		for char := range strings.SplitSeq(r.text(v), "") {
			chars = append(chars, char)
		}
		return chars
	default:
		panic(r.wrongType("something to loop over", v))
	}
}

// copyOfElements is elements for a caller that will change the slice.
func (r *run) copyOfElements(v Value) []Value {
	items := r.elements(v)
	return append(r.newList(len(items)), items...)
}
