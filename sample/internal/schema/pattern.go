package schema

import (
	"cmp"
	"errors"
	"regexp"
	"regexp/syntax"
	"slices"
	"unicode"

	"prism/sample/internal/grammar"
)

const maxPatternBytes = 4096

// pattern is a regular expression as an NFA over whole strings.
type pattern struct {
	keyword *node
	source  string
	program *syntax.Prog
	matcher *regexp.Regexp // compiled if listed values need it
}

// rewrites holds equivalents of common patterns that use lookahead.
var rewrites = map[string]string{
	`^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$`: `^[+-]?(?:\d+\.?\d*|\.\d+)$`, // pydantic's Decimal
}

var (
	unicodeEscape = regexp.MustCompile(`\\u[[:xdigit:]]{4}|\\.`)
	unicodeClass  = regexp.MustCompile(`\\[pP]`)
	ignoreCase    = regexp.MustCompile(`\(\?[-a-zA-Z]*i`)
	wideRange     = regexp.MustCompile(`-(?:[^[:ascii:]]|\\x)`)
)

// Regexp returns the grammar of the plain texts that a pattern matches from start to end.
func Regexp(source string) (*grammar.Expr, error) {
	var c Compiler
	// The pattern is checked on its own first, since "a)(b" would parse inside the group.
	c.pattern(&node{parent: &node{}, text: source})
	whole := c.pattern(&node{parent: &node{}, text: "^(?:" + source + ")$"})
	if refusal, ok := errors.AsType[*KeywordError](c.err); ok {
		return nil, errors.New("the pattern " + refusal.Reason)
	}
	if c.err != nil {
		return nil, c.err
	}
	plain := spelling{closer: empty, oneOf: func(ranges []grammar.Range) *grammar.Expr {
		c.spend(32 * len(ranges))
		return grammar.Class(ranges...)
	}}
	expr := c.restOfMatch([]*pattern{whole}, 0, noLimit, plain)
	return expr, c.err
}

// patterns compiles every pattern and format that applies to a string.
func (c *Compiler) patterns(all conjunction) (patterns []*pattern) {
	for _, value := range all.values("pattern") {
		patterns = append(patterns, c.pattern(value))
	}
	for _, name := range all.values("format") {
		patterns = append(patterns, c.format(name))
	}
	return slices.DeleteFunc(patterns, func(p *pattern) bool { return p == nil })
}

func (c *Compiler) pattern(value *node) *pattern {
	if len(value.text) > maxPatternBytes {
		c.refuse(value, "is too long")
		return nil
	}
	source := unicodeEscape.ReplaceAllStringFunc(cmp.Or(rewrites[value.text], value.text), func(escape string) string {
		if escape[1] != 'u' || len(escape) == 2 {
			return escape
		}
		return `\x{` + escape[2:] + `}`
	})
	return c.compilePattern(value, source)
}

func (c *Compiler) compilePattern(keyword *node, source string) *pattern {
	cost := len(source) + 1024*len(unicodeClass.FindAllStringIndex(source, -1))
	if ignoreCase.MatchString(source) { // the parser folds a range one code point at a time
		cost += maxSteps / 64 * len(wideRange.FindAllStringIndex(source, -1))
	}
	if !c.spend(cost) {
		return nil
	}
	tree, err := syntax.Parse(source, syntax.Perl)
	if err != nil {
		c.refuse(keyword, "is not supported: "+err.Error())
		return nil
	}
	if !c.spend(expandedSize(tree)) {
		return nil
	}
	// A pattern may match anywhere in the string, unless it is anchored.
	anyText := &syntax.Regexp{Op: syntax.OpStar, Sub: []*syntax.Regexp{{Op: syntax.OpAnyChar}}}
	program, _ := syntax.Compile(&syntax.Regexp{Op: syntax.OpConcat, Sub: []*syntax.Regexp{anyText, tree.Simplify(), anyText}})
	for _, inst := range program.Inst {
		if inst.Op == syntax.InstEmptyWidth && syntax.EmptyOp(inst.Arg)&(syntax.EmptyWordBoundary|syntax.EmptyNoWordBoundary) != 0 {
			c.refuse(keyword, `is not supported: it uses \b or \B`)
		}
	}
	return &pattern{keyword: keyword, source: source, program: program}
}

// expandedSize estimates the instructions that a tree compiles to.
func expandedSize(tree *syntax.Regexp) int {
	size := 1 + len(tree.Rune)/2
	for _, sub := range tree.Sub {
		size += expandedSize(sub)
	}
	return min(size*max(tree.Min, tree.Max, 1), maxSteps+1)
}

// matches reports whether text fits all the patterns.
func (c *Compiler) matches(patterns []*pattern, text string) bool {
	for _, p := range patterns {
		if p.matcher == nil {
			p.matcher = regexp.MustCompile(p.source) // compilePattern has parsed it
		}
		if !c.spend(1+len(p.program.Inst)*len(text)/64) || !p.matcher.MatchString(text) {
			return false
		}
	}
	return true
}

// Go's . and \S match more than those of ECMAScript, the standard's dialect.
var (
	lineBreaks = []grammar.Range{{Lo: '\n', Hi: '\n'}, {Lo: '\r', Hi: '\r'}, {Lo: 0x2028, Hi: 0x2029}}
	wideSpaces = []grammar.Range{
		{Lo: 0x85, Hi: 0x85}, {Lo: 0xA0, Hi: 0xA0}, {Lo: 0x1680, Hi: 0x1680}, {Lo: 0x2000, Hi: 0x200A}, {Lo: 0x2028, Hi: 0x2029},
		{Lo: 0x202F, Hi: 0x202F}, {Lo: 0x205F, Hi: 0x205F}, {Lo: 0x3000, Hi: 0x3000}, {Lo: 0xFEFF, Hi: 0xFEFF},
	}
)

func rangesOf(inst *syntax.Inst) (ranges []grammar.Range) {
	if inst.Op == syntax.InstRuneAnyNotNL {
		return grammar.Complement(lineBreaks...)
	}
	if len(inst.Rune) == 1 {
		for r := inst.Rune[0]; ; {
			ranges = append(ranges, grammar.Range{Lo: r, Hi: r})
			if r = unicode.SimpleFold(r); r == inst.Rune[0] || syntax.Flags(inst.Arg)&syntax.FoldCase == 0 {
				return ranges
			}
		}
	}
	for pair := range slices.Chunk(inst.Rune, 2) {
		ranges = append(ranges, grammar.Range{Lo: pair[0], Hi: pair[1]})
	}
	if inst.MatchRune(unicode.MaxRune) && !inst.MatchRune(' ') {
		return grammar.Without(ranges, wideSpaces...)
	}
	return ranges
}
