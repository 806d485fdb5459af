package schema

import (
	"cmp"
	"regexp"
	"regexp/syntax"
	"slices"
	"unicode"

	"prism/sample/internal/grammar"
)

const maxPatternBytes = 4096

// pattern is a regular expression as an NFA over whole strings.
type pattern struct {
	source  string
	program *syntax.Prog
	matcher *regexp.Regexp // compiled if listed values need it
}

// rewrites holds equivalents of common patterns that use lookahead.
var rewrites = map[string]string{
	`^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$`: `^[+-]?(?:\d+\.?\d*|\.\d+)$`, // pydantic's Decimal
}

var unicodeEscape = regexp.MustCompile(`\\u[[:xdigit:]]{4}|\\.`)

func (c *Compiler) pattern(all conjunction) *pattern {
	value := c.only(all, "pattern")
	if value == nil {
		return nil
	}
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
	return &pattern{source: source, program: program}
}

// expandedSize estimates the instructions that a tree compiles to.
func expandedSize(tree *syntax.Regexp) int {
	size := 1 + len(tree.Rune)/2
	for _, sub := range tree.Sub {
		size += expandedSize(sub)
	}
	return min(size*max(tree.Min, tree.Max, 1), maxSteps+1)
}

// matches reports whether text fits a pattern, if there is one.
func (c *Compiler) matches(p *pattern, text string) bool {
	if p == nil {
		return true
	}
	if p.matcher == nil {
		p.matcher = regexp.MustCompile(p.source) // compilePattern has parsed it
	}
	return c.spend(len(p.program.Inst)*len(text)/64) && p.matcher.MatchString(text)
}

// restOfMatch matches a string that fits the pattern and has from least to most
// characters, with its closing quote. There is a rule for each place in the NFA
// and each length that matters.
func (c *Compiler) restOfMatch(p *pattern, least, most int) *grammar.Expr {
	type place struct {
		pc     uint32
		length int
		ended  bool // past a $
	}
	counted := most
	if most == noLimit {
		counted = max(least, 1)
	}
	rules, classes := map[place]*grammar.Expr{}, map[uint32]*grammar.Expr{}
	var queue []place
	rule := func(at place) *grammar.Expr {
		if rules[at] == nil {
			rules[at], queue = grammar.Choice(), append(queue, at)
		}
		return rules[at]
	}
	start := rule(place{pc: uint32(p.program.Start)})
	for ; len(queue) > 0 && c.spend(1); queue = queue[1:] {
		at := queue[0]
		inst := &p.program.Inst[at.pc]
		switch next := (place{inst.Out, at.length, at.ended}); inst.Op {
		case syntax.InstFail:
		case syntax.InstMatch:
			if at.length >= least {
				rules[at].Add(quoteMark)
			}
		case syntax.InstAlt, syntax.InstAltMatch:
			rules[at].Add(rule(next), rule(place{inst.Arg, at.length, at.ended}))
		case syntax.InstCapture, syntax.InstNop:
			rules[at].Add(rule(next))
		case syntax.InstEmptyWidth:
			begins := syntax.EmptyOp(inst.Arg)&(syntax.EmptyBeginText|syntax.EmptyBeginLine) != 0
			if next.ended = at.ended || !begins; !begins || at.length == 0 {
				rules[at].Add(rule(next))
			}
		default:
			if classes[at.pc] == nil {
				classes[at.pc] = c.class(rangesOf(inst))
			}
			if next.length = min(at.length+1, counted); !at.ended && at.length < most {
				rules[at].Add(grammar.Sequence(classes[at.pc], rule(next)))
			}
		}
	}
	return start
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
