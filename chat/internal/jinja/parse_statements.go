package jinja

import "strings"

func (p *parser) template() block {
	var body block
	for p.peek().kind != endOfTemplate {
		body = append(body, p.statement())
	}
	return body
}

// body reads the end of the tag that opener began, then statements up to a tag with one of the closing
// keywords. It reads that keyword too, and returns it.
func (p *parser) body(opener token, closers ...string) (body block, closer string) {
	defer p.nest()()
	p.expect("%}")
	for p.peek().kind != endOfTemplate {
		if p.peek().is("{%") && p.tokens[1].is(closers...) {
			p.next()
			return body, p.next().text
		}
		body = append(body, p.statement())
	}
	panic(abortAt(opener.line, "the %s block is not closed", opener.text))
}

// wholeBody is body for a block that only its own end tag closes.
func (p *parser) wholeBody(opener token) block {
	body, _ := p.body(opener, "end"+opener.text)
	return body
}

func (p *parser) statement() located {
	first := p.next()
	s := located{line: first.line}
	switch {
	case first.kind == textToken:
		s.statement = &printStatement{value: &constant{first.text}}
	case first.is("{{"):
		s.statement = &printStatement{value: p.bareTuple(p.expression)}
		p.expect("}}")
	default:
		s.statement = p.tagStatement()
		p.expect("%}")
	}
	return s
}

// tagStatement reads a statement from its keyword up to its last %}.
func (p *parser) tagStatement() statement {
	keyword := p.peek()
	switch name := p.name(); name {
	case "if":
		return p.ifStatement(keyword)
	case "for":
		return p.forStatement(keyword)
	case "break", "continue":
		return p.jump(keyword)
	case "set":
		return p.setStatement(keyword)
	case "macro":
		return p.macroStatement(keyword)
	case "with":
		return p.withStatement(keyword)
	case "filter":
		filters := append([]*filterCall{p.filterCall()}, p.filterCalls()...)
		return &captureStatement{filters: filters, body: p.wholeBody(keyword)}
	case "generation": // It marks the assistant's text for training, and changes nothing in a prompt.
		return &withStatement{body: p.wholeBody(keyword)}
	default:
		if name == "else" || name == "elif" || strings.HasPrefix(name, "end") {
			panic(abortAt(keyword.line, "unexpected %q", name))
		}
		panic(abortAt(keyword.line, "the tag %q is not supported", name))
	}
}

func (p *parser) ifStatement(opener token) statement {
	s := &ifStatement{}
	closer := "elif"
	for closer == "elif" {
		b := branch{line: p.peek().line, condition: p.bareTuple(p.or)}
		b.body, closer = p.body(opener, "elif", "else", "endif")
		s.branches = append(s.branches, b)
	}
	if closer == "else" {
		s.otherwise = p.wholeBody(opener)
	}
	return s
}

func (p *parser) forStatement(opener token) statement {
	s := &forStatement{target: p.target()}
	p.expect("in")
	s.items = p.bareTuple(p.or) // not expression, which would take the loop's own if
	if p.accept("if") {
		s.condition = p.expression()
	}
	if p.peek().is("recursive") {
		panic(abortAt(opener.line, "recursive loops are not supported"))
	}
	wasInLoop := p.inLoop
	p.inLoop = true
	body, closer := p.body(opener, "else", "endfor")
	p.inLoop = wasInLoop
	s.body = body
	if closer == "else" {
		s.otherwise = p.wholeBody(opener)
	}
	return s
}

func (p *parser) jump(keyword token) statement {
	if !p.inLoop {
		panic(abortAt(keyword.line, "%s is outside a loop", keyword.text))
	}
	if keyword.text == "break" {
		return breakLoop
	}
	return continueLoop
}

func (p *parser) setStatement(opener token) statement {
	target := p.target()
	if p.accept("=") {
		return &setStatement{target: target, value: p.bareTuple(p.expression)}
	}
	filters := p.filterCalls()
	return &captureStatement{target: &target, filters: filters, body: p.wholeBody(opener)}
}

// target reads what set or for assigns to: a name, a namespace's attribute, or several with commas.
func (p *parser) target() target {
	first := p.singleTarget()
	if !p.peek().is(",") {
		return first
	}
	parts := []target{first}
	for p.accept(",") && !p.peek().is("in", "=", ")") {
		parts = append(parts, p.singleTarget())
	}
	return target{parts: parts}
}

func (p *parser) singleTarget() target {
	if p.accept("(") {
		defer p.nest()()
		inner := p.target()
		p.expect(")")
		return inner
	}
	t := target{name: p.name()}
	if p.accept(".") {
		t.attribute = p.name()
	}
	return t
}

func (p *parser) macroStatement(opener token) statement {
	m := &macroStatement{name: p.name()}
	p.expect("(")
	p.commaList(")", func() {
		param := parameter{name: p.name()}
		param.fallback = &constant{undefined{param.name}}
		if p.accept("=") {
			param.fallback = p.expression()
		}
		m.parameters = append(m.parameters, param)
	})
	wasInLoop := p.inLoop
	p.inLoop = false
	m.body = p.wholeBody(opener)
	p.inLoop = wasInLoop
	return m
}

func (p *parser) withStatement(opener token) statement {
	s := &withStatement{}
	for !p.peek().is("%}") {
		if len(s.targets) > 0 {
			p.expect(",")
		}
		s.targets = append(s.targets, p.singleTarget())
		p.expect("=")
		s.values = append(s.values, p.expression())
	}
	s.body = p.wholeBody(opener)
	return s
}
