package schema

import (
	"slices"

	"prism/internal/jsonvalue"
	"prism/sample/internal/grammar"
)

// object writes the named properties in order, then any others. It builds its grammar from the end.
func (c *Compiler) object(all conjunction) *grammar.Expr {
	names, required := c.names(all)
	size := all.counts("Properties")
	if size.min > len(names)+1 {
		c.refuse(all.values("minProperties")[0],
			"needs several unnamed properties, whose names cannot be kept distinct")
		size.min = len(names) + 1
	}
	// Counting stops where no bound can tell larger counts apart. Commas tell 0 from 1.
	counted := max(size.min, 1)
	if size.max != noLimit {
		counted = max(min(size.max, len(names)), 1)
	}
	if !c.spend((len(names) + 8) * (counted + 4)) {
		return grammar.Choice()
	}

	// rest[n] is the rest of the object, with n properties written.
	rest := make([]*grammar.Expr, counted+1)
	other := c.otherProperty(all, names)
	for n := range rest {
		rest[n] = grammar.Choice()
		if size.min-n <= 1 { // two unnamed properties could share a name, and count as one
			rest[n] = ending(other, n, size, "}")
		}
	}
	for _, name := range slices.Backward(names) {
		property := c.property(all, name)
		after := slices.Clone(rest)
		for n := range rest {
			rest[n] = grammar.Choice()
			if n < size.max {
				rest[n].Add(grammar.Sequence(separator(n), property, after[min(n+1, counted)]))
			}
			if !required[name] {
				rest[n].Add(after[n])
			}
		}
	}
	return grammar.Sequence(grammar.Text("{"), space, rest[0])
}

// names returns the properties that the schemas mention, in order, and whether each is required. Those that
// only the compiler mentions come last.
func (c *Compiler) names(all conjunction) (names []string, required map[string]bool) {
	required = map[string]bool{}
	mention := func(name string, needed bool) {
		wasNeeded, seen := required[name]
		if !seen {
			names = append(names, name)
			c.spend(1 + len(name)/8)
		}
		required[name] = wasNeeded || needed
	}
	for _, schemas := range []conjunction{c.authored(all), all} {
		for _, properties := range schemas.values("properties") {
			for _, property := range properties.Children() {
				mention(property.Key(), false)
			}
		}
		for _, name := range schemas.requiredNames() {
			mention(name, true)
		}
	}
	return names, required
}

func (all conjunction) requiredNames() (names []string) {
	for _, list := range all.values("required") {
		for _, name := range list.Children() {
			if name.Kind() == jsonvalue.String {
				names = append(names, name.Text())
			}
		}
	}
	return names
}

// lacksRequired reports whether some property is both required and forbidden.
func (c *Compiler) lacksRequired(all conjunction) bool {
	return slices.ContainsFunc(all.requiredNames(), func(name string) bool { return c.forbids(all, name) })
}
