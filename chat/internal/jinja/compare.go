package jinja

import (
	"cmp"
	"slices"
	"strings"
)

// A relation is a comparison operator, or a test with its argument (none if it takes no argument).
type relation func(r *run, a, b Value) bool

var comparisons = map[string]relation{
	"==":     (*run).equal,
	"!=":     func(r *run, a, b Value) bool { return !r.equal(a, b) },
	"<":      func(r *run, a, b Value) bool { return r.compare(a, b) < 0 },
	"<=":     func(r *run, a, b Value) bool { return r.compare(a, b) <= 0 },
	">":      func(r *run, a, b Value) bool { return r.compare(a, b) > 0 },
	">=":     func(r *run, a, b Value) bool { return r.compare(a, b) >= 0 },
	"in":     (*run).isIn,
	"not in": func(r *run, a, b Value) bool { return !r.isIn(a, b) },
}

func (r *run) equal(a, b Value) bool {
	r.enter()
	defer r.leave()
	switch a := a.(type) {
	case string, markup:
		text := r.text(a)
		other, ok := asText(b)
		if !ok || len(text) != len(other) {
			return false
		}
		r.scan(text)
		return text == other
	case bool, int, float64, bigInteger:
		return isNumber(b) && r.compare(a, b) == 0
	case []Value:
		other, ok := b.([]Value)
		return ok && slices.EqualFunc(a, other, r.equal)
	case tuple:
		other, ok := b.(tuple)
		return ok && slices.EqualFunc(a, other, r.equal)
	case *Dict:
		other, ok := b.(*Dict)
		return ok && r.equalDicts(a, other)
	case undefined:
		return is[undefined](b)
	case nil, *namespace, *loop, *generator:
		return a == b
	default:
		return false
	}
}

func (r *run) equalDicts(a, b *Dict) bool {
	if len(a.entries) != len(b.entries) {
		return false
	}
	for _, e := range a.entries {
		if other, ok := r.get(b, e.key); !ok || !r.equal(e.value, other) {
			return false
		}
	}
	return true
}

func isNumber(v Value) bool { return is[int](v) || is[float64](v) || is[bool](v) || is[bigInteger](v) }

// compare orders two numbers, two strings or two sequences.
func (r *run) compare(a, b Value) int {
	r.enter()
	defer r.leave()
	switch a.(type) {
	case bool, int, float64, bigInteger:
		if is[int](a) && is[int](b) { // A float cannot tell large integers apart.
			return cmp.Compare(r.integer(a), r.integer(b))
		}
		return cmp.Compare(r.float(a), r.float(b))
	case string, markup:
		r.scan(r.text(a))
		return strings.Compare(r.text(a), r.text(b))
	case []Value, tuple:
		if other, ok := asSequence(b); ok {
			return slices.CompareFunc(r.elements(a), other, r.compareUnlessEqual)
		}
	}
	panic(r.failure("cannot put %s and %s in order", describe(a), describe(b)))
}

// compareUnlessEqual lets sequences hold elements that have no order, as long as those do not decide.
func (r *run) compareUnlessEqual(a, b Value) int {
	if r.equal(a, b) {
		return 0
	}
	return r.compare(a, b)
}

func (r *run) isIn(part, whole Value) bool {
	if text, ok := asText(whole); ok {
		r.search(text, r.text(part))
		return strings.Contains(text, r.text(part))
	}
	if dict, ok := whole.(*Dict); ok {
		_, found := r.get(dict, part)
		return found
	}
	return slices.ContainsFunc(r.elements(whole), func(item Value) bool { return r.equal(part, item) })
}
