package schema

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"prism/internal/jsonvalue"
	"prism/sample/internal/grammar"
)

const maxPatternBytes = 4096

// pattern is a regular expression. A text matches it if it fits all the parts.
type pattern struct{ parts []part }

// part is a leading lookahead, or the rest of a pattern.
type part struct {
	*program
	negated bool
}

// program is an NFA that may match anywhere in a text, unless it is anchored.
type program struct {
	*syntax.Prog
	source  string
	takes   []*characters  // for each instruction that takes a character
	matcher *regexp.Regexp // compiled if listed values need it

	interned map[string]*threads // by their contents
	reached  map[string]*threads // by the instructions that lead to them
}

var (
	anyEscape    = regexp.MustCompile(`\\u[[:xdigit:]]{4}|\\.`)
	unicodeClass = regexp.MustCompile(`\\[pP]`)
	ignoreCase   = regexp.MustCompile(`\(\?[-a-zA-Z]*i`)
	wideRange    = regexp.MustCompile(`-(?:[^[:ascii:]]|\\x)`)
)

// Regexp returns the grammar of the plain texts that a pattern matches from start to end.
func Regexp(source string) (*grammar.Expr, error) {
	c := NewCompiler(Strict)
	whole, err := c.parsePattern(source, true)
	if err != nil {
		return nil, fmt.Errorf("the pattern %w", err)
	}
	asked := text{required: []*pattern{whole}, lengths: counts{max: noLimit}, how: plainSpelling}
	expr := c.restOfMatch(asked)
	return expr, c.err
}

func anchored(source string) string { return "^(?:" + source + ")$" }

type patternKey struct {
	source   string
	isFormat bool
}

type compiledPattern struct {
	pattern *pattern
	err     error
}

// patternOf compiles the value of a pattern or format, or the name of an entry of patternProperties. It is
// nil for a format that asks nothing, and for what has been refused.
func (c *Compiler) patternOf(value *node) *pattern {
	blamed := value
	key := patternKey{source: value.Text(), isFormat: value.Key() == "format"}
	if value.Kind() != jsonvalue.String {
		blamed = value.Parent()
		key = patternKey{source: value.Key()}
	}
	if c.mode == Basic || !c.spend(len(key.source)/64) {
		return nil
	}
	compiled, known := c.patterns[key]
	if !known {
		if key.isFormat {
			compiled.pattern = c.format(key.source)
		} else {
			compiled.pattern, compiled.err = c.parsePattern(key.source, false)
		}
		c.patterns[key] = compiled
	}
	if compiled.err != nil {
		c.refuse(blamed, compiled.err.Error())
	}
	return compiled.pattern
}

// parsePattern compiles a pattern as users write it. If whole is set, it must match from start to end.
func (c *Compiler) parsePattern(source string, whole bool) (*pattern, error) {
	if len(source) > maxPatternBytes {
		return nil, errors.New("is too long")
	}
	// Go spells \u00e9 as \x{00e9}. Other escapes are matched only so that \\u is not taken for one.
	source = anyEscape.ReplaceAllStringFunc(source, func(escape string) string {
		if digits, ok := strings.CutPrefix(escape, `\u`); ok && digits != "" {
			return `\x{` + digits + `}`
		}
		return escape
	})
	lookaheads, rest := cutLookaheads(source, whole)
	if whole {
		if _, err := c.compileProgram(rest); err != nil { // on its own too, since "a)(b" parses in a group
			return nil, err
		}
		rest = anchored(rest)
	}
	p := &pattern{}
	for _, each := range append(lookaheads, lookahead{source: rest}) {
		compiled, err := c.compileProgram(each.source)
		if err != nil {
			return nil, err
		}
		p.parts = append(p.parts, part{program: compiled, negated: each.negated})
	}
	return p, nil
}

// plainPattern compiles a pattern of the compiler's own, which can fail only by its size.
func (c *Compiler) plainPattern(source string) *pattern {
	compiled, err := c.compileProgram(source)
	if err != nil {
		c.spend(maxSteps)
		return &pattern{}
	}
	return &pattern{parts: []part{{program: compiled}}}
}

// compileProgram compiles a pattern in Go's syntax.
func (c *Compiler) compileProgram(source string) (*program, error) {
	if !c.spend(parsingCost(source)) {
		return nil, fmt.Errorf("is too large: %w", c.err)
	}
	tree, err := syntax.Parse(source, syntax.Perl)
	if err != nil {
		return nil, fmt.Errorf("is not supported: %w", err)
	}
	if !c.spend(expandedSize(tree)) {
		return nil, fmt.Errorf("is too large: %w", c.err)
	}
	tree = tree.Simplify()
	nfa, _ := syntax.Compile(tree) // it never fails
	if nfa.StartCond()&syntax.EmptyBeginText == 0 {
		anyText := &syntax.Regexp{Op: syntax.OpStar, Sub: []*syntax.Regexp{{Op: syntax.OpAnyChar}}}
		nfa, _ = syntax.Compile(&syntax.Regexp{Op: syntax.OpConcat, Sub: []*syntax.Regexp{anyText, tree}})
	}
	if slices.ContainsFunc(nfa.Inst, isWordBoundary) {
		return nil, errors.New(`is not supported: it uses \b or \B`)
	}
	p := &program{
		Prog:     nfa,
		source:   source,
		takes:    make([]*characters, len(nfa.Inst)),
		interned: map[string]*threads{},
		reached:  map[string]*threads{},
	}
	usesSpaces := strings.Contains(strings.ToLower(source), `\s`)
	for i := range nfa.Inst {
		if inst := &nfa.Inst[i]; len(inst.Rune) > 0 {
			p.takes[i] = c.charactersOf(inst, usesSpaces)
		}
	}
	return p, nil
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

// matches reports whether text fits a pattern.
func (c *Compiler) matches(p *pattern, text string) bool {
	for _, part := range p.parts {
		if part.matcher == nil {
			part.matcher = regexp.MustCompile(part.source) // compileProgram has parsed it
		}
		if !c.spend(1+len(part.Inst)*len(text)/256) || part.matcher.MatchString(text) == part.negated {
			return false
		}
	}
	return true
}
