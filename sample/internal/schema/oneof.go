package schema

import (
	"cmp"
	"maps"

	"prism/internal/jsonvalue"
)

// A branch of a oneOf comes with a denial of each other one. Most need none, since no value can match two
// branches: they differ in type, in their listed values, or in the listed values of one property, as tagged
// unions do.

// outline is a superset of the values that a schema allows.
type outline struct {
	types  types
	values map[string]*node // by identity; nil for any value of those types
}

var anything = outline{types: typeAny}

func (c *Compiler) intersect(a, b outline) outline {
	both := outline{types: a.types & b.types, values: a.values}
	if a.values == nil {
		both.values = b.values
	} else if b.values != nil && c.spend(len(a.values)) {
		both.values = maps.Clone(a.values)
		maps.DeleteFunc(both.values, func(value string, _ *node) bool { return b.values[value] == nil })
	}
	return both
}

func (o outline) empty() bool { return o.types == 0 || (o.values != nil && len(o.values) == 0) }

// outlineOf combines what own says of each schema that takes part.
func (c *Compiler) outlineOf(g goal, own func(*node) outline, depth int) outline {
	const maxNesting = 8 // deeper choices are left out, which only widens the outline
	result := anything
	for _, schema := range g.all {
		result = c.intersect(result, own(schema))
	}
	if !c.spend(1+len(g.all)/4) || depth == maxNesting {
		return result
	}
	for _, choice := range g.choices {
		union := outline{values: map[string]*node{}}
		for _, branch := range choice.Children() {
			c.include(&union, c.outlineOf(c.flatten(branch), own, depth+1))
		}
		result = c.intersect(result, union)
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
	o, known := c.outlines[schema]
	if known {
		return o
	}
	o.types = c.declaredTypes(schema)
	if values, listed := c.listedValues(conjunction{schema}); listed {
		var listedTypes types
		o.values = map[string]*node{}
		for _, value := range values {
			key := c.identity(value)
			o.values[key] = cmp.Or(o.values[key], value)
			listedTypes |= typeOf(value)
		}
		o.types &= listedTypes
	}
	c.outlines[schema] = o
	return o
}

// separate returns what must be added to rest for the branches to exclude each other, if a tag is enough.
func (c *Compiler) separate(choice *node, rest goal) (added goal, separated bool) {
	context := c.outlineOf(rest, c.ownOutline, 0)
	if c.disjoint(choice, c.ownOutline, context) {
		return goal{}, true
	}
	// A tag helps only if objects are all that the branches have in common.
	context.types &^= typeObject
	if !c.disjoint(choice, c.ownOutline, context) {
		return goal{}, false
	}
	for _, tag := range c.possibleTags(choice) {
		if c.disjoint(choice, c.tagOutline(tag), anything) {
			// An object without the tag could match several branches.
			return c.ownGoal(`{"required":[%s]}`, jsonvalue.Quote(tag)), true
		}
	}
	return goal{}, false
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
	// Every branch for objects must name a tag, so it is among the names of the first.
	for _, branch := range choice.Children() {
		own, _ := c.names(c.flatten(branch).all)
		if own != nil {
			return append(names, own...)
		}
	}
	return names
}

// tagOutline says what an object may hold under the given name.
func (c *Compiler) tagOutline(name string) func(*node) outline {
	return func(schema *node) outline {
		if !c.ownOutline(schema).types.has(typeObject) {
			return outline{}
		}
		if tag := schema.Get("properties", name); tag != nil {
			return c.outlineOf(c.flatten(tag), c.ownOutline, 0)
		}
		return anything
	}
}
