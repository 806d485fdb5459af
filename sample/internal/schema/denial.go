package schema

import (
	"slices"
	"strings"

	"prism/internal/jsonvalue"
	"prism/sample/internal/grammar"
)

// A value fails a schema if it fails any one keyword, so a denial is a choice among ways to fail. Each way
// is a goal that guarantees the failure. Leaving one out loses some valid texts, but never admits a bad one.

// maxVariants bounds the goals into which one value's denials split it, since their ways multiply.
const maxVariants = 64

// kinds are the groups of types that have keywords of their own.
var kinds = []types{typeNull, typeBoolean, typeNumber, typeString, typeArray, typeObject}

// deny makes one alternative of each way to fail the first of a goal's denials.
func (c *Compiler) deny(rule *grammar.Expr, g goal, allowed types) {
	denied := c.flatten(g.denials[0])
	g.denials = g.denials[1:]
	g = g.and(only(allowed))
	refusals := c.refusals

	shared := allowed & c.allowedTypes(denied)
	var ways []goal
	if shared != allowed {
		ways = append(ways, goal{without: shared})
	}
	room := max(maxVariants/max(g.variants, 1), 1)
	splits := 1
	for _, kind := range kinds {
		kind &= shared
		if kind == 0 {
			continue
		}
		found := c.waysToFail(g, denied, kind)
		found = found[:min(len(found), room)]
		splits = max(splits, len(found))
		for _, way := range found {
			ways = append(ways, way.and(only(kind)))
		}
	}
	if denied.loosened || c.refusals > refusals { // what was left out may be the way to fail
		rule.Add(c.rule(g))
		return
	}
	g.variants = max(g.variants, 1) * splits
	for _, way := range ways {
		rule.Add(c.rule(g.and(way)))
	}
}

// waysToFail returns the ways in which a value of one kind that meets g can fail denied.
func (c *Compiler) waysToFail(g, denied goal, kind types) (ways []goal) {
	if !c.spend(8 + denied.size()) {
		return nil
	}
	for _, list := range denied.all.values("const", "enum") {
		ways = append(ways, c.unlisted(list, kind))
	}
	for _, choice := range denied.choices {
		ways = append(ways, goal{denials: choice.Children()})
		if choice.Key() == "oneOf" {
			ways = append(ways, c.twoBranches(choice)...)
		}
	}
	for _, schema := range denied.denials {
		ways = append(ways, c.flatten(schema))
	}
	switch {
	case kind.has(typeNumber):
		return append(ways, c.waysOfNumber(denied.all)...)
	case kind == typeString:
		return append(ways, c.waysOfString(denied.all)...)
	case kind == typeArray:
		return append(ways, c.waysOfArray(g.all, denied.all)...)
	case kind == typeObject:
		return c.waysOfObject(g.all, denied.all, ways)
	}
	return ways
}

// twoBranches returns the goals of failing a oneOf by satisfying two of its first branches.
func (c *Compiler) twoBranches(choice *node) (ways []goal) {
	const maxPaired = 4
	if _, separated := c.separate(choice, goal{}); separated {
		return nil
	}
	branches := choice.Children()
	for i, second := range branches[:min(len(branches), maxPaired)] {
		for _, first := range branches[:i] {
			ways = append(ways, c.flatten(first, second))
		}
	}
	return ways
}

// unlisted returns the goal of being none of the values of a const or enum.
func (c *Compiler) unlisted(list *node, kind types) (way goal) {
	if !kind.has(typeContainer) {
		return goal{excluded: []*node{list}}
	}
	for _, value := range valuesOf(list) {
		if typeOf(value) == kind {
			way.denials = append(way.denials, c.shape(value))
		}
	}
	return way
}

func (c *Compiler) waysOfNumber(denied conjunction) (ways []goal) {
	beyond := func(l limit, inclusiveName, exclusiveName string) {
		switch {
		case l.value == nil:
		case l.exclusive:
			ways = append(ways, c.ownGoal(`{%q:%s}`, inclusiveName, decimal(l.value)))
		default:
			ways = append(ways, c.ownGoal(`{%q:%s}`, exclusiveName, decimal(l.value)))
		}
	}
	lower, upper := denied.interval()
	beyond(lower, "maximum", "exclusiveMaximum")
	beyond(upper, "minimum", "exclusiveMinimum")
	for _, step := range denied.values("multipleOf") {
		ways = append(ways, goal{excluded: []*node{step}})
	}
	return ways
}

func (c *Compiler) waysOfString(denied conjunction) []goal {
	ways := c.waysOfCount(denied.counts("Length"), "Length")
	for _, value := range denied.values("pattern", "format") {
		if c.patternOf(value) != nil {
			ways = append(ways, goal{excluded: []*node{value}})
		}
	}
	return ways
}

// waysOfCount returns the goals of having too few and too many characters, items or properties.
func (c *Compiler) waysOfCount(size counts, of string) (ways []goal) {
	if size.min > 0 {
		ways = append(ways, c.ownGoal(`{"max%s":%d}`, of, size.min-1))
	}
	if size.max != noLimit {
		ways = append(ways, c.ownGoal(`{"min%s":%d}`, of, size.max+1))
	}
	return ways
}

