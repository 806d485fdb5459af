package schema

import (
	"cmp"
	"encoding/binary"
	"slices"

	"prism/sample/internal/grammar"
)

// goal is all that is asked of one value. The zero goal asks nothing.
type goal struct {
	all      conjunction // schemas whose own keywords must hold
	choices  []*node     // the arrays of anyOf and oneOf from which a branch is still to be taken
	denials  []*node     // schemas that the value must fail, in a way that is still to be chosen
	excluded []*node     // the values of enum, const, pattern, format and multipleOf keywords that must fail
	without  types       // ruled out, besides those that the schemas rule out

	spelling *spelling // of a string, if that is not an ordinary JSON value
	shaped   *node     // the listed array or object whose shape is among the schemas
	loosened bool      // a keyword has been left out
	variants int       // into how many goals denials have split the one that this came from
}

// only returns the goal of having one of the given types.
func only(allowed types) goal { return goal{without: typeAny &^ allowed} }

// and returns the goal of meeting both. It changes neither.
func (g goal) and(other goal) goal {
	g.all = joined(g.all, other.all)
	g.choices = joined(g.choices, other.choices)
	g.denials = joined(g.denials, other.denials)
	g.excluded = joined(g.excluded, other.excluded)
	g.without |= other.without
	g.loosened = g.loosened || other.loosened
	return g
}

// joined returns the nodes of both lists in order, each once.
func joined(first, second []*node) []*node {
	if len(second) == 0 {
		return first
	}
	seen := map[*node]bool{}
	return slices.DeleteFunc(slices.Concat(first, second), func(n *node) bool {
		repeated := seen[n]
		seen[n] = true
		return repeated
	})
}

// goalKey is the same for goals that differ only in order.
type goalKey struct {
	nodes    string
	without  types
	spelling *spelling
	shaped   *node
}

func (g goal) key() goalKey {
	var nodes []byte
	for _, list := range [][]*node{g.all, g.choices, g.denials, g.excluded} {
		for _, n := range slices.SortedFunc(slices.Values(list), compareIDs) {
			nodes = binary.AppendUvarint(nodes, uint64(n.ID()))
		}
		nodes = append(nodes, 0) // no id is 0
	}
	return goalKey{nodes: string(nodes), without: g.without, spelling: g.spelling, shaped: g.shaped}
}

func compareIDs(a, b *node) int { return a.ID() - b.ID() }

// size is about the steps that reading a goal takes.
func (g goal) size() int {
	size := len(g.choices) + len(g.denials) + len(g.excluded)
	for _, schema := range g.all {
		size += 1 + len(schema.Children())/2
	}
	return size
}

// excludedBy returns the excluded values of the given keywords.
func (g goal) excludedBy(names ...string) []*node {
	isOther := func(value *node) bool { return !slices.Contains(names, value.Key()) }
	return slices.DeleteFunc(slices.Clone(g.excluded), isOther)
}

// how returns the spelling of the goal's strings.
func (g goal) how() *spelling { return cmp.Or(g.spelling, jsonSpelling) }

// ended puts what the spelling asks for after a value that is not a string.
func (g goal) ended(value *grammar.Expr) *grammar.Expr {
	if g.spelling == nil || g.spelling.isKey {
		return value
	}
	return grammar.Sequence(value, g.spelling.after(nil))
}

// flatten returns the goal of satisfying the schemas, with those that they include by $ref and allOf.
func (c *Compiler) flatten(schemas ...*node) goal {
	f := flattener{Compiler: c, finished: map[*node]bool{}}
	if len(schemas) == 1 {
		if known, ok := c.flattened[schemas[0]]; ok {
			return known
		}
	}
	refusals := c.refusals
	for _, schema := range schemas {
		f.visit(schema, nil, 0)
	}
	f.goal.loosened = c.refusals > refusals
	if len(schemas) == 1 {
		c.flattened[schemas[0]] = f.goal
	}
	return f.goal
}

type flattener struct {
	*Compiler
	goal     goal
	finished map[*node]bool // false while a schema is being visited
}

// visit adds a schema that the keyword via has led to.
func (f *flattener) visit(schema, via *node, depth int) {
	finished, seen := f.finished[schema]
	if (seen && !finished) || depth > maxDepth {
		f.refuse(via, "leads round in a circle, or through too many schemas")
		return
	}
	if seen || !f.spend(1+len(schema.Children())) {
		return
	}
	f.check(schema)
	if f.err != nil {
		return
	}
	f.finished[schema] = false
	f.goal.all = append(f.goal.all, schema)
	if ref := keyword(schema, "$ref"); ref != nil {
		if target := f.target(ref); target != nil {
			f.visit(target, ref, depth+1)
		}
	}
	allOf := keyword(schema, "allOf")
	for _, part := range allOf.Children() {
		f.visit(part, allOf, depth+1)
	}
	f.goal.choices = append(f.goal.choices, conjunction{schema}.values("anyOf", "oneOf")...)
	if f.mode != Basic {
		f.goal.choices = append(f.goal.choices, f.conditions(schema)...)
		f.goal.denials = append(f.goal.denials, conjunction{schema}.values("not")...)
		if !f.isOwn[schema] {
			f.negation = cmp.Or(f.negation,
				keyword(schema, "not"), keyword(schema, "if"), keyword(schema, "maxContains"))
		}
	}
	f.finished[schema] = true
}

// target returns the schema that the value of a $ref names, or nil.
func (c *Compiler) target(ref *node) *node {
	if c.isOwn[ref.Parent()] {
		return c.linked[ref.Text()]
	}
	c.spend(len(ref.Text()) / 16)
	target, err := c.root.Resolve(ref.Text())
	if err != nil {
		c.refuse(ref, err.Error())
	}
	return target
}
