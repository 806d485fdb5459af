package jsonvalue

import (
	"fmt"
	"unicode/utf8"
)

// String returns the value as JSON on one line, as models write it: with a space after each comma and
// colon, and no needless escapes. It is empty for a missing value.
func (v *Value) String() string { return string(v.appendTo(nil)) }

func (v *Value) appendTo(out []byte) []byte {
	switch v.Kind() {
	case String:
		return AppendQuoted(out, v.text)
	case Array:
		return append(v.appendChildren(append(out, '[')), ']')
	case Object:
		return append(v.appendChildren(append(out, '{')), '}')
	default:
		return append(out, v.Text()...)
	}
}

func (v *Value) appendChildren(out []byte) []byte {
	for i, child := range v.children {
		if i > 0 {
			out = append(out, ", "...)
		}
		if v.kind == Object {
			out = AppendQuoted(out, child.key)
			out = append(out, ": "...)
		}
		out = child.appendTo(out)
	}
	return out
}

// Quote returns text as a JSON string. Unlike encoding/json, it escapes no more than JSON demands.
func Quote(text string) string { return string(AppendQuoted(make([]byte, 0, len(text)+2), text)) }

var shortEscapes = [...]string{
	'"': `\"`, '\\': `\\`, '\b': `\b`, '\f': `\f`, '\n': `\n`, '\r': `\r`, '\t': `\t`,
}

// AppendQuoted appends what Quote returns.
func AppendQuoted(out []byte, text string) []byte {
	out = append(out, '"')
	for _, char := range text {
		switch {
		case char > '\\':
			out = utf8.AppendRune(out, char) // A byte that is not UTF-8 has become U+FFFD.
		case shortEscapes[char] != "":
			out = append(out, shortEscapes[char]...)
		case char < ' ':
			out = fmt.Appendf(out, `\u%04x`, char)
		default:
			out = append(out, byte(char))
		}
	}
	return append(out, '"')
}
