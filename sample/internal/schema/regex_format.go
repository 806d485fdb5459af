package schema

import (
	"fmt"
	"strings"
)

// The format "regex" is the syntax of ECMAScript's regular expressions under their flag u. Like every format,
// it is written as a pattern, so that it can run beside a string's other patterns and its length.

// maxRegexNesting bounds the groups within each other, since a pattern cannot count them.
const maxRegexNesting = 8

const (
	// characterEscape stands for one character, and setEscape for any of several.
	characterEscape = `\\(?:[^[:alnum:]]|[fnrtv0]|c[A-Za-z]|x[[:xdigit:]]{2}` +
		`|u[[:xdigit:]]{4}|u\{[[:xdigit:]]{1,6}\})`
	setEscape = `\\(?:[dDsSwW]|[pP]\{[\w=]+\})`

	groupName     = `<[A-Za-z_$][\w$]*>`
	groupOpening  = `\((?:\?(?:[ims]*(?:-[ims]+)?:|<?[=!]|` + groupName + `))?`
	backReference = `\\(?:[1-9]|k` + groupName + `)`
	quantifier    = `(?:(?:[*+?]|\{\d+(?:,\d*)?\})\??)?`
)

func regexSyntax() string {
	atom := `[^\\^$*+?()\[\]{}|]|` + characterEscape + `|` + setEscape + `|` + backReference +
		`|` + regexClass()
	terms := func(atom string) string { return `(?:(?:` + atom + `)` + quantifier + `|[$^|]|\\[bB])*` }
	syntax := terms(atom)
	for range maxRegexNesting {
		syntax = terms(atom + `|` + groupOpening + syntax + `\)`)
	}
	return syntax
}

// regexClass is a class in brackets. A hyphen is itself only at either end, or after a range.
func regexClass() string {
	const (
		escaped = `(?:` + characterEscape + `|\\b)`
		single  = `(?:[^\\\]-]|` + escaped + `)`
	)
	// A range must rise. That is checked where it begins in printable ASCII and has no escape.
	ranges := []string{`(?:[^ -~]|` + escaped + `)-` + single, single + `-` + escaped}
	for first := ' '; first <= '~'; first++ {
		if !strings.ContainsRune(`\]-`, first) {
			ranges = append(ranges, fmt.Sprintf(`\x%02X-[^\x00-\x%02X\\\]]`, first, first-1))
		}
	}
	return `\[\^?-?(?:` + single + `|` + setEscape + `|(?:` + strings.Join(ranges, "|") + `)-?)*-?\]`
}
