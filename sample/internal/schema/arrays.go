package schema

import (
	"fmt"
	"maps"
	"math/bits"
	"slices"

	"prism/internal/jsonvalue"
	"prism/sample/internal/grammar"
)

// tuple returns the schemas of an array's first items, and that of the others.
func tuple(schema *node) (first []*node, others *node) {
	items := keyword(schema, "items")
	if items.Kind() == jsonvalue.Array { // the form of drafts before 2020
		return items.Children(), keyword(schema, "additionalItems")
	}
	return keyword(schema, "prefixItems").Children(), items
}

// fixedItems returns how many of an array's first items have schemas of their own.
func (all conjunction) fixedItems() (fixed int) {
	for _, schema := range all {
		first, _ := tuple(schema)
		fixed = max(fixed, len(first))
	}
	return fixed
}

func (all conjunction) itemSchemas(position int) (schemas []*node) {
	for _, schema := range all {
		first, others := tuple(schema)
		if position < len(first) {
			schemas = append(schemas, first[position])
		} else if others != nil {
			schemas = append(schemas, others)
		}
	}
	return schemas
}

// array builds its grammar from the end: first the items that are all alike, then each fixed one before them.
func (c *Compiler) array(all conjunction) *grammar.Expr {
	size := all.counts("Items")
	quotas := all.quotas()
	if c.mode == Basic {
		quotas = nil
	}
	for _, unique := range all.values("uniqueItems") {
		if !unique.IsBoolean(true) || size.max < 2 || c.mode == Basic {
			continue
		}
		if quotas != nil {
			c.refuse(unique, "is not supported together with contains")
		} else if rest := c.uniqueItems(all, unique, size); rest != nil {
			return grammar.Sequence(grammar.Text("["), space, rest)
		}
	}
	if quotas != nil {
		return grammar.Sequence(grammar.Text("["), space, c.tallied(all, size, quotas))
	}
	fixed := min(all.fixedItems(), size.max)
	rest := ending(c.value(all.itemSchemas(fixed)...), fixed, size, "]")
	for i := fixed - 1; i >= 0 && c.spend(8+len(all)); i-- {
		rest = grammar.Choice(grammar.Sequence(separator(i), c.value(all.itemSchemas(i)...), rest))
		if size.admit(i) {
			rest.Add(closing(i, "]"))
		}
	}
	return grammar.Sequence(grammar.Text("["), space, rest)
}

const (
	// maxSubsets bounds the rules of an array with uniqueItems: one for each set of values written so far.
	maxSubsets = 1 << 12
	// maxUniqueValues is how many values such a set has room for.
	maxUniqueValues = 64
)

// uniqueItems matches the rest of an array whose items all differ, or is nil if that cannot be enforced.
func (c *Compiler) uniqueItems(all conjunction, unique *node, size counts) *grammar.Expr {
	item := c.flatten(all.itemSchemas(0)...)
	listed := c.outlineOf(item, c.ownOutline, 0).values
	if listed == nil || all.fixedItems() > 0 {
		c.refuse(unique, "is supported only where all items come from one enum")
		return nil
	}
	if len(listed) > maxUniqueValues || subsets(len(listed), size.max) > maxSubsets {
		c.refuse(unique, fmt.Sprintf("allows more than %d sets of values: list fewer, or lower maxItems",
			maxSubsets))
		return nil
	}
	var first, later []*grammar.Expr // each value, as the first item and behind a comma
	for _, key := range slices.Sorted(maps.Keys(listed)) {
		value := c.rule(item.and(c.ownGoal(`{"const":%s}`, listed[key])))
		first = append(first, value)
		later = append(later, grammar.Sequence(comma, value))
	}

	rules := map[uint64]*grammar.Expr{}
	var after func(written uint64) *grammar.Expr
	after = func(written uint64) *grammar.Expr {
		if rules[written] != nil || !c.spend(4+len(first)) {
			return rules[written]
		}
		rest := grammar.Choice()
		rules[written] = rest
		count := bits.OnesCount64(written)
		if size.admit(count) {
			rest.Add(closing(count, "]"))
		}
		values := later
		if count == 0 {
			values = first
		}
		for i, value := range values {
			if written>>i&1 == 0 && count < size.max {
				rest.Add(grammar.Sequence(value, after(written|1<<i)))
			}
		}
		return rest
	}
	return after(0)
}

// subsets counts the sets of up to maxSize among n values, until there are too many.
func subsets(n, maxSize int) int {
	total := 1
	ofSize := 1
	for size := 1; size <= min(n, maxSize) && total <= maxSubsets; size++ {
		ofSize = ofSize * (n - size + 1) / size
		total += ofSize
	}
	return total
}
