package schema

import (
	"maps"

	"prism/internal/jsonvalue"
)

// A grammar cannot say "and no other branch", so oneOf is enforced only where
// no value can match two branches: they differ in type, in their listed values,
// or in the listed values of one property, as tagged unions do.

// outline is a superset of the values that a schema allows.
type outline struct {
	types  types
	values map[string]bool // by identity; nil for any value of those types
}

var anything = outline{types: typeAny}

func (c *Compiler) intersect(a, b outline) outline {
	both := outline{types: a.types & b.types, values: a.values}
	if a.values == nil {
		both.values = b.values
	} else if b.values != nil && c.spend(len(a.values)) {
		both.values = maps.Clone(a.values)
		maps.DeleteFunc(both.values, func(value string, _ bool) bool { return !b.values[value] })
	}
	return both
}

func (o outline) empty() bool { return o.types == 0 || (o.values != nil && len(o.values) == 0) }

// outlineOf combines what own says of each schema that takes part.
func (c *Compiler) outlineOf(all conjunction, own func(*node) outline, depth int) outline {
	const maxNesting = 8 // deeper choices are left out, which only widens the outline
	result := anything
	for _, n := range all {
		switch {
		case !isChoice(n):
			result = c.intersect(result, own(n))
		case depth < maxNesting:
			union := outline{values: map[string]bool{}}
			for _, branch := range n.Children() {
				c.include(&union, c.outlineOf(c.flatten(branch), own, depth+1))
			}
			result = c.intersect(result, union)
		}
	}
	return result
}

// include widens union to cover o.
func (c *Compiler) include(union *outline, o outline) {
	if o.empty() || !c.spend(len(o.values)) {
		return
	}
	union.types |= o.types
	if o.values == nil {
		union.values = nil
	} else if union.values != nil {
		maps.Copy(union.values, o.values)
	}
}

// ownOutline is what a schema's type, const and enum say of a value.
func (c *Compiler) ownOutline(schema *node) outline {
	o := outline{types: c.declaredTypes(schema)}
	if values, listed := c.listedValues(conjunction{schema}); listed {
		var kinds types
		o.values = map[string]bool{}
		for _, value := range values {
			o.values[identity(value)] = true
			kinds |= typeOf(value)
		}
		o.types &= kinds
	}
	return o
}

// separate returns what must be added to rest for the branches to exclude each other.
func (c *Compiler) separate(choice *node, rest conjunction) conjunction {
	context := c.outlineOf(rest, c.ownOutline, 0)
	if c.disjoint(choice, c.ownOutline, context) {
		return nil
	}
	// A tag helps only if objects are all that the branches have in common.
	context.types &^= typeObject
	if c.disjoint(choice, c.ownOutline, context) {
		for _, tag := range c.possibleTags(choice) {
			if c.disjoint(choice, c.tagOutline(tag), anything) {
				// An object without the tag could match several branches.
				return conjunction{c.ownSchema(`{"required":[` + jsonvalue.Quote(tag) + `]}`)}
			}
		}
	}
	c.refuse(choice, "has branches that one value could both match: use anyOf, or give each a const property")
	return nil
}

// disjoint reports whether the outlines of no two branches meet within a given one.
func (c *Compiler) disjoint(choice *node, own func(*node) outline, within outline) bool {
	var earlier []outline
	for _, branch := range choice.Children() {
		o := c.intersect(c.outlineOf(c.flatten(branch), own, 0), within)
		for _, other := range earlier {
			if !c.spend(1) || !c.intersect(o, other).empty() {
				return false
			}
		}
		earlier = append(earlier, o)
	}
	return true
}

// possibleTags returns the properties that may tell the branches apart, the likeliest first.
func (c *Compiler) possibleTags(choice *node) (names []string) {
	if name := keyword(choice.Parent().Get("discriminator"), "propertyName"); name != nil {
		names = append(names, name.Text())
	}
	for _, properties := range c.flatten(choice.Children()...).values("properties") {
		c.spend(len(properties.Children()))
		names = append(names, properties.Keys()...)
	}
	return names
}

// tagOutline says what an object may hold under the given name.
func (c *Compiler) tagOutline(name string) func(*node) outline {
	return func(schema *node) outline {
		if !c.ownOutline(schema).types.has(typeObject) {
			return outline{}
		}
		if tag := keyword(schema.Get("properties"), name); tag != nil {
			return c.outlineOf(c.flatten(tag), c.ownOutline, 0)
		}
		return anything
	}
}
