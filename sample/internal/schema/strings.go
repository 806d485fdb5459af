package schema

import (
	"fmt"
	"slices"
	"strings"

	"prism/internal/jsonvalue"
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

// stepsPerRange is about how many grammar nodes the UTF-8 forms of a range of code points take.
const stepsPerRange = 32

// class matches one of the given code points, which are in order. Inside a JSON string, it has their
// shortest spelling.
func (c *Compiler) class(ranges []grammar.Range, bare bool) *grammar.Expr {
	key := fmt.Sprint(ranges, bare)
	c.spend(len(ranges))
	if c.classes[key] != nil || !c.spend(stepsPerRange*len(ranges)) {
		return c.classes[key]
	}
	if bare {
		c.classes[key] = grammar.Class(ranges...)
		return c.classes[key]
	}
	class := grammar.Class(grammar.Without(ranges, mustQuote...)...)
	if escapes := escapesOf(ranges); escapes != nil {
		class = grammar.Choice(class, grammar.AnyText(escapes))
	}
	c.classes[key] = class
	return class
}

// escapesOf spells those of some code points that a JSON string cannot hold as they are.
func escapesOf(ranges []grammar.Range) (escapes []string) {
	for _, quoted := range mustQuote {
		for char := quoted.Lo; char <= quoted.Hi; char++ {
			if holds(ranges, char) {
				escapes = append(escapes, strings.TrimSuffix(jsonvalue.Quote(string(char))[1:], `"`))
			}
		}
	}
	return escapes
}

// textOf returns what a goal asks of a string, but for the values that it lists.
func (c *Compiler) textOf(g goal) text {
	asked := text{lengths: g.all.counts("Length"), how: g.how()}
	for _, value := range g.all.values("pattern", "format") {
		p := c.patternOf(value)
		if p == nil || slices.Contains(asked.required, p) {
			continue
		}
		asked.required = append(asked.required, p)
		if limit := formats[value.Text()].maxLength; limit > 0 && value.Key() == "format" {
			asked.lengths.max = min(asked.lengths.max, limit)
		}
	}
	for _, value := range g.excludedBy("pattern", "format") {
		if p := c.patternOf(value); p != nil {
			asked.excluded = append(asked.excluded, p)
		}
	}
	return asked
}

type stringKey struct {
	keywords string
	lengths  counts
	how      *spelling
}

// string shares one rule between all the strings that have the same keywords.
func (c *Compiler) string(g goal) *grammar.Expr {
	asked := c.textOf(g)
	var unwanted []string
	for _, value := range c.excludedValues(g, jsonvalue.String) {
		unwanted = append(unwanted, value.Text())
	}
	keywords := fmt.Sprintf("%q", unwanted)
	for _, value := range slices.Concat(g.all.values("pattern", "format"), []*node{nil}, g.excluded) {
		if value.Kind() == jsonvalue.String || value == nil { // nil stands between the two lists
			keywords += fmt.Sprintf("%s%q,", value.Key(), value.Text())
		}
		c.spend(len(keywords) / 64)
	}
	key := stringKey{keywords: keywords, lengths: asked.lengths, how: asked.how}
	if c.strings[key] == nil {
		if unwanted != nil {
			asked.excluded = append(asked.excluded, c.literalPattern(unwanted))
		}
		c.strings[key] = grammar.Sequence(asked.how.quote(), c.restOfText(asked))
	}
	return c.strings[key]
}

func (c *Compiler) restOfText(asked text) *grammar.Expr {
	if asked.required != nil || asked.excluded != nil || asked.how != jsonSpelling {
		return c.restOfMatch(asked)
	}
	return grammar.Sequence(grammar.Repeat(character, asked.lengths.min, asked.lengths.max), quoteMark)
}
