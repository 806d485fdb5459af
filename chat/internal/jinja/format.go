package jinja

import (
	"strconv"
	"strings"
)

// Python's two ways to fill in a string, without widths, precisions and the like.

func formatFilter(r *run, input Value, args arguments) Value {
	return r.percentFormat(r.str(input), tuple(args.positional))
}

// percentFormat is format % values.
func (r *run) percentFormat(format string, values Value) string {
	rest, isTuple := values.(tuple)
	if !isTuple {
		rest = tuple{values}
	}
	r.scan(format)
	start := len(r.output)
	for {
		before, after, found := strings.Cut(format, "%")
		r.write(before)
		if !found {
			break
		}
		verb := substring(after, 0, 1)
		format = after[len(verb):]
		if verb == "%" {
			r.write("%")
			continue
		}
		if len(rest) == 0 {
			panic(r.failure("the format has more places than values"))
		}
		r.write(r.formatOne(verb, rest[0]))
		rest = rest[1:]
	}
	if len(rest) > 0 {
		panic(r.failure("the format has more values than places"))
	}
	return r.takeOutput(start)
}

func (r *run) formatOne(verb string, v Value) string {
	switch {
	case verb == "s":
		return r.str(v)
	case verb == "r":
		return r.print(v, reprStyle)
	case verb == "d" && isNumber(v):
		return r.str(toInteger(r, v, arguments{}))
	default:
		panic(r.failure("the format %q is not supported for %s", "%"+verb, describe(v)))
	}
}

// braceFormat is the method format, with places such as {}, {0} and {name}.
func braceFormat(r *run, input Value, args arguments) Value {
	format := r.text(input)
	r.decode(format)
	start := len(r.output)
	unnamed := 0
	for {
		brace := strings.IndexAny(format, "{}")
		if brace < 0 {
			r.write(format)
			return r.takeOutput(start)
		}
		r.write(format[:brace])
		format = format[brace:]
		if strings.HasPrefix(format, "{{") || strings.HasPrefix(format, "}}") {
			r.write(format[:1])
			format = format[2:]
			continue
		}
		place, after, closed := strings.Cut(format[1:], "}")
		if !closed || format[0] == '}' {
			panic(r.failure("the format has an unmatched brace"))
		}
		if place == "" {
			place = strconv.Itoa(unnamed)
			unnamed++
		}
		r.write(r.str(r.valueFor(place, args)))
		format = after
	}
}

func (r *run) valueFor(place string, args arguments) Value {
	r.step(1 + len(args.names))
	position, err := strconv.Atoi(place)
	if err != nil || position < 0 {
		position = namedOnly
	}
	value, given := args.find(position, place)
	if !given {
		panic(r.failure("format has no value for %.40q; widths and conversions are not supported", place))
	}
	return value
}
