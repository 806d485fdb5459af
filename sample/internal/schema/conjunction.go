package schema

import (
	"math"

	"prism/internal/jsonvalue"
)

// conjunction is schemas whose own keywords one value must all satisfy.
type conjunction []*node

// values returns what the schemas give for the first keyword, then for the next.
func (all conjunction) values(names ...string) (values []*node) {
	for _, name := range names {
		for _, schema := range all {
			if value := keyword(schema, name); value != nil {
				values = append(values, value)
			}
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

// counts returns the tightest bounds on "Length", "Items", "Contains" or "Properties".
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
