package jinja

import (
	"math"
	"math/big"
	"slices"
	"strings"
)

func (r *run) add(a, b Value) Value {
	_, aIsText := asText(a)
	_, bIsText := asText(b)
	switch {
	case is[string](a) && is[string](b):
		return r.join([]Value{a, b}, "")
	case aIsText && bIsText:
		return markup(r.join([]Value{r.escape(a), r.escape(b)}, ""))
	case is[[]Value](a) && is[[]Value](b):
		return r.concatenate(r.elements(a), r.elements(b))
	case is[tuple](a) && is[tuple](b):
		return tuple(r.concatenate(r.elements(a), r.elements(b)))
	default:
		return r.calculate(a, "+", b)
	}
}

func (r *run) concatenate(a, b []Value) []Value {
	return append(append(r.newList(len(a)+len(b)), a...), b...)
}

// operate applies any arithmetic operator but +.
func (r *run) operate(a Value, operator string, b Value) Value {
	if format, isText := asText(a); isText && operator == "%" {
		return r.percentFormat(format, b)
	}
	if operator == "*" {
		if repeated, ok := r.repeat(a, b); ok {
			return repeated
		}
		if repeated, ok := r.repeat(b, a); ok {
			return repeated
		}
	}
	return r.calculate(a, operator, b)
}

// repeat is v * times, if v is a string or a sequence.
func (r *run) repeat(v, times Value) (Value, bool) {
	if text, ok := asText(v); ok {
		return r.repeatText(text, r.integer(times)), true
	}
	items, ok := asSequence(v)
	if !ok {
		return nil, false
	}
	count := max(r.integer(times), 0)
	r.allocate(count, len(items)*valueBytes)
	repeated := slices.Repeat(items, count)
	if is[tuple](v) {
		return tuple(repeated), true
	}
	return repeated, true
}

func (r *run) repeatText(text string, count int) string {
	r.allocate(count, len(text))
	return strings.Repeat(text, max(count, 0))
}

// calculate applies an operator to numbers.
func (r *run) calculate(a Value, operator string, b Value) Value {
	x, aIsNumber := r.asFloat(a)
	y, bIsNumber := r.asFloat(b)
	if !aIsNumber || !bIsNumber || is[bigInteger](a) || is[bigInteger](b) {
		panic(r.failure("cannot apply %s to %s and %s", operator, describe(a), describe(b)))
	}
	if y == 0 && (operator == "/" || operator == "//" || operator == "%") {
		panic(r.failure("the template divides by zero"))
	}
	approximate := calculateFloats(x, operator, y)
	if is[float64](a) || is[float64](b) || operator == "/" || operator == "**" && y < 0 {
		return approximate
	}
	// Python would go on to larger integers. To wrap round would be silently wrong.
	if math.Abs(approximate) >= 1<<63 {
		panic(r.failure("the result of %s is beyond 64 bits", operator))
	}
	return calculateIntegers(r.integer(a), operator, r.integer(b))
}

func calculateFloats(x float64, operator string, y float64) float64 {
	switch operator {
	case "+":
		return x + y
	case "-":
		return x - y
	case "*":
		return x * y
	case "/":
		return x / y
	case "//":
		return math.Round((x - calculateFloats(x, "%", y)) / y)
	case "%":
		return withSignOf(y, math.Mod(x, y))
	default:
		return math.Pow(x, y)
	}
}

func calculateIntegers(x int, operator string, y int) int {
	switch operator {
	case "+":
		return x + y
	case "-":
		return x - y
	case "*":
		return x * y
	case "//":
		return (x - calculateIntegers(x, "%", y)) / y
	case "%":
		return withSignOf(y, x%y)
	default:
		return int(new(big.Int).Exp(big.NewInt(int64(x)), big.NewInt(int64(y)), nil).Int64())
	}
}

// withSignOf turns Go's remainder, which has the sign of the dividend, into Python's.
func withSignOf[T int | float64](divisor, remainder T) T {
	if remainder != 0 && (remainder < 0) != (divisor < 0) {
		return remainder + divisor
	}
	return remainder
}
