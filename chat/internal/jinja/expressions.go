package jinja

import "slices"

// An expression has a value. Call run.evaluate, which charges for it.
type expression interface {
	evaluate(r *run) Value
}

func (r *run) evaluate(e expression) Value {
	r.enter()
	value := e.evaluate(r)
	r.leave()
	return value
}

// evaluateAll does not charge for its result: a caller that lets the template keep it must.
func (r *run) evaluateAll(expressions []expression) []Value {
	values := make([]Value, len(expressions))
	for i, e := range expressions {
		values[i] = r.evaluate(e)
	}
	return values
}

type constant struct{ value Value }

func (e *constant) evaluate(*run) Value { return e.value }

type variable struct {
	name    string
	missing Value // made once, since templates often ask for what is not there
}

func (e *variable) evaluate(r *run) Value {
	if value, ok := r.lookUp(e.name); ok {
		return value
	}
	return e.missing
}

type listLiteral struct{ items []expression }

func (e *listLiteral) evaluate(r *run) Value {
	r.allocate(len(e.items)+1, valueBytes)
	return r.evaluateAll(e.items)
}

type tupleLiteral struct{ items []expression }

func (e *tupleLiteral) evaluate(r *run) Value {
	r.allocate(len(e.items)+1, valueBytes)
	return tuple(r.evaluateAll(e.items))
}

type dictLiteral struct{ keys, values []expression }

func (e *dictLiteral) evaluate(r *run) Value {
	r.allocate(1, valueBytes)
	dict := new(Dict)
	for i := range e.keys {
		key := r.evaluate(e.keys[i])
		r.put(dict, key, r.evaluate(e.values[i]))
	}
	return dict
}

// conditional is: then if condition else otherwise.
type conditional struct{ then, condition, otherwise expression }

func (e *conditional) evaluate(r *run) Value {
	if isTrue(r.evaluate(e.condition)) {
		return r.evaluate(e.then)
	}
	return r.evaluate(e.otherwise)
}

// shortCircuit is or, which stops at a true operand, or and, which stops at a false one.
type shortCircuit struct {
	left, right expression
	stopsAt     bool
}

func (e *shortCircuit) evaluate(r *run) Value {
	if left := r.evaluate(e.left); isTrue(left) == e.stopsAt {
		return left
	}
	return r.evaluate(e.right)
}

type negation struct{ operand expression }

func (e *negation) evaluate(r *run) Value { return !isTrue(r.evaluate(e.operand)) }

// comparison is a chain such as a < b <= c, which holds if each of its links does.
type (
	comparison struct {
		first expression
		links []comparisonLink
	}
	comparisonLink struct {
		holds   relation
		operand expression
	}
)

func (e *comparison) evaluate(r *run) Value {
	left := r.evaluate(e.first)
	for _, link := range e.links {
		right := r.evaluate(link.operand)
		if !link.holds(r, left, right) {
			return false
		}
		left = right
	}
	return true
}

type signed struct {
	isNegative bool
	operand    expression
}

func (e *signed) evaluate(r *run) Value {
	sign := 1
	if e.isNegative {
		sign = -1
	}
	return r.calculate(sign, "*", r.evaluate(e.operand))
}

type arithmetic struct {
	left, right expression
	operator    string
}

func (e *arithmetic) evaluate(r *run) Value {
	left := r.evaluate(e.left)
	return r.operate(left, e.operator, r.evaluate(e.right))
}

// addition is a + b + c as one node, so that a message between other strings is copied only once.
type addition struct{ terms []expression }

func (e *addition) evaluate(r *run) Value {
	terms := r.evaluateAll(e.terms)
	if !slices.ContainsFunc(terms, func(term Value) bool { return !is[string](term) }) {
		return r.joinParts(terms)
	}
	total := terms[0]
	for _, term := range terms[1:] {
		total = r.add(total, term)
	}
	return total
}

// concatenation is a ~ b ~ c.
type concatenation struct{ parts []expression }

func (e *concatenation) evaluate(r *run) Value { return r.joinParts(r.evaluateAll(e.parts)) }

// attribute is object.name.
type attribute struct {
	object expression
	name   Value // a string
}

func (e *attribute) evaluate(r *run) Value { return r.dot(r.evaluate(e.object), e.name) }

// subscript is object[key].
type subscript struct{ object, key expression }

func (e *subscript) evaluate(r *run) Value {
	object := r.evaluate(e.object)
	return r.index(object, r.evaluate(e.key))
}

// slice is object[start:stop:stride].
type slice struct{ object, start, stop, stride expression }

func (e *slice) evaluate(r *run) Value {
	object := r.evaluate(e.object)
	bounds := sliceBounds{start: r.evaluate(e.start), stop: r.evaluate(e.stop), stride: r.evaluate(e.stride)}
	return r.slice(object, bounds)
}

type call struct {
	callee    expression
	arguments argumentList
}

func (e *call) evaluate(r *run) Value {
	callee := r.evaluate(e.callee)
	f, ok := callee.(function)
	if !ok {
		panic(r.wrongType("a function or a supported method", callee))
	}
	return f(r, e.arguments.evaluate(r))
}

// filtered is input | filter.
type filtered struct {
	input  expression
	filter *filterCall
}

func (e *filtered) evaluate(r *run) Value { return e.filter.apply(r, r.evaluate(e.input)) }

type filterCall struct {
	name      string
	arguments argumentList
}

func (c *filterCall) apply(r *run, input Value) Value {
	return r.filterNamed(c.name)(r, input, c.arguments.evaluate(r))
}

// tested is input is name.
type tested struct {
	input     expression
	name      string
	arguments argumentList
}

func (e *tested) evaluate(r *run) Value {
	input := r.evaluate(e.input)
	return r.testNamed(e.name)(r, input, e.arguments.evaluate(r).get(0, "", nil))
}
