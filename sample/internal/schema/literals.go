package schema

import (
	"slices"
	"unicode/utf8"

	"prism/sample/internal/grammar"
)

var (
	null    = grammar.Text("null")
	boolean = grammar.AnyText([]string{"true", "false"})
)

// listedValues returns the values that every const and enum allows, if there is any such keyword.
func (c *Compiler) listedValues(all conjunction) (values []*node, listed bool) {
	var lists [][]*node
	for _, value := range all.values("const") {
		lists = append(lists, []*node{value})
	}
	for _, enum := range all.values("enum") {
		lists = append(lists, enum.Children())
	}
	for i, list := range lists {
		allowed := map[string]bool{}
		for _, value := range list {
			key := identity(value)
			if !c.spend(1 + len(key)/2) {
				return nil, true
			}
			allowed[key] = true
		}
		if i == 0 {
			values = slices.Clone(list)
		} else {
			values = slices.DeleteFunc(values, func(value *node) bool { return !allowed[identity(value)] })
		}
	}
	return values, lists != nil
}

// literals matches those of the values that the other keywords allow.
func (c *Compiler) literals(all conjunction, allowed types, values []*node) *grammar.Expr {
	lengths := all.counts("Length")
	patterns := c.patterns(all)
	lower, upper := all.interval()
	constrainedContainers := all.impliedTypes() & (typeArray | typeObject)
	var texts []string
	for _, value := range values {
		kind := typeOf(value)
		fits := kind.has(allowed)
		switch {
		case !fits:
		case kind.has(typeNumber):
			fits = lower.admits(numberOf(value)) && upper.admits(numberOf(value))
		case kind == typeString:
			fits = lengths.admit(utf8.RuneCountInString(value.Text())) && c.matches(patterns, value.Text())
		case kind.has(constrainedContainers):
			list := slices.Concat(all.values("const"), all.values("enum"))[0]
			c.refuse(list, "cannot list arrays or objects beside other keywords about them")
			return grammar.Choice()
		}
		if fits {
			texts = append(texts, value.String())
		}
	}
	return grammar.AnyText(texts)
}