// waysOfArray lets only the fixed items fail their own schemas, and the first after them.
func (c *Compiler) waysOfArray(all, denied conjunction) []goal {
	ways := c.waysOfCount(denied.counts("Items"), "Items")
	for position := 0; position <= max(all.fixedItems(), denied.fixedItems()) && c.spend(8); position++ {
		for _, schema := range denied.itemSchemas(position) {
			if c.mayFail(all.itemSchemas(position), schema) {
				ways = append(ways, c.ownGoal(`{"minItems":%d,"prefixItems":[%s{"not":%s}]}`,
					position+1, strings.Repeat("true,", position), c.link(schema)))
			}
		}
	}
	for _, q := range denied.quotas() {
		ways = append(ways, c.waysOfQuota(q)...)
	}
	for _, unique := range denied.values("uniqueItems") {
		if unique.IsBoolean(true) && ways == nil {
			c.refuse(unique, "cannot be negated")
		}
	}
	return ways
}

// waysOfObject adds to the ways that any kind has.
func (c *Compiler) waysOfObject(all, denied conjunction, ways []goal) []goal {
	names, required := c.names(all)
	deniedNames, deniedRequired := c.names(denied)
	closed := !c.takesOthers(all, names)
	for _, name := range deniedNames {
		needed, named := required[name]
		if needed || !deniedRequired[name] {
			continue
		}
		absent := c.ownGoal(`{"properties":{%s:false}}`, jsonvalue.Quote(name))
		if (closed && !named) || c.forbids(all, name) { // it would not be written anyway
			return []goal{absent}
		}
		ways = append(ways, absent)
	}
	for _, name := range names {
		ways = append(ways, c.waysOfProperty(all, denied, name)...)
	}
	size := denied.counts("Properties")
	if size.max > len(names) { // more would take several unnamed properties
		size.max = noLimit
	}
	ways = append(ways, c.waysOfCount(size, "Properties")...)
	if ways != nil {
		return ways
	}

	// All that is left is to write a property for the sake of getting it wrong, which no author means.
	for _, name := range deniedNames {
		if _, named := required[name]; !named {
			ways = append(ways, c.waysOfProperty(all, denied, name)...)
		}
	}
	if ways != nil && c.mode != Strict {
		return []goal{{}}
	}
	return ways
}

// waysOfProperty returns the goals of having a property that fails what denied says of it.
func (c *Compiler) waysOfProperty(all, denied conjunction, name string) (ways []goal) {
	quoted := jsonvalue.Quote(name)
	for _, schema := range c.propertySchemas(denied, name) {
		if c.mayFail(c.propertySchemas(all, name), schema) {
			const wrong = `{"required":[%[1]s],"properties":{%[1]s:{"not":%[2]s}}}`
			ways = append(ways, c.ownGoal(wrong, quoted, c.link(schema)))
		}
	}
	for _, keys := range denied.values("propertyNames") {
		const badName = `{"required":[%[1]s],` +
			`"propertyNames":{"anyOf":[{"not":{"const":%[1]s}},{"not":%[2]s}]}}`
		ways = append(ways, c.ownGoal(badName, quoted, c.link(keys)))
	}
	return ways
}

// mayFail reports whether denied asks anything that the schemas do not. It spares ways that lead nowhere.
func (c *Compiler) mayFail(schemas []*node, denied *node) bool {
	g := c.flatten(schemas...)
	allowed := c.allowedTypes(g)
	for _, schema := range c.flatten(denied).all {
		if allowed&^c.declaredTypes(schema) != 0 {
			return true
		}
		for _, value := range schema.Children() {
			name := value.Key()
			_, asserts := assertions[name]
			if !asserts || name == "type" || name == "$ref" || name == "allOf" {
				continue
			}
			same := func(other *node) bool { return other == value || c.identity(other) == c.identity(value) }
			if allowed != 0 && !slices.ContainsFunc(g.all.values(name), same) {
				return true
			}
		}
	}
	return false
}

// undecided returns the denials that a value which meets g could satisfy. It fails the others anyway.
func (c *Compiler) undecided(g goal, allowed types) []*node {
	own := c.intersect(c.outlineOf(g, c.ownOutline, 0), outline{types: allowed})
	return slices.DeleteFunc(slices.Clone(g.denials), func(schema *node) bool {
		denied := c.flatten(schema)
		both := c.intersect(own, c.outlineOf(denied, c.ownOutline, 0))
		return both.empty() || (both.types == typeObject && c.propertiesClash(g.all, denied.all))
	})
}

// propertiesClash reports whether either side requires a property whose value cannot satisfy both.
func (c *Compiler) propertiesClash(first, second conjunction) bool {
	both := slices.Concat(first, second)
	return slices.ContainsFunc(both.requiredNames(), func(name string) bool {
		value := c.flatten(c.propertySchemas(both, name)...)
		return c.outlineOf(value, c.ownOutline, 0).empty()
	})
}
