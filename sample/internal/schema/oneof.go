package schema

import "maps"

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
	both := outline{a.types & b.types, a.values}
	if a.values == nil {
		both.values = b.values
	} else if b.values != nil && c.spend(len(a.values)) {
		both.values = maps.Clone(a.values)
		maps.DeleteFunc(both.values, func(value string, _ bool) bool { return !b.values[value] })
	}
	return both
}

func (o outline) empty() bool { return o.types == 0 || o.values != nil && len(o.values) == 0 }

// outlineOf combines what own says of each schema that takes part.
func (c *Compiler) outlineOf(all conjunction, own func(*node) outline, depth int) outline {
	const maxNesting = 8
	result := anything
	for _, n := range all {
		switch {
		case !isChoice(n):
			result = c.intersect(result, own(n))
		case depth < maxNesting:
			union := outline{values: map[string]bool{}}
			for _, branch := range n.children {
				c.include(&union, c.outlineOf(c.flatten(branch), own, depth+1))
			}
			result = c.intersect(result, union)
		}
	}
	return result
}

func (c *Compiler) include(union *outline, o outline) {
	if o.empty() || !c.spend(len(o.values)) {
		return
	}
	if union.types |= o.types; o.values == nil {
		union.values = nil
	} else if union.values != nil {
		maps.Copy(union.values, o.values)
	}
}

func (c *Compiler) ownOutline(schema *node) outline {
	o := outline{types: c.declaredTypes(schema)}
	if values, listed := c.listedValues(conjunction{schema}); listed {
		var kinds types
		o.values = map[string]bool{}
		for _, value := range values {
			o.values[value.identity()] = true
			kinds |= value.kind
		}
		o.types &= kinds
	}
	return o
}

// separate returns what must be added to rest for the branches to exclude each other.
func (c *Compiler) separate(choice *node, rest conjunction) conjunction {
	context := c.outlineOf(rest, c.ownOutline, 0)
	disjoint := func(own func(*node) outline, within outline) bool {
		var earlier []outline
		for _, branch := range choice.children {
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
	if disjoint(c.ownOutline, context) {
		return nil
	}
	if context.types &^= typeObject; disjoint(c.ownOutline, context) {
		for _, tag := range c.possibleTags(choice) {
			if disjoint(c.tagOutline(tag), anything) {
				// An object without the tag could match several branches.
				return conjunction{c.helper(`{"required":[` + quote(tag) + `]}`)}
			}
		}
	}
	c.refuse(choice, "has branches that one value could both match: use anyOf, or give each a const property")
	return nil
}

func (c *Compiler) possibleTags(choice *node) (names []string) {
	if name := choice.parent.get("discriminator").get("propertyName"); name != nil {
		names = append(names, name.text)
	}
	for _, properties := range c.flatten(choice.children...).values("properties") {
		c.spend(len(properties.children))
		for _, property := range properties.children {
			names = append(names, property.key)
		}
	}
	return names
}

// tagOutline says what an object may hold under the given name.
func (c *Compiler) tagOutline(name string) func(*node) outline {
	return func(schema *node) outline {
		if c.ownOutline(schema).types&typeObject == 0 {
			return outline{}
		}
		if tag := schema.get("properties").get(name); tag != nil {
			return c.outlineOf(c.flatten(tag), c.ownOutline, 0)
		}
		return anything
	}
}
