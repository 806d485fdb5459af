package toolcall

import (
	"cmp"
	"slices"

	"prism/internal/jsonvalue"
)

// maxReferences is how many times the root of a schema may refer onwards. It may do so in a circle.
const maxReferences = 16

// objectKeywords say things of an object that a list of separate parameters cannot.
var objectKeywords = []string{
	"anyOf", "oneOf", "allOf", "not", "if", "enum", "const", "propertyNames", "patternProperties",
	"minProperties", "maxProperties", "dependencies", "dependentRequired", "dependentSchemas",
	"unevaluatedProperties", "$dynamicRef",
}

// A schema is a tool's parameters, read just far enough for a dialect that writes them one by one.
// The zero schema says nothing.
type schema struct {
	root   *jsonvalue.Value
	object *jsonvalue.Value // the root, or what it refers to
}

func parseSchema(data []byte) schema {
	root, err := jsonvalue.Parse(data)
	if err != nil {
		return schema{}
	}
	s := schema{root: root, object: root}
	for range maxReferences {
		target := s.target(s.object)
		if target.Kind() != jsonvalue.Object || hasOwnRules(s.object) {
			break
		}
		s.object = target
	}
	return s
}

func hasOwnRules(object *jsonvalue.Value) bool {
	return firstKeyword(object, "properties", "required", "additionalProperties") != "" ||
		firstKeyword(object, objectKeywords...) != ""
}

// target returns what a node's $ref points at, or nil.
func (s schema) target(node *jsonvalue.Value) *jsonvalue.Value {
	target, err := s.root.Resolve(node.Get("$ref").Text())
	if err != nil {
		return nil
	}
	return target
}

// properties returns the schemas of the named parameters, in the order written.
func (s schema) properties() []*jsonvalue.Value {
	properties := s.object.Get("properties")
	if properties.Kind() != jsonvalue.Object {
		return nil
	}
	return properties.Children()
}

// isFreeForm reports whether the schema names no parameters, yet takes some.
func (s schema) isFreeForm() bool {
	if s.root == nil || len(s.properties()) > 0 {
		return false
	}
	if others := s.object.Get("additionalProperties"); others != nil {
		return !others.IsBoolean(false)
	}
	return s.object.Get("properties") == nil || s.unenforced() != ""
}

// unenforced returns a keyword that a call may break although each named parameter is right, or "".
func (s schema) unenforced() string {
	for _, key := range items(s.object.Get("required")) {
		if key.Kind() != jsonvalue.String || s.object.Get("properties", key.Text()) == nil {
			return "required"
		}
	}
	others := s.object.Get("additionalProperties")
	if len(s.properties()) == 0 && len(others.Children()) > 0 {
		return "additionalProperties"
	}
	return cmp.Or(firstKeyword(s.object, objectKeywords...), firstKeyword(s.object, "$ref"))
}

func (s schema) mayHave(key string) bool {
	return len(s.properties()) == 0 || s.object.Get("properties", key) != nil
}

func (s schema) requires(key string) bool { return lists(s.object.Get("required"), key) }

// alternatives returns a parameter's schema and all that it refers to or combines.
func (s schema) alternatives(key string) []*jsonvalue.Value {
	nodes := []*jsonvalue.Value{s.object.Get("properties", key)}
	followed := map[*jsonvalue.Value]bool{}
	for i := 0; i < len(nodes); i++ { // The list grows as it is walked.
		for _, keyword := range []string{"anyOf", "oneOf", "allOf"} {
			nodes = append(nodes, items(nodes[i].Get(keyword))...)
		}
		if target := s.target(nodes[i]); target != nil && !followed[target] {
			followed[target] = true
			nodes = append(nodes, target)
		}
	}
	return nodes
}

// typesOf returns the JSON types that a parameter may have, or none if that is not known.
func (s schema) typesOf(key string) []string {
	var types []string
	for _, node := range s.alternatives(key) {
		for _, declared := range items(node.Get("type")) {
			if declared.Kind() == jsonvalue.String {
				types = append(types, declared.Text())
			}
		}
		for _, literal := range literals(node) {
			types = append(types, literal.Kind().String())
		}
	}
	return types
}

// firstKeyword returns the first of keywords that node has, or "".
func firstKeyword(node *jsonvalue.Value, keywords ...string) string {
	for _, keyword := range keywords {
		if node.Get(keyword) != nil {
			return keyword
		}
	}
	return ""
}

// items returns the elements of an array, or any other value alone.
func items(value *jsonvalue.Value) []*jsonvalue.Value {
	switch value.Kind() {
	case jsonvalue.Array:
		return value.Children()
	case jsonvalue.Missing:
		return nil
	}
	return []*jsonvalue.Value{value}
}

// lists reports whether text is among a value's items.
func lists(value *jsonvalue.Value, text string) bool {
	return slices.ContainsFunc(items(value), func(item *jsonvalue.Value) bool { return item.IsString(text) })
}

func declares(node *jsonvalue.Value, kind string) bool { return lists(node.Get("type"), kind) }

// literals returns the values that a schema lists.
func literals(node *jsonvalue.Value) []*jsonvalue.Value {
	if constant := node.Get("const"); constant != nil {
		return []*jsonvalue.Value{constant}
	}
	return items(node.Get("enum"))
}

// allowsNull reports whether a schema names null, as a type or as a listed value.
func allowsNull(node *jsonvalue.Value) bool {
	listed := literals(node)
	if len(listed) == 0 {
		return declares(node, "null")
	}
	isNull := func(value *jsonvalue.Value) bool { return value.Kind() == jsonvalue.Null }
	return slices.ContainsFunc(listed, isNull) && (declares(node, "null") || node.Get("type") == nil)
}
