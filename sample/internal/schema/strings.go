package schema

import (
	"fmt"
	"slices"

	"prism/sample/internal/grammar"
)

var (
	quoteMark = grammar.Text(`"`)
	backslash = grammar.Text(`\`)
	mustQuote = []grammar.Range{{Lo: 0, Hi: 0x1F}, {Lo: '"', Hi: '"'}, {Lo: '\\', Hi: '\\'}}

	hex       = grammar.OneOf("0123456789abcdefABCDEF")
	surrogate = grammar.OneOf("dD")
	// character is one code point: a surrogate comes only as half of a pair.
	character = grammar.Choice(
		grammar.Class(grammar.Complement(mustQuote...)...),
		grammar.Sequence(backslash, grammar.Choice(
			grammar.OneOf(`"\/bfnrt`),
			grammar.Sequence(grammar.Text("u"), grammar.OneOf("0123456789abcefABCEF"), hex, hex, hex),
			grammar.Sequence(grammar.Text("u"), surrogate, grammar.ByteRange('0', '7'), hex, hex),
			grammar.Sequence(grammar.Text("u"), surrogate, grammar.OneOf("89abAB"), hex, hex,
				grammar.Text(`\u`), surrogate, grammar.OneOf("cdefCDEF"), hex, hex),
		)),
	)
	restOfString = grammar.Sequence(grammar.Repeat(character, 0, grammar.Unbounded), quoteMark)
)

// The characters that have a short escape, and the letters after the backslash.
const (
	escapedCharacters = "\"\\\b\f\n\r\t"
	escapeLetters     = `"\bfnrt`
)

// stepsPerRange is about how many grammar nodes the UTF-8 forms of a range of code points take.
const stepsPerRange = 32

// class matches one of the given code points inside a string, in its shortest
// spelling. It leaves out the control characters that have no short escape.
func (c *Compiler) class(ranges []grammar.Range) *grammar.Expr {
	key := fmt.Sprint(ranges)
	if c.classes[key] == nil && c.spend(stepsPerRange*len(ranges)) {
		var letters []byte
		for i, escaped := range escapedCharacters {
			holdsIt := func(r grammar.Range) bool { return r.Lo <= escaped && escaped <= r.Hi }
			if slices.ContainsFunc(ranges, holdsIt) {
				letters = append(letters, escapeLetters[i])
			}
		}
		c.classes[key] = grammar.Choice(
			grammar.Class(grammar.Without(ranges, mustQuote...)...),
			grammar.Sequence(backslash, grammar.OneOf(string(letters))),
		)
	}
	c.spend(len(ranges))
	return c.classes[key]
}

// string shares one rule between all the strings that have the same keywords.
func (c *Compiler) string(all conjunction) *grammar.Expr {
	lengths := all.counts("Length")
	key := fmt.Sprint(lengths)
	for _, value := range append(all.values("pattern"), all.values("format")...) {
		if c.spend(len(value.Text()) + len(key)/16) {
			key += value.Key() + value.String()
		}
	}
	if c.strings[key] == nil {
		c.strings[key] = grammar.Sequence(quoteMark, c.restOfLimitedString(c.patterns(all), lengths))
	}
	return c.strings[key]
}

func (c *Compiler) restOfLimitedString(patterns []*pattern, lengths counts) *grammar.Expr {
	if len(patterns) > maxPatterns {
		c.refuse(patterns[maxPatterns].keyword, "is one too many for the same value")
	}
	if len(patterns) == 0 || c.err != nil {
		return grammar.Sequence(grammar.Repeat(character, lengths.min, lengths.max), quoteMark)
	}
	// Each length costs a copy of the patterns, and pydantic's URLs allow 2083.
	const longestFormatted = 512
	hasFormat := patterns[len(patterns)-1].keyword.Key() == "format" // formats come last
	if hasFormat && lengths.max != noLimit {
		lengths.max = min(lengths.max, max(lengths.min, longestFormatted))
	}
	return c.restOfMatch(patterns, lengths, spelling{oneOf: c.class, closer: quoteMark})
}
