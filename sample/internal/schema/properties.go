package schema

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"prism/internal/jsonvalue"
	"prism/sample/internal/grammar"
)

// propertySchemas returns the schemas that apply to the value of the property with a given name.
func (c *Compiler) propertySchemas(all conjunction, name string) (schemas []*node) {
	matches := func(entry *node) bool { return c.matches(c.patternOf(entry), name) }
	for _, schema := range all {
		schemas = append(schemas, c.applicable(schema, schema.Get("properties", name), matches)...)
	}
	c.spend(len(all))
	return schemas
}

// applicable returns what one schema says of a property, given its entry in properties, if any, and which
// entries of patternProperties its name matches.
func (c *Compiler) applicable(schema, named *node, matches func(entry *node) bool) (schemas []*node) {
	if named != nil {
		schemas = append(schemas, named)
	}
	unsure := false // a loosened pattern may cover the name
	for _, entry := range keyword(schema, "patternProperties").Children() {
		if c.patternOf(entry) == nil {
			unsure = true
		} else if matches(entry) {
			schemas = append(schemas, entry)
		}
	}
	if schemas == nil && !unsure {
		return conjunction{schema}.values("additionalProperties")
	}
	return schemas
}

func (c *Compiler) forbids(all conjunction, name string) bool {
	return slices.ContainsFunc(c.propertySchemas(all, name), forbidsAll)
}

// property matches the property with a given name.
func (c *Compiler) property(all conjunction, name string) *grammar.Expr {
	quoted := jsonvalue.Quote(name)
	key := grammar.Text(quoted)
	c.spend(len(name) / 2)
	if keys := all.values("propertyNames"); keys != nil {
		key = c.rule(c.flatten(keys...).and(c.ownGoal(`{"const":%s}`, quoted)).and(only(typeString)))
	}
	return grammar.Sequence(key, colon, c.value(c.propertySchemas(all, name)...))
}

// wantsOthers reports whether an object may have properties that no name or pattern describes. A schema that
// describes some gets no others unless it asks for them.
func (c *Compiler) wantsOthers(all conjunction, names []string) bool {
	authored := c.authored(all)
	return authored.values("properties", "patternProperties") == nil ||
		authored.values("additionalProperties", "propertyNames") != nil ||
		all.counts("Properties").min > len(names)
}

// takesOthers reports whether an object may have any property that is not named.
func (c *Compiler) takesOthers(all conjunction, names []string) bool {
	closed := slices.ContainsFunc(all.values("additionalProperties"), forbidsAll)
	return all.values("patternProperties") != nil || (!closed && c.wantsOthers(all, names))
}

// otherProperty matches a property that is not named.
func (c *Compiler) otherProperty(all conjunction, names []string) *grammar.Expr {
	if !c.takesOthers(all, names) {
		return grammar.Choice()
	}
	if all.values("patternProperties", "propertyNames") == nil {
		key := grammar.Sequence(quoteMark, c.otherName(slices.Sorted(slices.Values(names))))
		return grammar.Sequence(key, colon, c.value(all.values("additionalProperties")...))
	}
	key := c.flatten(all.values("propertyNames")...).and(only(typeString))
	key.spelling = c.keySpelling(all, names)
	return c.rule(key)
}

// keySpelling writes the name of a property that is not named, and then the value that its patterns call for.
func (c *Compiler) keySpelling(all conjunction, names []string) *spelling {
	how := &spelling{isKey: true}
	wantsOthers := c.wantsOthers(all, names)
	for _, entries := range all.values("patternProperties") {
		for _, entry := range entries.Children() {
			if p := c.patternOf(entry); p != nil {
				how.watched = append(how.watched, p)
			} else {
				wantsOthers = true
			}
		}
	}
	var anyName *pattern
	if names != nil {
		anyName = c.literalPattern(names)
		how.watched = append(how.watched, anyName)
	}
	how.after = func(matched []*pattern) *grammar.Expr {
		if slices.Contains(matched, anyName) || (matched == nil && !wantsOthers) {
			return nil
		}
		matches := func(entry *node) bool { return slices.Contains(matched, c.patternOf(entry)) }
		var schemas []*node
		for _, schema := range all {
			schemas = append(schemas, c.applicable(schema, nil, matches)...)
		}
		return grammar.Sequence(colon, c.value(schemas...))
	}
	return how
}

// literalPattern matches exactly the given texts.
func (c *Compiler) literalPattern(texts []string) *pattern {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = regexp.QuoteMeta(text)
	}
	return c.plainPattern(anchored(strings.Join(quoted, "|")))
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
		rest.Add(grammar.Sequence(c.class([]grammar.Range{initial}, false), c.otherName(suffixes)))
	}
	rest.Add(grammar.Sequence(c.class(grammar.Complement(initials...), false), restOfString))
	return rest
}
