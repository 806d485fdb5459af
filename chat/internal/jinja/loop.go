package jinja

import "math"

type forStatement struct {
	target    target
	items     expression
	condition expression // or nil
	body      block
	otherwise block
}

func (s *forStatement) execute(r *run) flow {
	r.allocate(4, valueBytes)
	l := &loop{statement: s, outer: r.scope, items: r.elements(r.evaluate(s.items))}
	if s.condition != nil {
		l.untested = l.items
		l.items = nil
	}
	defer r.closeScope(r.openScope(l.outer))
	// Jinja2 runs the else unless some pass reaches the end of the body: one that jumps does not count.
	completedAPass := false
	for ; l.has(r, l.index); l.index++ {
		r.scope.clear() // What one pass sets, the next does not see.
		r.assign(s.target, l.items[l.index])
		r.set("loop", l)
		f := r.execute(s.body)
		if f == breakLoop {
			break
		}
		completedAPass = completedAPass || f == onward
	}
	if completedAPass {
		return onward
	}
	r.scope.clear()
	return r.execute(s.otherwise)
}

// A loop is a for statement in progress, and the value of the variable loop.
type loop struct {
	statement *forStatement
	outer     *scope
	index     int
	items     []Value
	// untested are the items that have yet to meet the loop's condition. It is tested as late as can be,
	// since it may read a namespace that the body sets.
	untested []Value
}

// has reports whether the loop has an item at index.
func (l *loop) has(r *run, index int) bool {
	for index >= len(l.items) && len(l.untested) > 0 {
		item := l.untested[0]
		l.untested = l.untested[1:]
		previous := r.openScope(l.outer)
		r.assign(l.statement.target, item)
		if isTrue(r.evaluate(l.statement.condition)) {
			r.allocate(1, valueBytes)
			l.items = append(l.items, item)
		}
		r.closeScope(previous)
	}
	return index >= 0 && index < len(l.items)
}

func (l *loop) length(r *run) int {
	l.has(r, math.MaxInt)
	return len(l.items)
}

func (l *loop) item(r *run, index int) (Value, bool) {
	if !l.has(r, index) {
		return nil, false
	}
	return l.items[index], true
}

func (l *loop) attribute(r *run, name string) (Value, bool) {
	switch name {
	case "index0":
		return l.index, true
	case "index":
		return l.index + 1, true
	case "revindex0":
		return l.length(r) - l.index - 1, true
	case "revindex":
		return l.length(r) - l.index, true
	case "first":
		return l.index == 0, true
	case "last":
		return !l.has(r, l.index+1), true
	case "length":
		return l.length(r), true
	case "previtem":
		return l.item(r, l.index-1)
	case "nextitem":
		return l.item(r, l.index+1)
	case "depth0": // Only a recursive loop goes deeper.
		return 0, true
	case "depth":
		return 1, true
	case "cycle":
		return function(l.cycle), true
	default:
		return nil, false
	}
}

func (l *loop) cycle(r *run, args arguments) Value {
	if len(args.positional) == 0 {
		panic(r.failure("loop.cycle needs something to cycle through"))
	}
	return args.positional[l.index%len(args.positional)]
}
