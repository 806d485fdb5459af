package jinja

import "strings"

// The functions down to primary go from the operators that bind loosest to those that bind tightest.

// bareTuple reads one item, or several with commas between them.
func (p *parser) bareTuple(item func() expression) expression {
	first := item()
	if !p.peek().is(",") {
		return first
	}
	items := []expression{first}
	for p.accept(",") && !p.peek().is(")", "}}", "%}") {
		items = append(items, item())
	}
	return &tupleLiteral{items}
}

func (p *parser) expression() expression {
	defer p.nest()()
	e := p.or()
	for p.accept("if") {
		c := &conditional{then: e, condition: p.or(), otherwise: &constant{undefined{}}}
		if p.accept("else") {
			c.otherwise = p.expression()
		}
		e = c
	}
	return e
}

func (p *parser) or() expression {
	e := p.and()
	for p.accept("or") {
		e = &shortCircuit{left: e, stopsAt: true, right: p.and()}
	}
	return e
}

func (p *parser) and() expression {
	e := p.not()
	for p.accept("and") {
		e = &shortCircuit{left: e, stopsAt: false, right: p.not()}
	}
	return e
}

func (p *parser) not() expression {
	if p.accept("not") {
		defer p.nest()()
		return &negation{p.not()}
	}
	return p.comparison()
}

func (p *parser) comparison() expression {
	c := &comparison{first: p.sum()}
	for p.peek().is("==", "!=", "<", "<=", ">", ">=", "in") || p.follows("not", "in") {
		operator := p.next().text
		if operator == "not" {
			operator += " " + p.next().text
		}
		c.links = append(c.links, comparisonLink{holds: comparisons[operator], operand: p.sum()})
	}
	if len(c.links) == 0 {
		return c.first
	}
	return c
}

func (p *parser) sum() expression {
	e := p.concatenation()
	for p.peek().is("+", "-") {
		if p.accept("-") {
			e = &arithmetic{left: e, operator: "-", right: p.concatenation()}
			continue
		}
		terms := []expression{e}
		for p.accept("+") {
			terms = append(terms, p.concatenation())
		}
		e = &addition{terms}
	}
	return e
}

func (p *parser) concatenation() expression {
	parts := []expression{p.product()}
	for p.accept("~") {
		parts = append(parts, p.product())
	}
	if len(parts) == 1 {
		return parts[0]
	}
	return &concatenation{parts}
}

func (p *parser) product() expression { return p.arithmetic(p.power, "*", "/", "//", "%") }

// power groups from the left, unlike Python's.
func (p *parser) power() expression { return p.arithmetic(p.filtered, "**") }

func (p *parser) arithmetic(operand func() expression, operators ...string) expression {
	e := operand()
	for p.peek().is(operators...) {
		operator := p.next().text
		e = &arithmetic{left: e, operator: operator, right: operand()}
	}
	return e
}

// filtered reads an operand with its filters and tests.
func (p *parser) filtered() expression {
	e := p.signed()
	for {
		switch {
		case p.accept("|"):
			e = &filtered{input: e, filter: p.filterCall()}
		case p.accept("is"):
			e = p.test(e)
		default:
			return e
		}
	}
}

func (p *parser) signed() expression {
	if !p.peek().is("-", "+") {
		return p.postfix()
	}
	defer p.nest()()
	isNegative := p.next().text == "-"
	return &signed{isNegative: isNegative, operand: p.signed()}
}

func (p *parser) postfix() expression {
	e := p.primary()
	for {
		switch {
		case p.accept("."):
			if p.peek().kind == numberToken {
				e = &subscript{object: e, key: p.primary()}
			} else {
				e = &attribute{object: e, name: p.name()}
			}
		case p.accept("["):
			e = p.subscript(e)
			p.expect("]")
		case p.peek().is("("):
			e = &call{callee: e, arguments: p.arguments()}
		default:
			return e
		}
	}
}

var namedConstants = map[string]Value{
	"true": true, "True": true, "false": false, "False": false, "none": nil, "None": nil,
}

func (p *parser) primary() expression {
	switch {
	case p.peek().kind == nameToken:
		name := p.name()
		if value, ok := namedConstants[name]; ok {
			return &constant{value}
		}
		return &variable{name: name, missing: undefined{name}}
	case p.peek().kind == numberToken:
		return &constant{parseNumber(strings.ReplaceAll(p.next().text, "_", ""))}
	case p.peek().kind == stringToken:
		return p.stringLiteral()
	case p.accept("("):
		if p.accept(")") {
			return &tupleLiteral{}
		}
		inner := p.bareTuple(p.expression)
		p.expect(")")
		return inner
	case p.accept("["):
		list := &listLiteral{}
		p.commaList("]", func() { list.items = append(list.items, p.expression()) })
		return list
	case p.accept("{"):
		return p.dictLiteral()
	default:
		panic(p.unexpected("an expression"))
	}
}

// stringLiteral joins literals that follow each other.
func (p *parser) stringLiteral() expression {
	var text strings.Builder
	for p.peek().kind == stringToken {
		text.WriteString(unquote(p.next().text))
	}
	p.literals[text.String()] = true
	return &constant{text.String()}
}

func (p *parser) dictLiteral() expression {
	dict := &dictLiteral{}
	p.commaList("}", func() {
		dict.keys = append(dict.keys, p.expression())
		p.expect(":")
		dict.values = append(dict.values, p.expression())
	})
	return dict
}

// subscript reads what stands between square brackets: a key or a slice.
func (p *parser) subscript(object expression) expression {
	none := &constant{nil}
	bound := func() expression {
		if p.peek().is(":", "]") {
			return none
		}
		return p.expression()
	}
	start := bound()
	if !p.accept(":") {
		return &subscript{object: object, key: start}
	}
	s := &slice{object: object, start: start, stop: bound(), stride: none}
	if p.accept(":") {
		s.stride = bound()
	}
	return s
}

// arguments reads a list in parentheses, if one comes next.
func (p *parser) arguments() argumentList {
	var list argumentList
	if !p.accept("(") {
		return list
	}
	p.commaList(")", func() {
		if p.peek().kind == nameToken && p.tokens[1].is("=") {
			list.names = append(list.names, p.name())
			p.expect("=")
		} else if len(list.names) > 0 {
			panic(p.unexpected("a named argument"))
		}
		list.values = append(list.values, p.expression())
	})
	return list
}

func (p *parser) filterCall() *filterCall {
	name := p.name()
	return &filterCall{name: name, arguments: p.arguments()}
}

func (p *parser) filterCalls() []*filterCall {
	var calls []*filterCall
	for p.accept("|") {
		calls = append(calls, p.filterCall())
	}
	return calls
}

// test reads what follows the keyword is.
func (p *parser) test(input expression) expression {
	isNegated := p.accept("not")
	t := &tested{input: input, name: p.name()}
	// One argument needs no parentheses, as in: x is divisibleby 3.
	next := p.peek()
	startsOperand := next.kind != symbolToken || next.is("[", "{")
	if startsOperand && !next.is("else", "or", "and", "if") {
		t.arguments.values = []expression{p.postfix()}
	} else {
		t.arguments = p.arguments()
	}
	if isNegated {
		return &negation{t}
	}
	return t
}
