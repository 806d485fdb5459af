package schema

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"prism/internal/jsonvalue"
)

// The compiler says many things by writing schemas of its own. Those assert as any other does, but say
// nothing of what the author meant: they imply no type, and close no object.

// ownSchema returns a schema that the compiler itself writes. Equal texts give the same node, so that equal
// goals have equal keys.
func (c *Compiler) ownSchema(format string, arguments ...any) *node {
	source := fmt.Sprintf(format, arguments...)
	if c.spend(1+len(source)/16) && c.own[source] == nil {
		schema, err := c.decode([]byte(source))
		c.err = cmp.Or(c.err, err)
		c.own[source] = schema
		c.markOwn(schema)
	}
	return c.own[source]
}

func (c *Compiler) markOwn(n *node) {
	c.isOwn[n] = true
	for _, child := range n.Children() {
		c.markOwn(child)
	}
}

// ownGoal returns the goal of satisfying an ownSchema.
func (c *Compiler) ownGoal(format string, arguments ...any) goal {
	return c.flatten(c.ownSchema(format, arguments...))
}

// link returns the text by which an own schema includes another. A missing schema allows anything.
func (c *Compiler) link(schema *node) string {
	if schema == nil {
		return "true"
	}
	name := strconv.Itoa(schema.ID())
	c.linked[name] = schema
	return `{"$ref":"` + name + `"}`
}

// authored returns the schemas that are not the compiler's own.
func (c *Compiler) authored(all conjunction) conjunction {
	return slices.DeleteFunc(slices.Clone(all), func(schema *node) bool { return c.isOwn[schema] })
}

// conditions returns a choice for a schema's if, and for each of its dependencies.
func (c *Compiler) conditions(schema *node) (choices []*node) {
	either := func(format string, arguments ...any) {
		choices = append(choices, c.ownSchema(`{"anyOf":[`+format+`]}`, arguments...).Get("anyOf"))
	}
	test := keyword(schema, "if")
	if test != nil && (conjunction{schema}).values("then", "else") != nil {
		either(`{"allOf":[%[1]s,%[2]s]},{"not":%[1]s,"allOf":[%[3]s]}`,
			c.link(test), c.link(keyword(schema, "then")), c.link(keyword(schema, "else")))
	}
	lists := conjunction{schema}.values("dependencies", "dependentRequired", "dependentSchemas")
	for _, list := range lists {
		for _, needs := range list.Children() {
			consequence := c.link(needs)
			if needs.Kind() == jsonvalue.Array {
				c.checkNames(list, needs)
				consequence = `{"required":` + needs.String() + `}`
			}
			either(`{"properties":{%[1]s:false}},{"type":"object","required":[%[1]s],"allOf":[%[2]s]}`,
				jsonvalue.Quote(needs.Key()), consequence)
		}
	}
	return choices
}

// shape returns a schema that only the given array or object satisfies.
func (c *Compiler) shape(value *node) *node {
	var names, members []string
	for _, child := range value.Children() {
		member := `{"const":` + child.String() + `}`
		if value.Kind() == jsonvalue.Object {
			name := jsonvalue.Quote(child.Key())
			names = append(names, name)
			member = name + ":" + member
		}
		members = append(members, member)
	}
	if value.Kind() == jsonvalue.Object {
		const object = `{"type":"object","properties":{%s},"required":[%s],"maxProperties":%d}`
		return c.ownSchema(object, strings.Join(members, ","), strings.Join(names, ","), len(names))
	}
	const array = `{"type":"array","prefixItems":[%[1]s],"minItems":%[2]d,"maxItems":%[2]d}`
	return c.ownSchema(array, strings.Join(members, ","), len(members))
}
