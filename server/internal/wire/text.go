package wire

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// checkText refuses JSON with bytes that are not UTF-8, or with an escape for half of a surrogate pair.
// encoding/json would silently make U+FFFD of either.
func checkText(data []byte) error {
	if !utf8.Valid(data) {
		return errors.New("the JSON is not UTF-8")
	}
	for {
		at := bytes.IndexByte(data, '\\')
		if at < 0 {
			return nil
		}
		first, rest := cutEscape(data[at:])
		data = rest
		if !utf16.IsSurrogate(first) {
			continue
		}
		second, rest := cutEscape(data)
		data = rest
		if utf16.DecodeRune(first, second) == utf8.RuneError {
			return fmt.Errorf(`the JSON is not UTF-8: \u%04x is half of a surrogate pair`, first)
		}
	}
}

// cutEscape removes an escape from the start of data. It returns the number in a \u escape, and otherwise 0.
func cutEscape(data []byte) (unit rune, rest []byte) {
	const length = len(`\u0000`)
	if len(data) >= length && bytes.HasPrefix(data, []byte(`\u`)) {
		number, _ := strconv.ParseUint(string(data[2:length]), 16, 16) // Bad digits are the parser's to find.
		return rune(number), data[length:]
	}
	return 0, data[min(len(`\n`), len(data)):]
}
