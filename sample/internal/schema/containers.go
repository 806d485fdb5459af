package schema

import (
	"slices"
	"strings"
	"unicode/utf8"

	"prism/sample/internal/grammar"
)

const maxIndent = 40

var (
	// space is bounded so that a model cannot pad for ever.
	space = grammar.Optional(grammar.Choice(
		grammar.Text(" "),
		grammar.Sequence(grammar.Text("\n"), grammar.Repeat(grammar.OneOf(" \t"), 0, maxIndent)),
	))
	comma = grammar.Sequence(grammar.Text(","), space)
	colon = grammar.Sequence(grammar.Text(":"), grammar.Optional(grammar.Text(" ")))
	empty = grammar.Sequence()
)

// separator returns what comes before a member that has count others before it.
func separator(count int) *grammar.Expr {
	if count == 0 {
		return empty
	}
	return comma
}

// ending matches the rest of a container that has count members so far and
// must have from least to most.
func ending(member *grammar.Expr, count, least, most int, closer string) *grammar.Expr {
	closing, rest := grammar.Text(closer), grammar.Choice()
	spaced := grammar.Sequence(space, closing)
	if count > 0 {
		closing = spaced // an empty container has had its space
	}
	if count >= least && count <= most {
		rest.Add(closing)
	}
	if count < most && least <= most {
		more := grammar.Repeat(grammar.Sequence(comma, member), least-count-1, most-count-1)
		rest.Add(grammar.Sequence(separator(count), member, more, spaced))
	}
	return rest
}

// tuple returns the schemas of an array's first items, and that of the others.
func tuple(schema *node) (first []*node, others *node) {
	items := schema.get("items")
	if items != nil && items.kind == typeArray { // the form of drafts before 2020
		return items.children, schema.get("additionalItems")
	}
	return schema.get("prefixItems").list(), items
}

func (c *Compiler) array(all conjunction) *grammar.Expr {
	least, most := all.limits("Items")
	fixed := 0
	for _, schema := range all {
		first, _ := tuple(schema)
		fixed = min(max(fixed, len(first)), most)
	}
	item := func(i int) *grammar.Expr {
		var schemas []*node
		for _, schema := range all {
			if first, others := tuple(schema); i < len(first) {
				schemas = append(schemas, first[i])
			} else if others != nil {
				schemas = append(schemas, others)
			}
		}
		return c.value(schemas...)
	}
	rest := ending(item(fixed), fixed, least, most, "]")
	for i := fixed - 1; i >= 0 && c.spend(8+len(all)); i-- {
		rest = grammar.Choice(grammar.Sequence(separator(i), item(i), rest), ending(grammar.Choice(), i, least, i, "]"))
	}
	return grammar.Sequence(grammar.Text("["), space, rest)
}

// names returns the properties that the schemas mention, in order.
func (c *Compiler) names(all conjunction) (names []string, required map[string]bool) {
	required = map[string]bool{}
	mention := func(name string, needed bool) {
		was, seen := required[name]
		if !seen {
			names = append(names, name)
		}
		required[name] = was || needed
		c.spend(8 + len(all) + len(name)/2)
	}
	for _, properties := range all.values("properties") {
		for _, property := range properties.children {
			mention(property.key, false)
		}
	}
	for _, list := range all.values("required") {
		for _, name := range list.children {
			if name.kind != typeString {
				c.refuse(list, "must list strings")
			}
			mention(name.text, true)
		}
	}
	return names, required
}

func (c *Compiler) property(all conjunction, name string) *grammar.Expr {
	var schemas []*node
	for _, schema := range all {
		if properties := schema.get("properties"); properties != nil && properties.byKey[name] != nil {
			schemas = append(schemas, properties.byKey[name])
		} else if additional := schema.get("additionalProperties"); additional != nil {
			schemas = append(schemas, additional)
		}
	}
	return grammar.Sequence(grammar.Text(quote(name)), colon, c.value(schemas...))
}

// object writes the named properties in order, then any others.
func (c *Compiler) object(all conjunction) *grammar.Expr {
	names, required := c.names(all)
	least, most := all.limits("Properties")
	if least > len(names)+1 {
		c.refuse(all.values("minProperties")[0], "needs several unnamed properties, whose names cannot be kept distinct")
	}
	// Counting stops where no bound can tell larger counts apart.
	counted := max(least, 1)
	if most != noLimit {
		counted = max(min(most, len(names)), 1)
	}
	if !c.spend((len(names) + 8) * counted) {
		return grammar.Choice()
	}
	// rest[n] is the rest of the object, with n properties written.
	other, rest := c.otherProperty(all, names, least), make([]*grammar.Expr, counted+1)
	for n := range rest {
		if rest[n] = grammar.Choice(); least-n <= 1 {
			rest[n] = ending(other, n, least, most, "}")
		}
	}
	for _, name := range slices.Backward(names) {
		property, after := c.property(all, name), slices.Clone(rest)
		for n := range rest {
			if rest[n] = grammar.Choice(); n < most {
				rest[n].Add(grammar.Sequence(separator(n), property, after[min(n+1, counted)]))
			}
			if !required[name] {
				rest[n].Add(after[n])
			}
		}
	}
	return grammar.Sequence(grammar.Text("{"), space, rest[0])
}

// otherProperty matches a property that is not named. A schema that lists
// properties gets no others unless it asks for them.
func (c *Compiler) otherProperty(all conjunction, names []string, least int) *grammar.Expr {
	additional, keys := all.values("additionalProperties"), all.values("propertyNames")
	if keys != nil && names != nil {
		c.refuse(keys[0], "is not supported beside named properties")
	}
	unwanted := additional == nil && keys == nil && all.values("properties") != nil && least <= len(names)
	if unwanted || slices.ContainsFunc(additional, forbidsAll) {
		return grammar.Choice()
	}
	key := grammar.Sequence(quoteMark, c.otherName(slices.Sorted(slices.Values(names))))
	if keys != nil {
		key = c.value(append(keys, c.helper(`{"type":"string"}`))...)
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
	if names[0] == "" {
		names = names[1:]
	} else {
		rest.Add(quoteMark)
	}
	var taken []grammar.Range
	for len(names) > 0 && c.spend(8+len(names)) {
		first, size := utf8.DecodeRuneInString(names[0])
		var suffixes []string
		for prefix := names[0][:size]; len(names) > 0 && strings.HasPrefix(names[0], prefix); names = names[1:] {
			suffixes = append(suffixes, names[0][size:])
		}
		r := grammar.Range{Lo: first, Hi: first}
		taken = append(taken, r)
		rest.Add(grammar.Sequence(c.class([]grammar.Range{r}), c.otherName(suffixes)))
	}
	rest.Add(grammar.Sequence(c.class(grammar.Complement(taken...)), restOfString))
	return rest
}
