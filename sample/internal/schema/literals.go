package schema

import (
	"encoding/json"
	"slices"
	"strings"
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
		lists = append(lists, enum.children)
	}
	for i, list := range lists {
		allowed := map[string]bool{}
		for _, value := range list {
			if c.err != nil {
				return nil, true
			}
			identity := value.identity()
			allowed[identity] = c.spend(1 + len(identity)/2)
		}
		if i == 0 {
			values = slices.Clone(list)
		} else {
			values = slices.DeleteFunc(values, func(value *node) bool { return !allowed[value.identity()] })
		}
	}
	return values, lists != nil
}

// literals matches those of the values that the other keywords allow.
func (c *Compiler) literals(all conjunction, allowed types, values []*node) *grammar.Expr {
	shortest, longest := all.limits("Length")
	lo, hi := all.interval()
	bound, patterns := all.bound(), c.patterns(all)
	var texts []string
	for _, value := range values {
		switch length := utf8.RuneCountInString(value.text); {
		case value.kind&allowed == 0:
		case value.kind&typeNumber != 0 && (!lo.admits(value.number(), 1) || !hi.admits(value.number(), -1)):
		case value.kind == typeString && (length < shortest || length > longest || !c.matches(patterns, value.text)):
		case value.kind&bound&(typeArray|typeObject) != 0:
			c.refuse(slices.Concat(all.values("const"), all.values("enum"))[0],
				"cannot list arrays or objects beside other keywords about them")
		default:
			texts = append(texts, literal(value))
		}
	}
	return grammar.AnyText(texts)
}

func literal(value *node) string {
	members := make([]string, len(value.children))
	for i, child := range value.children {
		if members[i] = literal(child); value.kind == typeObject {
			members[i] = quote(child.key) + ": " + members[i]
		}
	}
	switch value.kind {
	case typeString:
		return quote(value.text)
	case typeArray:
		return "[" + strings.Join(members, ", ") + "]"
	case typeObject:
		return "{" + strings.Join(members, ", ") + "}"
	}
	return value.text
}

// quote escapes no more than JSON demands, as a model would.
func quote(text string) string {
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // any string encodes
	return strings.TrimSuffix(quoted.String(), "\n")
}
