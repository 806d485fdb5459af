package template

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ardanlabs/jinja"
	"github.com/ncruces/go-strftime"
)

// A run is the state of one render. Its methods abort the render by panicking with an error.
type run struct {
	ctx    context.Context
	budget int // bytes left
	calls  int // macro calls in progress
}

// A call holds the arguments of a helper. For a filter or a method, the first is its input.
type call struct {
	args     []jinja.Value
	keywords map[string]jinja.Value
}

// arg returns the argument at a position or under a name, or None.
func (c call) arg(position int, name string) jinja.Value {
	if position < len(c.args) {
		return c.args[position]
	}
	if value, ok := c.keywords[name]; ok {
		return value
	}
	return jinja.None()
}

// integer is arg for a whole number with a default.
func (c call) integer(position int, name string, fallback int) int {
	if value := c.arg(position, name); !value.IsNone() {
		return int(value.AsInt())
	}
	return fallback
}

type helper func(*run, call) jinja.Value

// What the rewritten source calls in place of operators, and to be charged.
var operators = map[string]helper{
	"add":      (*run).add,
	"assign":   (*run).assign,
	"call":     (*run).call,
	"item":     (*run).item,
	"modulo":   (*run).modulo,
	"multiply": (*run).multiply,
	"slice":    (*run).slice,
	"concat":   func(r *run, c call) jinja.Value { return r.join([]string{r.str(c.args[0]), r.str(c.args[1])}, "") },
	"built":    func(r *run, c call) jinja.Value { return r.built(c.args[0]) },
	"made":     func(r *run, c call) jinja.Value { return r.made(c.args[0]) },
	"small":    func(_ *run, c call) jinja.Value { return small(c.args[0]) },
	"fail":     func(_ *run, c call) jinja.Value { panic(errors.New(c.args[0].AsString())) },
	"iterable": func(_ *run, c call) jinja.Value {
		v := c.args[0]
		return jinja.NewBool(v.IsList() || v.IsDict() || v.IsString() || v.IsUndefined())
	},
}

var functions = map[string]helper{
	"namespace":       (*run).namespace,
	"range":           (*run).count,
	"raise_exception": func(r *run, c call) jinja.Value { panic(&RaisedError{r.str(c.arg(0, "message"))}) },
	"strftime_now": func(_ *run, c call) jinja.Value {
		return jinja.NewString(strftime.Format(small(c.arg(0, "format")).AsString(), time.Now()))
	},
}

func (r *run) globals() map[string]jinja.Value {
	// The library's joiner and cycler keep values out of the budget's sight.
	scope := map[string]jinja.Value{"joiner": jinja.Undefined(), "cycler": jinja.Undefined()}
	bind := func(prefix string, helpers map[string]helper) {
		for name, h := range helpers {
			scope[prefix+name] = jinja.NewCallable(name, func(args []jinja.Value, keywords map[string]jinja.Value) (jinja.Value, error) {
				r.spend(0)
				return h(r, call{args, keywords}), nil
			})
		}
	}
	bind("", functions)
	bind("__", operators)
	bind("__", filters)
	bind("__method_", methods)
	return scope
}

// spend charges for bytes before they are allocated, and notices the deadline.
func (r *run) spend(bytes int) {
	if r.ctx.Err() != nil {
		panic(context.Cause(r.ctx))
	}
	if r.budget -= bytes; r.budget < 0 {
		panic(fmt.Errorf("%w: it builds too much text", ErrLimit))
	}
}

// spendEach is spend for a product that might overflow.
func (r *run) spendEach(count, bytes int) {
	r.spend(min(max(count, 0), 1<<31-1) * min(max(bytes, 0), 1<<31-1))
}

// made charges for a new value whose elements were paid for already.
func (r *run) made(v jinja.Value) jinja.Value {
	switch {
	case v.IsString():
		r.spend(len(v.AsString()))
	case v.IsList():
		r.spendEach(v.AsList().Len(), valueBytes)
	default:
		r.spend(1)
	}
	return v
}

// built charges for the whole of a value that may hold the same element many times over.
func (r *run) built(v jinja.Value) jinja.Value {
	r.spend(size(v, 0, r.budget))
	return v
}

func small(v jinja.Value) jinja.Value {
	if size(v, 0, maxArgument) > maxArgument {
		panic(fmt.Errorf("%w: an argument is over %d bytes", ErrLimit, maxArgument))
	}
	return v
}

// size returns the bytes in v, or some number above limit.
func size(v jinja.Value, depth, limit int) int {
	if depth > 2*maxNesting {
		panic(fmt.Errorf("%w: a value nests over %d deep", ErrLimit, 2*maxNesting))
	}
	total := valueBytes
	switch {
	case v.IsString():
		total += len(v.AsString())
	case v.IsList():
		for _, item := range v.AsList().Items {
			if total += size(item, depth+1, limit-total); total > limit {
				break
			}
		}
	case v.IsDict():
		for _, key := range v.AsDict().Keys {
			if total += len(key) + size(v.AsDict().Data[key], depth+1, limit-total); total > limit {
				break
			}
		}
	}
	return total
}
