package schema

import (
	"math"
	"slices"

	"prism/internal/jsonvalue"
)

// conjunction is the schemas that one value must all satisfy. The array of an anyOf or oneOf among them
// stands for a choice that is still to be made.
type conjunction []*node

func isChoice(n *node) bool { return n.Kind() == jsonvalue.Array }

// flatten returns the schemas with those that they include by $ref and allOf, and with their choices.
func (c *Compiler) flatten(schemas ...*node) conjunction {
	f := flattener{Compiler: c, finished: map[*node]bool{}}
	for _, schema := range schemas {
		f.visit(schema, nil, 0)
	}
	return f.all
}

type flattener struct {
	*Compiler
	all      conjunction
	finished map[*node]bool // false while a schema is being visited
}

// visit adds a schema that the keyword via has led to.
func (f *flattener) visit(schema, via *node, depth int) {
	finished, seen := f.finished[schema]
	if (seen && !finished) || depth > maxDepth {
		f.refuse(via, "leads round in a circle, or through too many schemas")
	}
	if seen || !f.spend(1+len(schema.Children())) {
		return
	}
	f.check(schema)
	if f.err != nil {
		return
	}
	f.finished[schema] = false
	f.all = append(f.all, schema)
	if ref := keyword(schema, "$ref"); ref != nil && f.spend(len(ref.Text())/16) {
		target, err := f.root.Resolve(ref.Text())
		if err != nil {
			f.refuse(ref, err.Error())
			return
		}
		f.visit(target, ref, depth+1)
	}
	allOf := keyword(schema, "allOf")
	for _, part := range allOf.Children() {
		f.visit(part, allOf, depth+1)
	}
	for _, name := range []string{"anyOf", "oneOf"} {
		if choice := keyword(schema, name); choice != nil {
			f.all = append(f.all, choice)
		}
	}
	f.finished[schema] = true
}

// distinct removes repeats in place, and keeps the order.
func (all conjunction) distinct() conjunction {
	seen := map[*node]bool{}
	return slices.DeleteFunc(all, func(n *node) bool {
		repeated := seen[n]
		seen[n] = true
		return repeated
	})
}

// values returns what each schema that has the keyword gives for it.
func (all conjunction) values(name string) (values []*node) {
	for _, schema := range all {
		if value := keyword(schema, name); value != nil {
			values = append(values, value)
		}
	}
	return values
}

// impliedTypes returns the types that some keyword other than type is about.
func (all conjunction) impliedTypes() (implied types) {
	for _, schema := range all {
		for _, value := range schema.Children() {
			if value.Kind() != jsonvalue.Null {
				implied |= assertions[value.Key()].about
			}
		}
	}
	return implied
}

// noLimit stands for an absent or huge maximum, and is small enough to add to.
const noLimit = math.MaxInt32 - 1

// counts is how many characters, items or properties a value may have.
type counts struct{ min, max int }

func (r counts) admit(n int) bool { return r.min <= n && n <= r.max }

// counts returns the tightest bounds on "Length", "Items" or "Properties".
func (all conjunction) counts(of string) counts {
	count := func(value *node) int {
		n, _ := numberOf(value).Float64()
		return int(min(n, noLimit))
	}
	tightest := counts{max: noLimit}
	for _, value := range all.values("min" + of) {
		tightest.min = max(tightest.min, count(value))
	}
	for _, value := range all.values("max" + of) {
		tightest.max = min(tightest.max, count(value))
	}
	return tightest
}
