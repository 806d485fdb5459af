package schema

import (
	"slices"
	"strings"
	"unicode/utf8"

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
	}
	// Counting stops where no bound can tell larger counts apart. Commas tell 0 from 1.
	counted := max(size.min, 1)
	if size.max != noLimit {
		counted = max(min(size.max, len(names)), 1)
	}
	if !c.spend((len(names) + 8) * counted) {
		return grammar.Choice()
	}

	// rest[n] is the rest of the object, with n properties written.
	rest := make([]*grammar.Expr, counted+1)
	other := c.otherProperty(all, names, size)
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

// names returns the properties that the schemas mention, in order.
func (c *Compiler) names(all conjunction) (names []string, required map[string]bool) {
	required = map[string]bool{}
	mention := func(name string, needed bool) {
		wasNeeded, seen := required[name]
		if !seen {
			names = append(names, name)
		}
		required[name] = wasNeeded || needed
		c.spend(8 + len(all) + len(name)/2)
	}
	for _, properties := range all.values("properties") {
		for _, name := range properties.Keys() {
			mention(name, false)
		}
	}
	for _, list := range all.values("required") {
		for _, name := range list.Children() {
			if name.Kind() != jsonvalue.String {
				c.refuse(list, "must list strings")
			}
			mention(name.Text(), true)
		}
	}
	return names, required
}

func (c *Compiler) property(all conjunction, name string) *grammar.Expr {
	var schemas []*node
	for _, schema := range all {
		if own := schema.Get("properties", name); own != nil {
			schemas = append(schemas, own)
		} else if additional := keyword(schema, "additionalProperties"); additional != nil {
			schemas = append(schemas, additional)
		}
	}
	return grammar.Sequence(grammar.Text(jsonvalue.Quote(name)), colon, c.value(schemas...))
}

// otherProperty matches a property that is not named. A schema that lists
// properties gets no others unless it asks for them.
func (c *Compiler) otherProperty(all conjunction, names []string, size counts) *grammar.Expr {
	additional := all.values("additionalProperties")
	keys := all.values("propertyNames")
	if keys != nil && names != nil {
		c.refuse(keys[0], "is not supported beside named properties")
	}
	asked := additional != nil || keys != nil || size.min > len(names)
	if (!asked && all.values("properties") != nil) || slices.ContainsFunc(additional, forbidsAll) {
		return grammar.Choice()
	}
	key := grammar.Sequence(quoteMark, c.otherName(slices.Sorted(slices.Values(names))))
	if keys != nil {
		key = c.value(append(keys, c.ownSchema(`{"type":"string"}`))...)
	}
	return grammar.Sequence(key, colon, c.value(additional...))
}

// otherName matches the rest of a string that is none of the sorted names.
// Until it departs from them it has no \u escapes, which could spell one too.
func (c *Compiler) otherName(names []string) *grammar.Expr {
	if len(names) == 0 {
		return restOfString
	}
	rest := grammar.Choice()
	if names[0] == "" { // the string must not end here
		names = names[1:]
	} else {
		rest.Add(quoteMark)
	}
	var initials []grammar.Range
	for len(names) > 0 && c.spend(8+len(names)) {
		first, size := utf8.DecodeRuneInString(names[0])
		prefix := names[0][:size]
		var suffixes []string
		for len(names) > 0 && strings.HasPrefix(names[0], prefix) {
			suffixes = append(suffixes, names[0][size:])
			names = names[1:]
		}
		initial := grammar.Range{Lo: first, Hi: first}
		initials = append(initials, initial)
		rest.Add(grammar.Sequence(c.class([]grammar.Range{initial}), c.otherName(suffixes)))
	}
	rest.Add(grammar.Sequence(c.class(grammar.Complement(initials...)), restOfString))
	return rest
}
