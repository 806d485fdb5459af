package schema

import (
	"slices"
	"unicode/utf8"

	"prism/internal/jsonvalue"
	"prism/sample/internal/grammar"
)

// valuesOf returns the values that a const or an enum lists.
func valuesOf(list *node) []*node {
	if list.Key() == "const" {
		return []*node{list}
	}
	return list.Children()
}

// listedValues returns the values that every const and enum allows, if there is any such keyword.
func (c *Compiler) listedValues(all conjunction) (values []*node, listed bool) {
	lists := all.values("const", "enum")
	if lists == nil {
		return nil, false
	}
	values = slices.Clone(valuesOf(lists[0]))
	c.spend(len(values))
	for _, list := range lists[1:] {
		allowed := c.identities(list)
		isLeftOut := func(value *node) bool { return allowed[c.identity(value)] == nil }
		values = slices.DeleteFunc(values, isLeftOut)
	}
	return values, true
}

// identities returns the values of some const and enum keywords by their identity.
func (c *Compiler) identities(lists ...*node) map[string]*node {
	values := map[string]*node{}
	for _, list := range lists {
		if c.spend(len(list.Children())) {
			for _, value := range valuesOf(list) {
				values[c.identity(value)] = value
			}
		}
	}
	return values
}

// excludedValues returns the values of a kind that a goal excludes by name.
func (c *Compiler) excludedValues(g goal, kind jsonvalue.Kind) (values []*node) {
	for _, list := range g.excludedBy("const", "enum") {
		c.spend(len(list.Children()))
		for _, value := range valuesOf(list) {
			if value.Kind() == kind {
				values = append(values, value)
			}
		}
	}
	return values
}

// literals matches those of the values that the rest of a goal allows.
func (c *Compiler) literals(g goal, allowed types, values []*node) *grammar.Expr {
	excluded := c.identities(g.excludedBy("const", "enum")...)
	constrainedContainers := g.all.impliedTypes() & typeContainer
	numbers := c.numbersOf(g)
	var asked text
	if allowed.has(typeString) {
		asked = c.textOf(g)
	}
	rule := grammar.Choice()
	var texts, others []string
	for _, value := range values {
		switch kind := typeOf(value); {
		case !kind.has(allowed) || excluded[c.identity(value)] != nil || c.err != nil:
		case kind == typeString:
			if c.fits(asked, value.Text()) {
				texts = append(texts, value.Text())
			}
		case kind.has(constrainedContainers):
			rule.Add(c.shaped(g, value))
		case !kind.has(typeNumber) || numbers.admit(numberOf(value)):
			others = append(others, value.String())
		}
		c.spend(len(c.identity(value)) / 2)
	}
	rule.Add(c.spelled(texts, g.how()), g.ended(grammar.AnyText(others)))
	return rule
}

// shaped matches a listed array or object, if the rest of the goal allows it.
func (c *Compiler) shaped(g goal, value *node) *grammar.Expr {
	g = g.and(c.flatten(c.shape(value)))
	g.shaped = value
	return c.rule(g)
}

// fits reports whether a string's length and patterns are as asked.
func (c *Compiler) fits(asked text, value string) bool {
	matches := func(p *pattern) bool { return c.matches(p, value) }
	fails := func(p *pattern) bool { return !c.matches(p, value) }
	return asked.lengths.admit(utf8.RuneCountInString(value)) &&
		!slices.ContainsFunc(asked.required, fails) && !slices.ContainsFunc(asked.excluded, matches)
}

// words matches those of null, true and false that a goal allows.
func (c *Compiler) words(g goal, allowed types) *grammar.Expr {
	var words []string
	if allowed.has(typeNull) {
		words = append(words, "null")
	}
	if allowed.has(typeBoolean) {
		words = append(words, "true", "false")
	}
	excluded := c.identities(g.excludedBy("const", "enum")...)
	return grammar.AnyText(slices.DeleteFunc(words, func(word string) bool { return excluded[word] != nil }))
}
