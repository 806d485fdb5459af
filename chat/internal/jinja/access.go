package jinja

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// dot is object.name: an attribute or method if there is one, else an item.
func (r *run) dot(object, name Value) Value {
	if value, ok := r.attribute(object, name); ok {
		return value
	}
	if value, ok := r.item(object, name); ok {
		return value
	}
	return r.missing(object, name)
}

// index is object[key], which tries the two in the other order. So of a schema that has the key "items",
// schema.items is the method and schema["items"] the value; without that key, both are the method.
func (r *run) index(object, key Value) Value {
	if value, ok := r.item(object, key); ok {
		return value
	}
	if value, ok := r.attribute(object, key); ok {
		return value
	}
	return r.missing(object, key)
}

func (r *run) missing(object, key Value) Value {
	if is[undefined](object) {
		panic(r.failure("the template reads a field or an item of %s", describe(object)))
	}
	if !is[string](key) {
		return undefined{}
	}
	return undefined{key}
}

func (r *run) attribute(object, key Value) (Value, bool) {
	name, ok := key.(string)
	if !ok {
		return nil, false
	}
	r.scan(name)
	switch object := object.(type) {
	case *namespace:
		return r.get(&object.attributes, key)
	case *loop:
		return object.attribute(r, name)
	}
	method := methodOf(object, name)
	if method == nil {
		return nil, false
	}
	return function(func(r *run, args arguments) Value { return method(r, object, args) }), true
}

func (r *run) item(object, key Value) (Value, bool) {
	if dict, ok := object.(*Dict); ok {
		return r.get(dict, key)
	}
	i, ok := asInteger(key)
	items, isSequence := asSequence(object)
	text, isText := asText(object)
	if !ok || !isSequence && !isText {
		return nil, false
	}
	length := r.length(object)
	if i < 0 {
		i += length
	}
	switch {
	case i < 0 || i >= length:
		return nil, false
	case isText:
		return substring(text, i, 1), true
	default:
		return items[i], true
	}
}

// path follows a filter's attribute argument, such as "function.name". None leads to the item itself.
func (r *run) path(item, attribute Value) Value {
	if attribute == nil {
		return item
	}
	text, ok := asText(attribute)
	if !ok {
		return r.index(item, attribute)
	}
	r.decode(text)
	for step := range strings.SplitSeq(text, ".") {
		if step != "" && strings.Trim(step, "0123456789") == "" {
			item = r.index(item, parseNumber(step))
		} else {
			item = r.index(item, step)
		}
	}
	return item
}

// substring counts in characters.
func substring(text string, first, count int) string {
	text = text[byteOffset(text, first):]
	return text[:byteOffset(text, count)]
}

func byteOffset(text string, chars int) int {
	for offset := range text {
		if chars == 0 {
			return offset
		}
		chars--
	}
	return len(text)
}

// sliceBounds are integers, or nil where a slice leaves one out.
type sliceBounds struct{ start, stop, stride Value }

// A span is count positions that lie stride apart.
type span struct{ first, count, stride int }

// resolve applies Python's rules to the bounds of a slice of length items.
func (b sliceBounds) resolve(r *run, length int) span {
	stride := 1
	if b.stride != nil {
		stride = r.integer(b.stride)
	}
	if stride == 0 {
		panic(r.failure("a slice's step is zero"))
	}
	from, to := 0, length // the whole, which going backwards ends before item 0
	if stride < 0 {
		from, to = length-1, -1
	}
	position := func(bound Value, fallback int) int {
		if bound == nil {
			return fallback
		}
		i := r.integer(bound)
		if i < 0 {
			i += length
		}
		return min(max(i, min(from, to)), max(from, to))
	}
	first := position(b.start, from)
	return span{first: first, count: int(countStrides(first, position(b.stop, to), stride)), stride: stride}
}

func pick[T any](r *run, items []T, s span) []T {
	if s.stride == 1 {
		return slices.Clip(items[s.first : s.first+s.count]) // Values never change, so they can share.
	}
	r.allocate(s.count, valueBytes)
	picked := make([]T, s.count)
	for i := range picked {
		picked[i] = items[s.first+i*s.stride]
	}
	return picked
}

func (r *run) slice(object Value, bounds sliceBounds) Value {
	switch items := object.(type) {
	case []Value:
		return pick(r, items, bounds.resolve(r, len(items)))
	case tuple:
		return tuple(pick(r, items, bounds.resolve(r, len(items))))
	case string, markup:
		text := r.text(object)
		s := bounds.resolve(r, r.length(object))
		if s.stride == 1 {
			return substring(text, s.first, s.count)
		}
		r.allocate(len(text), utf8.UTFMax+1) // the characters and the result
		return string(pick(r, []rune(text), s))
	default:
		panic(r.wrongType("a list or a string to slice", object))
	}
}
