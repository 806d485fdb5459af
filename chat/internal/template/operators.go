package template

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ardanlabs/jinja"
)

func (r *run) call(c call) jinja.Value {
	if !c.args[0].IsCallable() {
		panic(errors.New("the template calls something that is not a function"))
	}
	if r.calls++; r.calls > maxNesting {
		panic(fmt.Errorf("%w: macro calls nest over %d deep", ErrLimit, maxNesting))
	}
	result, err := c.args[0].AsCallable().Fn(c.args[1:], c.keywords)
	if err != nil {
		panic(err)
	}
	r.calls--
	return r.built(result)
}

// A namespace is a mapping that lists only this key. It is the one mutable value, and with its fields
// unlisted nothing that walks a value can follow it round a cycle.
const namespaceKey = "\xffnamespace"

func (r *run) namespace(c call) jinja.Value {
	ns := jinja.NewDict()
	if len(c.args) > 0 {
		maps.Copy(ns.AsDict().Data, r.built(c.args[0]).AsDict().Data)
	}
	maps.Copy(ns.AsDict().Data, c.keywords)
	r.spendEach(len(c.keywords), 2*valueBytes)
	ns.AsDict().Data[namespaceKey], ns.AsDict().Keys = jinja.None(), []string{namespaceKey}
	return ns
}

func (r *run) assign(c call) jinja.Value {
	ns := c.args[0]
	if !ns.IsDict() || !slices.Equal(ns.AsDict().Keys, []string{namespaceKey}) {
		panic(errors.New("only a namespace's attributes can be set"))
	}
	r.spend(valueBytes)
	ns.AsDict().Data[c.args[1].AsString()] = c.args[2]
	return jinja.None()
}

func (r *run) item(c call) jinja.Value {
	v, key := c.args[0], c.args[1]
	switch {
	case v.IsUndefined():
		panic(fmt.Errorf("the template reads %.40q of something undefined", r.str(key)))
	case v.IsDict():
		if item, ok := v.AsDict().Get(r.str(key)); ok {
			return item
		}
	case key.IsInt() && v.IsList():
		if item, ok := at(v.AsList().Items, int(key.AsInt())); ok {
			return item
		}
	case key.IsInt() && v.IsString():
		if char, ok := at([]rune(v.AsString()), int(key.AsInt())); ok {
			return jinja.NewString(string(char))
		}
	}
	return jinja.Undefined()
}

func at[T any](items []T, index int) (item T, ok bool) {
	if index < 0 {
		index += len(items)
	}
	if index < 0 || index >= len(items) {
		return item, false
	}
	return items[index], true
}

func (r *run) slice(c call) jinja.Value {
	if v := c.args[0]; v.IsString() {
		return r.made(jinja.NewString(string(sliceOf([]rune(v.AsString()), c))))
	}
	return r.made(jinja.NewList(sliceOf(c.args[0].AsList().Items, c)))
}

func sliceOf[T any](items []T, c call) []T {
	step := min(max(c.integer(3, "", 1), -len(items)-1), len(items)+1)
	if step == 0 {
		panic(errors.New("a slice's step is zero"))
	}
	low, high := 0, len(items)
	first, last := low, high
	if step < 0 {
		low, high = -1, len(items)-1
		first, last = high, low
	}
	bound := func(position, fallback int) int {
		index := c.integer(position, "", fallback)
		if index < 0 && !c.arg(position, "").IsNone() {
			index += len(items)
		}
		return min(max(index, low), high)
	}
	var result []T
	for i, stop := bound(1, first), bound(2, last); step > 0 && i < stop || step < 0 && i > stop; i += step {
		result = append(result, items[i])
	}
	return result
}

func (r *run) count(c call) jinja.Value {
	start, stop, step := 0, c.integer(0, "", 0), c.integer(2, "", 1)
	if len(c.args) > 1 {
		start, stop = stop, c.integer(1, "", 0)
	}
	var items []jinja.Value
	for i := start; step >= 0 && i < stop || step < 0 && i > stop; i += step {
		if len(items) == maxRange {
			panic(fmt.Errorf("%w: a range has over %d numbers", ErrLimit, maxRange))
		}
		items = append(items, jinja.NewInt(int64(i)))
	}
	return jinja.NewList(items)
}

func (r *run) add(c call) jinja.Value {
	switch a, b := c.args[0], c.args[1]; {
	case a.IsString() && b.IsString():
		return r.join([]string{a.AsString(), b.AsString()}, "")
	case a.IsList() && b.IsList():
		return jinja.NewList(slices.Concat(r.built(a).AsList().Items, r.built(b).AsList().Items))
	case a.IsInt() && b.IsInt():
		return jinja.NewInt(a.AsInt() + b.AsInt())
	default:
		return jinja.NewFloat(number(a) + number(b))
	}
}

func (r *run) multiply(c call) jinja.Value {
	a, b := c.args[0], c.args[1]
	if !b.IsNumber() {
		a, b = b, a
	}
	switch {
	case a.IsString():
		r.spendEach(int(b.AsInt()), len(a.AsString()))
		return jinja.NewString(strings.Repeat(a.AsString(), max(int(b.AsInt()), 0)))
	case a.IsList():
		r.spendEach(int(b.AsInt()), size(a, 0, r.budget))
		return jinja.NewList(slices.Repeat(a.AsList().Items, max(int(b.AsInt()), 0)))
	case a.IsInt() && b.IsInt():
		return jinja.NewInt(a.AsInt() * b.AsInt())
	}
	return jinja.NewFloat(number(a) * number(b))
}

func (r *run) modulo(c call) jinja.Value {
	if !c.args[0].IsInt() || !c.args[1].IsInt() {
		panic(errors.New("the operator % is supported for integers only"))
	}
	a, b := c.args[0].AsInt(), c.args[1].AsInt()
	return jinja.NewInt((a%b + b) % b)
}

func number(v jinja.Value) float64 {
	switch {
	case v.IsInt():
		return float64(v.AsInt())
	case v.IsFloat():
		return v.AsFloat()
	}
	panic(errors.New("the template does arithmetic on mismatched or undefined values"))
}
