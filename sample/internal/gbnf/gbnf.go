// Package gbnf parses llama.cpp's grammar notation.
package gbnf

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"prism/sample/internal/grammar"
)

const (
	maxDepth  = 256
	maxRanges = 16384 // in all distinct character classes
)

var (
	spaceSyntax  = regexp.MustCompile(`^(?:\s|#[^\r\n]*)*`)
	nameSyntax   = regexp.MustCompile(`^[\w-]+`)
	boundsSyntax = regexp.MustCompile(`^\{\s*(\d*)\s*(,?)\s*(\d*)\s*\}`)
	tokenSyntax  = regexp.MustCompile(`^<\[(\d{1,9})\]>`)
)

type rule struct {
	name     string
	expr     *grammar.Expr
	firstUse string // the source from there on
	defined  bool
}

// parser descends recursively. After an error it has no input left, so that
// every loop ends without checking.
type parser struct {
	source, rest string
	err          error
	rules        map[string]*rule
	order        []*rule                  // by first use
	classes      map[string]*grammar.Expr // by their source
	ranges       int
}

// Parse returns the language of the rule named root.
func Parse(source string) (*grammar.Expr, error) {
	p := &parser{
		source: source, rest: source,
		rules: map[string]*rule{}, classes: map[string]*grammar.Expr{},
	}
	p.skipSpace()
	for p.rest != "" {
		p.definition()
	}
	for _, r := range p.order {
		if !r.defined {
			p.rest = r.firstUse
			p.fail("rule %q is not defined", r.name)
		}
	}
	switch {
	case p.err != nil:
		return nil, p.err
	case p.rules["root"] == nil:
		return nil, errors.New(`it has no rule named "root"`)
	}
	return p.rules["root"].expr, nil
}

func (p *parser) fail(format string, args ...any) {
	if p.err == nil {
		line := 1 + strings.Count(p.source[:len(p.source)-len(p.rest)], "\n")
		p.err = fmt.Errorf("line %d: %s", line, fmt.Sprintf(format, args...))
	}
	p.rest = ""
}

func (p *parser) expected(what string) {
	if p.rest == "" {
		p.fail("expected %s before the end", what)
	} else {
		p.fail("expected %s at %.20q", what, p.rest)
	}
}

// take consumes prefix if that comes next.
func (p *parser) take(prefix string) (found bool) {
	p.rest, found = strings.CutPrefix(p.rest, prefix)
	return found
}

// match consumes a match of syntax and returns its groups, or nil.
func (p *parser) match(syntax *regexp.Regexp) []string {
	groups := syntax.FindStringSubmatch(p.rest)
	if groups != nil {
		p.take(groups[0])
	}
	return groups
}

func (p *parser) skipSpace() {
	if p.rest != "" && (p.rest[0] <= ' ' || p.rest[0] == '#') { // spares most terms the regexp
		p.match(spaceSyntax)
	}
}

func (p *parser) rule(name string) *rule {
	r := p.rules[name]
	if r == nil {
		r = &rule{name: name, expr: grammar.Choice(), firstUse: p.rest}
		p.rules[name] = r
		p.order = append(p.order, r)
	}
	return r
}

// heading consumes "name ::=" if that comes next.
func (p *parser) heading() (name string) {
	start := p.rest
	if groups := p.match(nameSyntax); groups != nil {
		p.skipSpace()
		if p.take("::=") {
			return groups[0]
		}
	}
	p.rest = start
	return ""
}

func (p *parser) definition() {
	name := p.heading()
	if name == "" {
		p.expected(`a rule, as in "name ::= ..."`)
		return
	}
	r := p.rule(name)
	if r.defined {
		p.fail("rule %q is defined twice", name)
	}
	r.defined = true
	p.alternatives(r.expr, 0)
}

func (p *parser) alternatives(into *grammar.Expr, depth int) {
	if depth > maxDepth {
		p.fail("parentheses nest deeper than %d", maxDepth)
	}
	into.Add(p.sequence(depth))
	for p.take("|") {
		into.Add(p.sequence(depth))
	}
}

func (p *parser) sequence(depth int) *grammar.Expr {
	var terms []*grammar.Expr
	p.skipSpace()
	for !p.atEndOfSequence() {
		terms = append(terms, p.repetitions(p.term(depth)))
	}
	return grammar.Sequence(terms...)
}

func (p *parser) atEndOfSequence() bool {
	ahead := *p // a copy, so that looking for the next rule consumes nothing
	return p.rest == "" || p.rest[0] == '|' || p.rest[0] == ')' || ahead.heading() != ""
}

