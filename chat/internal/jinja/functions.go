package jinja

import (
	"slices"
	"time"

	"github.com/ncruces/go-strftime"
)

// A function is anything that a template can call: one of those below, a macro, or a method of some value.
type function func(r *run, args arguments) Value

// An argumentList is a call's arguments as written. The last len(names) values are the named ones.
type argumentList struct {
	values []expression
	names  []string
}

// arguments are a call's arguments once evaluated. The input of a filter or method is not among them.
type arguments struct {
	positional []Value
	names      []string
	named      []Value
}

func (list argumentList) evaluate(r *run) arguments {
	values := r.evaluateAll(list.values)
	firstNamed := len(values) - len(list.names)
	return arguments{positional: values[:firstNamed], names: list.names, named: values[firstNamed:]}
}

// namedOnly is the position of an argument that can only be given by name.
const namedOnly = maxTagTokens

func (a arguments) find(position int, name string) (value Value, given bool) {
	if position < len(a.positional) {
		return a.positional[position], true
	}
	if i := slices.Index(a.names, name); i >= 0 {
		return a.named[i], true
	}
	return nil, false
}

func (a arguments) get(position int, name string, fallback Value) Value {
	if value, given := a.find(position, name); given {
		return value
	}
	return fallback
}

// flag returns an argument that is false unless given.
func (a arguments) flag(position int, name string) bool { return isTrue(a.get(position, name, false)) }

// after returns the arguments without the first count positional ones.
func (a arguments) after(count int) arguments {
	a.positional = a.positional[min(count, len(a.positional)):]
	return a
}

var functions = map[string]Value{
	"dict":            function(newDict),
	"namespace":       function(newNamespace),
	"raise_exception": function(raiseException),
	"range":           function(newRange),
	"strftime_now":    function(strftimeNow),
}

func newDict(r *run, args arguments) Value {
	r.allocate(2, valueBytes)
	source := args.get(0, "", undefined{})
	if other, ok := source.(*Dict); ok {
		source = r.pairs(other)
	}
	dict := new(Dict)
	for _, item := range r.elements(source) {
		pair := r.elements(item)
		if len(pair) != 2 {
			panic(r.wrongType("a key and a value", item))
		}
		r.put(dict, pair[0], pair[1])
	}
	for i, name := range args.names {
		r.put(dict, name, args.named[i])
	}
	return dict
}

func newNamespace(r *run, args arguments) Value {
	return &namespace{attributes: *r.dict(newDict(r, args))}
}

func raiseException(r *run, args arguments) Value {
	panic(abort{&RaisedError{Message: r.str(args.get(0, "message", ""))}})
}

func newRange(r *run, args arguments) Value {
	start := 0
	stop := r.integer(args.get(0, "", nil))
	if len(args.positional) > 1 {
		start = stop
		stop = r.integer(args.positional[1])
	}
	stride := r.integer(args.get(2, "", 1))
	if stride == 0 {
		panic(r.failure("a range's step is zero"))
	}
	count := countStrides(start, stop, stride)
	if count > maxRange {
		panic(r.failure("%w: a range has over %d numbers", ErrLimit, maxRange))
	}
	numbers := r.newList(int(count))
	for i := range int(count) {
		numbers = append(numbers, start+i*stride)
	}
	return numbers
}

// countStrides returns how many of start, start + stride and so on come before stop. It is unsigned because
// the distance between two integers may not be one.
func countStrides(start, stop, stride int) uint {
	switch {
	case stride > 0 && start < stop:
		return (uint(stop-start)-1)/uint(stride) + 1
	case stride < 0 && start > stop:
		return (uint(start-stop)-1)/uint(-stride) + 1
	default:
		return 0
	}
}

func strftimeNow(r *run, args arguments) Value {
	const maxGrowth = 16 // %c makes 24 bytes of 2
	format := r.text(args.get(0, "format", nil))
	r.allocate(len(format), maxGrowth)
	return strftime.Format(format, time.Now())
}
