package jsonvalue

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
)

// The limits of a Parser that sets none.
const (
	DefaultMaxDepth  = 256
	DefaultMaxValues = 250_000
)

// maxSearched is the number of members up to which an object is searched instead of indexed.
const maxSearched = 8

// A Parser reads JSON texts. Its zero value is ready to use.
type Parser struct {
	// MaxDepth limits how deep arrays and objects nest, so that callers may recurse freely.
	MaxDepth int
	// MaxValues limits the values in all the texts that this Parser reads, since a value takes far more
	// memory than its text.
	MaxValues int
	// UniqueKeys refuses an object that repeats a key. Otherwise the last value takes the place of the
	// first, as in Python and JavaScript.
	UniqueKeys bool
	// Edit, if set, changes each string and key as it is read.
	Edit func(string) string

	values int
}

// Parse reads one JSON text within the default limits.
func Parse(data []byte) (*Value, error) { return new(Parser).Parse(data) }

// Parse reads one JSON text. The result shares no memory with data.
func (p *Parser) Parse(data []byte) (*Value, error) {
	if err := CheckText(data); err != nil {
		return nil, err
	}
	if !json.Valid(data) {
		// Only Unmarshal says what is wrong.
		return nil, fmt.Errorf("not JSON: %w", json.Unmarshal(data, new(json.RawMessage)))
	}
	r := reader{Parser: p, rest: string(data)}
	root := new(Value)
	if err := r.read(root, 0); err != nil {
		return nil, err
	}
	return root, nil
}

// A reader walks a text that is known to be valid, so it checks no syntax.
type reader struct {
	*Parser
	rest string
}

// read fills v, which lies within depth arrays and objects, with the next value.
func (r *reader) read(v *Value, depth int) error {
	r.values++
	if limit := cmp.Or(r.MaxValues, DefaultMaxValues); r.values > limit {
		return fmt.Errorf("there are over %d JSON values", limit)
	}
	v.id = int32(r.values)
	switch r.peek() {
	case '[':
		v.kind = Array
		return r.readChildren(v, depth+1)
	case '{':
		v.kind = Object
		return r.readChildren(v, depth+1)
	case '"':
		v.kind = String
		v.text = r.readString()
		return nil
	case 'n':
		v.kind = Null
	case 't', 'f':
		v.kind = Boolean
	default:
		v.kind = Number
	}
	v.text = r.readLiteral()
	return nil
}

// peek skips spaces and separators, and returns the byte after them.
func (r *reader) peek() byte {
	r.rest = strings.TrimLeft(r.rest, " \t\r\n,:")
	return r.rest[0]
}

func (r *reader) take(length int) string {
	taken := r.rest[:length]
	r.rest = r.rest[length:]
	return taken
}

func (r *reader) readLiteral() string {
	length := strings.IndexAny(r.rest, " \t\r\n,]}")
	if length < 0 {
		length = len(r.rest)
	}
	return r.take(length)
}

func (r *reader) readString() string {
	end := 1
	hasEscapes := false
	for r.rest[end] != '"' {
		if r.rest[end] == '\\' {
			hasEscapes = true
			end++
		}
		end++
	}
	quoted := r.take(end + 1)
	text := quoted[1:end]
	if hasEscapes {
		text = unquote(quoted)
	}
	if r.Edit != nil {
		return r.Edit(text)
	}
	return text
}

func unquote(quoted string) string {
	var text string
	_ = json.Unmarshal([]byte(quoted), &text) // It is a valid string.
	return text
}

func (r *reader) readChildren(parent *Value, depth int) error {
	if limit := cmp.Or(r.MaxDepth, DefaultMaxDepth); depth > limit {
		return fmt.Errorf("the JSON nests deeper than %d", limit)
	}
	r.take(1) // the opening bracket
	for r.peek() != ']' && r.peek() != '}' {
		child := &Value{parent: parent}
		if parent.kind == Object {
			child.key = r.readString()
		} else {
			child.key = strconv.Itoa(len(parent.children))
		}
		if err := r.read(child, depth); err != nil {
			return err
		}
		switch earlier := parent.position(child.key); {
		case earlier < 0:
			parent.add(child)
		case r.UniqueKeys:
			return fmt.Errorf("%.200s appears twice", child.Path())
		default:
			parent.children[earlier] = child
		}
	}
	r.take(1) // the closing bracket
	return nil
}

func (v *Value) add(child *Value) {
	v.children = append(v.children, child)
	if v.kind != Object || len(v.children) <= maxSearched {
		return
	}
	if v.byKey == nil {
		v.byKey = map[string]int{}
	}
	for position := len(v.byKey); position < len(v.children); position++ {
		v.byKey[v.children[position].key] = position
	}
}