func (p *parser) term(depth int) *grammar.Expr {
	switch {
	case p.take(`"`):
		var text []rune
		for p.until(`"`) {
			text = append(text, p.character())
		}
		return grammar.Text(string(text))
	case p.take("["):
		return p.class()
	case p.take("."):
		return grammar.AnyCharacter
	case p.take("("):
		group := grammar.Choice()
		p.alternatives(group, depth+1)
		if !p.take(")") {
			p.expected(`")"`)
		}
		return group
	}
	if name := p.match(nameSyntax); name != nil {
		return p.rule(name[0]).expr
	}
	if token := p.match(tokenSyntax); token != nil {
		id, _ := strconv.Atoi(token[1]) // nine digits fit
		return grammar.Token(int32(id))
	}
	if p.rest[0] == '<' || p.rest[0] == '!' {
		p.fail("tokens can be given only by id, as in <[1000]>, not as %.20q", p.rest)
	}
	p.expected("a string, a character class, a rule name or a group")
	return grammar.Choice()
}

// until reports whether there is more before closer, which it consumes.
func (p *parser) until(closer string) bool {
	if p.rest == "" {
		p.expected("a closing " + closer)
		return false
	}
	return !p.take(closer)
}

// repetitions applies the operators that follow a term, and skips the space after them.
func (p *parser) repetitions(e *grammar.Expr) *grammar.Expr {
	for depth := 0; ; depth++ {
		if depth > maxDepth {
			p.fail("repetitions nest deeper than %d", maxDepth)
		}
		p.skipSpace()
		switch {
		case p.take("*"):
			e = grammar.Repeat(e, 0, grammar.Unbounded)
		case p.take("+"):
			e = grammar.Repeat(e, 1, grammar.Unbounded)
		case p.take("?"):
			e = grammar.Repeat(e, 0, 1)
		case strings.HasPrefix(p.rest, "{"):
			minCount, maxCount := p.bounds()
			e = grammar.Repeat(e, minCount, maxCount)
		default:
			return e
		}
	}
}

func (p *parser) bounds() (minCount, maxCount int) {
	var first, comma, second string
	if groups := p.match(boundsSyntax); groups != nil {
		first, comma, second = groups[1], groups[2], groups[3]
	}
	if comma == "" && (first == "" || second != "") {
		p.expected("{n}, {m,} or {m,n}")
		return 0, 0
	}
	// Atoi saturates, and Repeat reads huge counts as endless.
	minCount, _ = strconv.Atoi(cmp.Or(first, "0"))
	switch {
	case comma == "":
		return minCount, minCount
	case second == "":
		return minCount, grammar.Unbounded
	}
	maxCount, _ = strconv.Atoi(second)
	if maxCount < minCount {
		p.fail("the repetition {%s,%s} runs backwards", first, second)
	}
	return minCount, maxCount
}

func (p *parser) class() *grammar.Expr {
	start := p.rest
	negated := p.take("^")
	var ranges []grammar.Range
	for p.until("]") {
		lo := p.character()
		hi := lo
		if !strings.HasPrefix(p.rest, "-]") && p.take("-") {
			hi = p.character()
		}
		if hi < lo {
			p.fail("the range %q-%q runs backwards", lo, hi)
		}
		ranges = append(ranges, grammar.Range{Lo: lo, Hi: hi})
	}
	source := start[:len(start)-len(p.rest)]
	if p.classes[source] == nil {
		p.ranges += len(ranges)
		if p.ranges > maxRanges {
			p.fail("the character classes hold more than %d ranges", maxRanges)
			return grammar.Choice()
		}
		if negated {
			ranges = grammar.Complement(ranges...)
		}
		p.classes[source] = grammar.Class(ranges...)
	}
	return p.classes[source]
}

// What the letter after a backslash stands for: a character, or a number of hexadecimal digits.
var (
	controlEscapes = map[rune]rune{'n': '\n', 'r': '\r', 't': '\t'}
	hexEscapes     = map[rune]int{'x': 2, 'u': 4, 'U': 8}
)

func (p *parser) character() rune {
	escaped := p.take(`\`)
	c, size := utf8.DecodeRuneInString(p.rest)
	p.rest = p.rest[size:]
	if !escaped || strings.ContainsRune(`\"[]-^'/`, c) {
		return c
	}
	if control, ok := controlEscapes[c]; ok {
		return control
	}
	if digits, ok := hexEscapes[c]; ok && digits <= len(p.rest) {
		code, err := strconv.ParseUint(p.rest[:digits], 16, 32)
		if err == nil && utf8.ValidRune(rune(code)) {
			p.rest = p.rest[digits:]
			return rune(code)
		}
	}
	p.fail("bad escape %.10q", `\`+string(c)+p.rest[:min(8, len(p.rest))])
	return 0
}
