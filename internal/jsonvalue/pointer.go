package jsonvalue

import (
	"errors"
	"net/url"
	"strconv"
	"strings"
)

var (
	escapeStep   = strings.NewReplacer("~", "~0", "/", "~1")
	unescapeStep = strings.NewReplacer("~0", "~", "~1", "/")

	errNoTarget = errors.New("points at nothing in this schema")
	errNotLocal = errors.New(`must begin with "#": other documents are never fetched`)
)

// Pointer returns the value's place as a JSON pointer (RFC 6901), which is empty for the root.
func (v *Value) Pointer() string {
	if v.Parent() == nil {
		return ""
	}
	return v.parent.Pointer() + "/" + escapeStep.Replace(v.key)
}

// Path returns the value's place for a message, such as "#/properties/name".
func (v *Value) Path() string { return "#" + v.Pointer() }

// Find follows a JSON pointer from v. Its error reads on from the name of the pointer.
func (v *Value) Find(pointer string) (*Value, error) {
	steps := strings.Split(pointer, "/")
	if steps[0] != "" {
		return nil, errNoTarget
	}
	for _, step := range steps[1:] {
		v = v.child(unescapeStep.Replace(step))
	}
	if v == nil {
		return nil, errNoTarget
	}
	return v, nil
}

func (v *Value) child(step string) *Value {
	if v.Kind() != Array {
		return v.Get(step)
	}
	position, err := strconv.Atoi(step)
	if err != nil || position < 0 || position >= len(v.children) {
		return nil
	}
	return v.children[position]
}

// Resolve is Find for the value of a $ref, such as "#/$defs/a%20name".
func (v *Value) Resolve(reference string) (*Value, error) {
	pointer, isLocal := strings.CutPrefix(reference, "#")
	if !isLocal {
		return nil, errNotLocal
	}
	// Generators often leave a percent sign in a name unescaped.
	if unescaped, err := url.PathUnescape(pointer); err == nil {
		pointer = unescaped
	}
	return v.Find(pointer)
}
