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
	order        []*rule
	classes      map[string]*grammar.Expr
	ranges       int
}

// Parse returns the language of the rule named root.
func Parse(source string) (*grammar.Expr, error) {
	p := &parser{source: source, rest: source, rules: map[string]*rule{}, classes: map[string]*grammar.Expr{}}
	for p.skipSpace(); p.rest != ""; {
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
	if p.rest != "" && (p.rest[0] <= ' ' || p.rest[0] == '#') {
		p.match(spaceSyntax)
	}
}

func (p *parser) rule(name string) *rule {
	r := p.rules[name]
	if r == nil {
		r = &rule{name: name, expr: grammar.Choice(), firstUse: p.rest}
		p.rules[name], p.order = r, append(p.order, r)
	}
	return r
}

// heading consumes "name ::=" if that comes next.
func (p *parser) heading() (name string) {
	start := p.rest
	if groups := p.match(nameSyntax); groups != nil {
		if p.skipSpace(); p.take("::=") {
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
	for more := true; more; more = p.take("|") {
		var terms []*grammar.Expr
		for p.skipSpace(); !p.atEndOfSequence(); {
			terms = append(terms, p.repetitions(p.term(depth)))
		}
		into.Add(grammar.Sequence(terms...))
	}
}

func (p *parser) atEndOfSequence() bool {
	ahead := *p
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
		if p.alternatives(group, depth+1); !p.take(")") {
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

func (p *parser) repetitions(e *grammar.Expr) *grammar.Expr {
	for depth := 0; ; depth++ {
		if depth > maxDepth {
			p.fail("repetitions nest deeper than %d", maxDepth)
		}
		switch p.skipSpace(); {
		case p.take("*"):
			e = grammar.Repeat(e, 0, grammar.Unbounded)
		case p.take("+"):
			e = grammar.Repeat(e, 1, grammar.Unbounded)
		case p.take("?"):
			e = grammar.Repeat(e, 0, 1)
		case strings.HasPrefix(p.rest, "{"):
			least, most := p.bounds()
			e = grammar.Repeat(e, least, most)
		default:
			return e
		}
	}
}

func (p *parser) bounds() (least, most int) {
	groups := p.match(boundsSyntax)
	if groups == nil || groups[2] == "" && (groups[1] == "" || groups[3] != "") {
		p.expected("{n}, {m,} or {m,n}")
		return 0, 0
	}
	// Atoi saturates, and Repeat reads huge counts as endless.
	least, _ = strconv.Atoi(cmp.Or(groups[1], "0"))
	switch {
	case groups[2] == "":
		return least, least
	case groups[3] == "":
		return least, grammar.Unbounded
	}
	if most, _ = strconv.Atoi(groups[3]); most < least {
		p.fail("the repetition %s runs backwards", groups[0])
	}
	return least, most
}

func (p *parser) class() *grammar.Expr {
	start, negated := p.rest, p.take("^")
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
		if p.ranges += len(ranges); p.ranges > maxRanges {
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

func (p *parser) character() rune {
	escaped := p.take(`\`)
	c, size := utf8.DecodeRuneInString(p.rest)
	p.rest = p.rest[size:]
	if !escaped || strings.ContainsRune(`\"[]-^'/`, c) {
		return c
	}
	if i := strings.IndexRune("nrt", c); i >= 0 {
		return rune("\n\r\t"[i])
	}
	if i := strings.IndexRune("xuU", c); i >= 0 {
		digits := 2 << i
		code, err := strconv.ParseUint(p.rest[:min(digits, len(p.rest))], 16, 32)
		if err == nil && digits <= len(p.rest) && utf8.ValidRune(rune(code)) {
			p.rest = p.rest[digits:]
			return rune(code)
		}
	}
	p.fail("bad escape %.10q", `\`+string(c)+p.rest[:min(8, len(p.rest))])
	return 0
}
