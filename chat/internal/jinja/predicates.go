package jinja

import (
	"cmp"
	"strings"
	"unicode"
)

// tests are what may follow the keyword is, and what select and its kin take by name.
var tests = map[string]relation{
	"boolean":   ofType(is[bool]),
	"callable":  ofType(is[function], is[undefined]),
	"defined":   func(_ *run, v, _ Value) bool { return !is[undefined](v) },
	"escaped":   ofType(is[markup]),
	"float":     ofType(is[float64]),
	"integer":   ofType(is[int], is[bigInteger]),
	"iterable":  ofType(hasItems, is[*generator]),
	"mapping":   ofType(is[*Dict]),
	"number":    ofType(isNumber),
	"sequence":  ofType(hasItems),
	"string":    ofType(is[string], is[markup]),
	"undefined": ofType(is[undefined]),

	"false":  func(_ *run, v, _ Value) bool { return v == false },
	"none":   func(_ *run, v, _ Value) bool { return v == nil },
	"true":   func(_ *run, v, _ Value) bool { return v == true },
	"sameas": func(r *run, a, b Value) bool { return describe(a) == describe(b) && r.equal(a, b) },

	"divisibleby": func(r *run, v, divisor Value) bool { return !isTrue(r.calculate(v, "%", divisor)) },
	"even":        func(r *run, v, _ Value) bool { return r.equal(r.calculate(v, "%", 2), 0) },
	"odd":         func(r *run, v, _ Value) bool { return r.equal(r.calculate(v, "%", 2), 1) },
	"lower":       func(r *run, v, _ Value) bool { return r.hasOneCase(v, unicode.IsLower, unicode.IsUpper) },
	"upper":       func(r *run, v, _ Value) bool { return r.hasOneCase(v, unicode.IsUpper, unicode.IsLower) },
}

// comparisonNames are the other names of the operators that serve as tests.
var comparisonNames = map[string]string{
	"eq": "==", "equalto": "==", "ne": "!=",
	"lt": "<", "lessthan": "<", "le": "<=",
	"gt": ">", "greaterthan": ">", "ge": ">=",
}

func (r *run) testNamed(name string) relation {
	r.scan(name)
	if test, ok := tests[name]; ok {
		return test
	}
	if test, ok := comparisons[cmp.Or(comparisonNames[name], name)]; ok {
		return test
	}
	panic(r.failure("the test %.40q is not supported", name))
}

// ofType returns a test that passes a value of any of the types.
func ofType(types ...func(Value) bool) relation {
	return func(_ *run, v, _ Value) bool {
		for _, matches := range types {
			if matches(v) {
				return true
			}
		}
		return false
	}
}

// hasItems reports whether a value has a length and can be indexed, as Jinja2 holds an undefined one to.
func hasItems(v Value) bool {
	switch v.(type) {
	case string, markup, []Value, tuple, *Dict, undefined:
		return true
	default:
		return false
	}
}

func (r *run) hasOneCase(v Value, wanted, unwanted func(rune) bool) bool {
	text := r.str(v)
	r.decode(text)
	return strings.ContainsFunc(text, wanted) && !strings.ContainsFunc(text, unwanted)
}
