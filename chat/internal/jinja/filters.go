package jinja

import (
	"math"
	"strconv"
	"strings"
)

// A filter makes a value of its input. A method is a filter too, whose input is its object.
type filter func(r *run, input Value, args arguments) Value

// filters is filled in init, because map looks filters up.
var filters map[string]filter

func init() {
	filters = map[string]filter{
		"d":       orDefault,
		"default": orDefault,
		"tojson":  toJSON,

		"abs":   absolute,
		"float": toFloat,
		"int":   toInteger,
		"round": round,

		// text.go
		"capitalize": capitalize,
		"e":          escape,
		"escape":     escape,
		"format":     formatFilter,
		"indent":     indent,
		"lower":      lower,
		"replace":    replace,
		"safe":       safe,
		"string":     toText,
		"title":      titleFilter,
		"trim":       stripWith(strings.TrimFunc),
		"upper":      upper,

		// sequences.go
		"count":      length,
		"dictsort":   sortDict,
		"first":      first,
		"items":      itemsFilter,
		"join":       joinFilter,
		"last":       last,
		"length":     length,
		"list":       toList,
		"map":        mapEach,
		"max":        extreme(+1),
		"min":        extreme(-1),
		"reject":     selection{keeps: false}.apply,
		"rejectattr": selection{keeps: false, byAttribute: true}.apply,
		"reverse":    reverse,
		"select":     selection{keeps: true}.apply,
		"selectattr": selection{keeps: true, byAttribute: true}.apply,
		"sort":       sortFilter,
		"sum":        sum,
		"unique":     unique,
	}
}

func (r *run) filterNamed(name string) filter {
	r.scan(name)
	f, ok := filters[name]
	if !ok {
		panic(r.failure("the filter %.40q is not supported", name))
	}
	return f
}

func orDefault(_ *run, input Value, args arguments) Value {
	if is[undefined](input) || args.flag(1, "boolean") && !isTrue(input) {
		return args.get(0, "default_value", "")
	}
	return input
}

func absolute(r *run, input Value, _ arguments) Value {
	if is[float64](input) {
		return math.Abs(r.float(input))
	}
	if i := r.integer(input); i >= 0 {
		return i
	}
	return r.calculate(-1, "*", input)
}

// readNumber returns a number, or the one that a string spells, as a float.
func (r *run) readNumber(v Value) (float64, bool) {
	if is[undefined](v) {
		panic(r.wrongType("a number", v))
	}
	text, isText := asText(v)
	if !isText {
		return r.asFloat(v)
	}
	r.decode(text)
	f, err := strconv.ParseFloat(strings.TrimFunc(text, IsSpace), 64)
	return f, err == nil
}

func toFloat(r *run, input Value, args arguments) Value {
	if f, ok := r.readNumber(input); ok {
		return f
	}
	return args.get(0, "default", 0.0)
}

func toInteger(r *run, input Value, args arguments) Value {
	if is[int](input) || is[bigInteger](input) {
		return input
	}
	if text, isText := asText(input); isText {
		r.decode(text)
		base := r.integer(args.get(1, "base", 10))
		if i, err := strconv.ParseInt(strings.TrimFunc(text, IsSpace), base, 0); err == nil {
			return int(i)
		}
	}
	f, ok := r.readNumber(input)
	if !ok || math.IsNaN(f) || math.IsInf(f, 0) {
		return args.get(0, "default", 0)
	}
	return parseNumber(r.fixedPoint(math.Trunc(f), 0))
}

func round(r *run, input Value, args arguments) Value {
	places := r.integer(args.get(0, "precision", 0))
	scale := math.Pow10(places)
	x := r.float(input)
	switch method := r.text(args.get(1, "method", "common")); method {
	case "ceil":
		return math.Ceil(x*scale) / scale
	case "floor":
		return math.Floor(x*scale) / scale
	case "common":
		rounded := math.RoundToEven(x*scale) / scale
		if places > 0 { // Scaling rounds too: 2.675 lies just below the half, but 100 times it does not.
			rounded, _ = strconv.ParseFloat(r.fixedPoint(x, places), 64)
		}
		if is[float64](input) {
			return rounded
		}
		return toInteger(r, rounded, arguments{})
	default:
		panic(r.failure("round has no method %.40q", method))
	}
}

func (r *run) fixedPoint(x float64, places int) string {
	const exactPlaces = 1074 // No float has a digit beyond them.
	const slowPathSteps = 200
	r.step(slowPathSteps)
	text := strconv.FormatFloat(x, 'f', min(places, exactPlaces), 64)
	r.allocate(1, len(text))
	return text
}
