package jsonvalue

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

const escapeBytes = len(`\u0000`)

// CheckText refuses the JSON that encoding/json would silently alter: bytes that are not UTF-8, and escapes
// of half a surrogate pair. It checks no syntax.
func CheckText(data []byte) error {
	if !utf8.Valid(data) {
		return errors.New("the JSON is not UTF-8")
	}
	for {
		start := bytes.IndexByte(data, '\\')
		if start < 0 {
			return nil
		}
		data = data[start:]
		unit := escapedUnit(data)
		if !utf16.IsSurrogate(unit) {
			data = data[min(2, len(data)):] // The escaped byte may itself be a backslash.
			continue
		}
		if utf16.DecodeRune(unit, escapedUnit(data[escapeBytes:])) == unicode.ReplacementChar {
			return fmt.Errorf("the JSON holds %s, which is half of a surrogate pair", data[:escapeBytes])
		}
		data = data[2*escapeBytes:]
	}
}

// escapedUnit returns the UTF-16 code unit of the \u escape that data starts with, or 0.
func escapedUnit(data []byte) rune {
	if len(data) < escapeBytes || !bytes.HasPrefix(data, []byte(`\u`)) {
		return 0
	}
	unit, err := strconv.ParseUint(string(data[2:escapeBytes]), 16, 16)
	if err != nil {
		return 0
	}
	return rune(unit)
}
