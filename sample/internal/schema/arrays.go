package schema

import (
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

// array builds its grammar from the end: first the items that are all alike, then each fixed one before them.
func (c *Compiler) array(all conjunction) *grammar.Expr {
	size := all.counts("Items")
	fixed := 0
	for _, schema := range all {
		first, _ := tuple(schema)
		fixed = min(max(fixed, len(first)), size.max)
	}
	rest := ending(c.item(all, fixed), fixed, size, "]")
	for i := fixed - 1; i >= 0 && c.spend(8+len(all)); i-- {
		rest = grammar.Choice(grammar.Sequence(separator(i), c.item(all, i), rest))
		if size.admit(i) {
			rest.Add(closing(i, "]"))
		}
	}
	return grammar.Sequence(grammar.Text("["), space, rest)
}

func (c *Compiler) item(all conjunction, position int) *grammar.Expr {
	var schemas []*node
	for _, schema := range all {
		first, others := tuple(schema)
		if position < len(first) {
			schemas = append(schemas, first[position])
		} else if others != nil {
			schemas = append(schemas, others)
		}
	}
	return c.value(schemas...)
}
