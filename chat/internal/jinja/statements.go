package jinja

import "slices"

// A statement writes output or sets variables.
type statement interface {
	execute(r *run) flow
}

// flow is where a run goes after a statement. It is also the whole of the statements break and continue.
type flow uint8

const (
	onward flow = iota
	breakLoop
	continueLoop
)

func (f flow) execute(*run) flow { return f }

type (
	block   []located
	located struct {
		statement
		line int
	}
)

func (r *run) execute(body block) flow {
	r.enter()
	defer r.leave()
	for _, s := range body {
		r.step(1)
		r.line = s.line
		if f := s.execute(r); f != onward {
			return f
		}
	}
	return onward
}

// printStatement is {{ value }}, or the text between two tags.
type printStatement struct{ value expression }

func (s *printStatement) execute(r *run) flow {
	r.write(r.str(r.evaluate(s.value)))
	return onward
}

type (
	ifStatement struct {
		branches  []branch
		otherwise block
	}
	branch struct {
		line      int
		condition expression
		body      block
	}
)

func (s *ifStatement) execute(r *run) flow {
	for _, b := range s.branches {
		r.line = b.line
		if isTrue(r.evaluate(b.condition)) {
			return r.execute(b.body)
		}
	}
	return r.execute(s.otherwise)
}

// A target is a variable, an attribute of the namespace in a variable, or parts to unpack a sequence into.
type target struct {
	name      string
	attribute Value // a string, or nil
	parts     []target
}

func (r *run) assign(t target, value Value) {
	switch {
	case t.parts != nil:
		items := r.elements(value)
		if len(items) != len(t.parts) {
			panic(r.failure("cannot unpack %d values into %d names", len(items), len(t.parts)))
		}
		for i, part := range t.parts {
			r.assign(part, items[i])
		}
	case t.attribute != nil:
		holder, _ := r.lookUp(t.name)
		ns, ok := holder.(*namespace)
		if !ok {
			panic(r.failure("only a namespace's attributes can be set, and %q is none", t.name))
		}
		r.put(&ns.attributes, t.attribute, value)
	default:
		r.set(t.name, value)
	}
}

type setStatement struct {
	target target
	value  expression
}

func (s *setStatement) execute(r *run) flow {
	r.assign(s.target, r.evaluate(s.value))
	return onward
}

// captureStatement passes its body's text through filters. It is a set with a body, or without a target
// the statement filter, which prints the result.
type captureStatement struct {
	target  *target
	filters []*filterCall
	body    block
}

func (s *captureStatement) execute(r *run) flow {
	start := len(r.output)
	outer := r.openScope(r.scope)
	f := r.execute(s.body)
	r.closeScope(outer)
	var value Value = r.takeOutput(start)
	if f != onward {
		return f
	}
	for _, filter := range s.filters {
		value = filter.apply(r, value)
	}
	if s.target == nil {
		r.write(r.str(value))
	} else {
		r.assign(*s.target, value)
	}
	return onward
}

// withStatement runs its body in a scope of its own.
type withStatement struct {
	targets []target
	values  []expression
	body    block
}

func (s *withStatement) execute(r *run) flow {
	values := r.evaluateAll(s.values)
	defer r.closeScope(r.openScope(r.scope))
	for i, t := range s.targets {
		r.assign(t, values[i])
	}
	return r.execute(s.body)
}

type (
	macroStatement struct {
		name       string
		parameters []parameter
		body       block
	}
	parameter struct {
		name     string
		fallback expression
	}
)

func (m *macroStatement) execute(r *run) flow {
	home := r.scope // A macro sees the variables around its definition, not its caller's.
	r.allocate(2, valueBytes)
	r.set(m.name, function(func(r *run, args arguments) Value { return m.call(r, home, args) }))
	return onward
}

func (m *macroStatement) call(r *run, home *scope, args arguments) Value {
	m.check(r, args)
	callerLine := r.line
	defer r.closeScope(r.openScope(home))
	for i, p := range m.parameters {
		value, given := args.find(i, p.name)
		if !given {
			value = r.evaluate(p.fallback) // It may use the parameters before it.
		}
		r.set(p.name, value)
	}
	start := len(r.output)
	r.execute(m.body)
	r.line = callerLine
	return r.takeOutput(start)
}

func (m *macroStatement) check(r *run, args arguments) {
	r.step(len(args.names) * len(m.parameters))
	if len(args.positional) > len(m.parameters) {
		panic(r.failure("the macro %q takes at most %d arguments", m.name, len(m.parameters)))
	}
	unfilled := m.parameters[len(args.positional):]
	for _, name := range args.names {
		if !slices.ContainsFunc(unfilled, func(p parameter) bool { return p.name == name }) {
			panic(r.failure("the macro %q takes no further argument %q", m.name, name))
		}
	}
}
