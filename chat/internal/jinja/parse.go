package jinja

import "slices"

// A parser builds a template's tree by recursive descent.
type parser struct {
	tokens   []token // those not yet read; the last is endOfTemplate
	nesting  int
	inLoop   bool // whether break and continue have a loop to act on
	literals map[string]bool
}

func (p *parser) peek() token { return p.tokens[0] }

func (p *parser) next() token {
	t := p.tokens[0]
	if t.kind != endOfTemplate {
		p.tokens = p.tokens[1:]
	}
	return t
}

// is reports whether the token is one of the given symbols or keywords.
func (t token) is(words ...string) bool {
	return (t.kind == symbolToken || t.kind == nameToken) && slices.Contains(words, t.text)
}

// follows reports whether the next two tokens are these.
func (p *parser) follows(first, second string) bool {
	return p.peek().is(first) && p.tokens[1].is(second)
}

func (p *parser) accept(word string) bool {
	found := p.peek().is(word)
	if found {
		p.next()
	}
	return found
}

func (p *parser) expect(word string) {
	if !p.accept(word) {
		panic(p.unexpected(`"` + word + `"`))
	}
}

func (p *parser) name() string {
	if p.peek().kind != nameToken {
		panic(p.unexpected("a name"))
	}
	return p.next().text
}

func (p *parser) unexpected(want string) abort {
	return abortAt(p.peek().line, "expected %s, found %.20q", want, p.peek().text)
}

// nest bounds the parser's recursion. Call it as: defer p.nest()().
func (p *parser) nest() (unnest func()) {
	p.nesting++
	if p.nesting > maxNesting {
		panic(abortAt(p.peek().line, "%w: blocks and brackets nest over %d deep", ErrLimit, maxNesting))
	}
	return func() { p.nesting-- }
}

// commaList calls item for each item before closer, and reads the closer. A last comma is allowed.
func (p *parser) commaList(closer string, item func()) {
	for !p.accept(closer) {
		item()
		if !p.peek().is(closer) {
			p.expect(",")
		}
	}
}
