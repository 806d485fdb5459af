package schema

import (
	"cmp"
	"errors"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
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
	anyEscape    = regexp.MustCompile(`\\u[[:xdigit:]]{4}|\\.`)
	unicodeClass = regexp.MustCompile(`\\[pP]`)
	ignoreCase   = regexp.MustCompile(`\(\?[-a-zA-Z]*i`)
	wideRange    = regexp.MustCompile(`-(?:[^[:ascii:]]|\\x)`)
)

// Regexp returns the grammar of the plain texts that a pattern matches from start to end.
func Regexp(source string) (*grammar.Expr, error) {
	c := NewCompiler()
	c.pattern(nil, source) // checked on its own too, since "a)(b" would parse inside a group
	whole := c.pattern(nil, anchored(source))
	if refusal, ok := errors.AsType[*KeywordError](c.err); ok {
		return nil, errors.New("the pattern " + refusal.Reason)
	}
	if c.err != nil {
		return nil, c.err
	}
	plain := spelling{closer: empty, oneOf: func(ranges []grammar.Range) *grammar.Expr {
		c.spend(stepsPerRange * len(ranges))
		return grammar.Class(ranges...)
	}}
	expr := c.restOfMatch([]*pattern{whole}, counts{max: noLimit}, plain)
	return expr, c.err
}

func anchored(source string) string { return "^(?:" + source + ")$" }

// patterns compiles every pattern, and then every format, that applies to a string.
func (c *Compiler) patterns(all conjunction) (patterns []*pattern) {
	for _, value := range all.values("pattern") {
		patterns = append(patterns, c.pattern(value, value.Text()))
	}
	for _, name := range all.values("format") {
		patterns = append(patterns, c.format(name))
	}
	return slices.DeleteFunc(patterns, func(p *pattern) bool { return p == nil })
}

// pattern compiles a pattern as users write it. Errors are laid to the keyword that has the given value.
func (c *Compiler) pattern(value *node, source string) *pattern {
	if len(source) > maxPatternBytes {
		c.refuse(value, "is too long")
		return nil
	}
	source = cmp.Or(rewrites[source], source)
	// Go spells \u00e9 as \x{00e9}. Other escapes are matched only so that \\u is not taken for one.
	source = anyEscape.ReplaceAllStringFunc(source, func(escape string) string {
		if digits, ok := strings.CutPrefix(escape, `\u`); ok && digits != "" {
			return `\x{` + digits + `}`
		}
		return escape
	})
	return c.compilePattern(value, source)
}

// compilePattern compiles a pattern in Go's syntax.
func (c *Compiler) compilePattern(value *node, source string) *pattern {
	if !c.spend(parsingCost(source)) {
		return nil
	}
	tree, err := syntax.Parse(source, syntax.Perl)
	if err != nil {
		c.refuse(value, "is not supported: "+err.Error())
		return nil
	}
	if !c.spend(expandedSize(tree)) {
		return nil
	}
	// A pattern may match anywhere in the string, unless it is anchored.
	anyText := &syntax.Regexp{Op: syntax.OpStar, Sub: []*syntax.Regexp{{Op: syntax.OpAnyChar}}}
	whole := &syntax.Regexp{Op: syntax.OpConcat, Sub: []*syntax.Regexp{anyText, tree.Simplify(), anyText}}
	program, _ := syntax.Compile(whole) // it never fails
	if slices.ContainsFunc(program.Inst, isWordBoundary) {
		c.refuse(value, `is not supported: it uses \b or \B`)
	}
	return &pattern{keyword: value, source: source, program: program}
}

func isWordBoundary(inst syntax.Inst) bool {
	const boundaries = syntax.EmptyWordBoundary | syntax.EmptyNoWordBoundary
	return inst.Op == syntax.InstEmptyWidth && syntax.EmptyOp(inst.Arg)&boundaries != 0
}

// parsingCost estimates the steps that syntax.Parse takes, since it cannot be interrupted.
func parsingCost(source string) int {
	cost := len(source) + 1024*len(unicodeClass.FindAllStringIndex(source, -1))
	if ignoreCase.MatchString(source) { // the parser folds a range one code point at a time
		cost += maxSteps / 64 * len(wideRange.FindAllStringIndex(source, -1))
	}
	return cost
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
		{Lo: 0x85, Hi: 0x85}, {Lo: 0xA0, Hi: 0xA0}, {Lo: 0x1680, Hi: 0x1680}, {Lo: 0x2000, Hi: 0x200A},
		{Lo: 0x2028, Hi: 0x2029}, {Lo: 0x202F, Hi: 0x202F}, {Lo: 0x205F, Hi: 0x205F},
		{Lo: 0x3000, Hi: 0x3000}, {Lo: 0xFEFF, Hi: 0xFEFF},
	}
)

// rangesOf returns the code points that an instruction takes, in both dialects.
func rangesOf(inst *syntax.Inst) (ranges []grammar.Range) {
	if inst.Op == syntax.InstRuneAnyNotNL {
		return grammar.Complement(lineBreaks...)
	}
	if len(inst.Rune) == 1 {
		return rangesOfLiteral(inst.Rune[0], syntax.Flags(inst.Arg)&syntax.FoldCase != 0)
	}
	for pair := range slices.Chunk(inst.Rune, 2) {
		ranges = append(ranges, grammar.Range{Lo: pair[0], Hi: pair[1]})
	}
	mayExcludeSpaces := inst.MatchRune(unicode.MaxRune) && !inst.MatchRune(' ') // as \S and [^\s,] do
	if mayExcludeSpaces {
		return grammar.Without(ranges, wideSpaces...)
	}
	return ranges
}

func rangesOfLiteral(literal rune, anyCase bool) []grammar.Range {
	ranges := []grammar.Range{{Lo: literal, Hi: literal}}
	// SimpleFold goes round the cases of a letter.
	for r := unicode.SimpleFold(literal); anyCase && r != literal; r = unicode.SimpleFold(r) {
		ranges = append(ranges, grammar.Range{Lo: r, Hi: r})
	}
	return ranges
}
