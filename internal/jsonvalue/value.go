// Package jsonvalue reads JSON into a tree that keeps what encoding/json drops: the order of an object's
// members, which is the order in which a model sees and writes them, and every digit of a number.
package jsonvalue

import (
	"slices"
	"strconv"
)

// Kind is the type of a value.
type Kind uint8

// The kinds of value. Missing is the kind of a nil *Value.
const (
	Missing Kind = iota
	Null
	Boolean
	Number
	String
	Array
	Object
)

var kindNames = [...]string{"missing", "null", "boolean", "number", "string", "array", "object"}

// String returns the kind's name in JSON Schema.
func (k Kind) String() string { return kindNames[k] }

// Value is an immutable JSON value that knows its place in its document. A nil *Value stands for one that
// is missing, and all methods accept it, so look-ups can be chained without checks.
type Value struct {
	kind     Kind
	id       int32
	text     string
	key      string
	parent   *Value
	children []*Value
	byKey    map[string]int // positions in children; nil while a search is cheaper
}

// Kind returns the value's type.
func (v *Value) Kind() Kind {
	if v == nil {
		return Missing
	}
	return v.kind
}

// Text returns the content of a string, or a number, boolean or null as it was written. It is empty for
// the other kinds.
func (v *Value) Text() string {
	if v == nil {
		return ""
	}
	return v.text
}

// IsBoolean reports whether the value is the given boolean.
func (v *Value) IsBoolean(want bool) bool {
	return v.Kind() == Boolean && v.text == strconv.FormatBool(want)
}

// IsString reports whether the value is the given string.
func (v *Value) IsString(want string) bool { return v.Kind() == String && v.text == want }

// ID returns a number above zero that no other value from the same Parser has. IDs rise in reading order.
func (v *Value) ID() int {
	if v == nil {
		return 0
	}
	return int(v.id)
}

// Parent returns the array or object that holds the value, or nil for the root.
func (v *Value) Parent() *Value {
	if v == nil {
		return nil
	}
	return v.parent
}

// Key returns the value's name in its object, or its position in its array in decimal.
func (v *Value) Key() string {
	if v == nil {
		return ""
	}
	return v.key
}

// Children returns the elements of an array or the members of an object, in the order written. The caller
// must not change the slice.
func (v *Value) Children() []*Value {
	if v == nil {
		return nil
	}
	return v.children
}

// Keys returns the names of an object's members in the order written, and nil for any other kind.
func (v *Value) Keys() []string {
	if v.Kind() != Object {
		return nil
	}
	keys := make([]string, len(v.children))
	for i, member := range v.children {
		keys[i] = member.key
	}
	return keys
}

// Get follows keys through nested objects, and returns nil if one of them is missing.
func (v *Value) Get(keys ...string) *Value {
	for _, key := range keys {
		position := v.position(key)
		if position < 0 {
			return nil
		}
		v = v.children[position]
	}
	return v
}

// position returns where among the children the member with this key is, or -1.
func (v *Value) position(key string) int {
	if v.Kind() != Object {
		return -1
	}
	if v.byKey == nil {
		return slices.IndexFunc(v.children, func(member *Value) bool { return member.key == key })
	}
	if position, ok := v.byKey[key]; ok {
		return position
	}
	return -1
}
