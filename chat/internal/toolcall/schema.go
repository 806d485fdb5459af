package toolcall

import (
	"slices"

	"prism/internal/jsonvalue"
)

// maxObjects bounds the alternatives at the root of a schema. With more, they are not enforced.
const maxObjects = 64

// A schema is a tool's parameters, read just far enough for a form that writes them one by one.
// The zero schema says nothing.
type schema struct {
	root *jsonvalue.Value
	// objects are the alternatives that the root offers, usually one.
	objects []objectSchema
}

// An objectSchema is all the schemas that apply to the arguments together.
type objectSchema []*jsonvalue.Value

func parseSchema(data []byte) schema {
	root, _ := jsonvalue.Parse(data) // Without one, a tool takes no arguments.
	s := schema{root: root}
	common := s.reachable(root, "allOf")
	var branches []*jsonvalue.Value
	for _, node := range common {
		if branches == nil {
			branches = slices.Concat(items(node.Get("anyOf")), items(node.Get("oneOf")))
		}
	}
	if len(branches) == 0 || len(branches) > maxObjects {
		s.objects = []objectSchema{common}
		return s
	}
	for _, branch := range branches {
		s.objects = append(s.objects, slices.Concat(common, s.reachable(branch, "allOf")))
	}
	return s
}

// reachable returns a node and all that it refers to, or combines by the given keywords.
func (s schema) reachable(node *jsonvalue.Value, keywords ...string) []*jsonvalue.Value {
	if node == nil {
		return nil
	}
	nodes := []*jsonvalue.Value{node}
	followed := map[*jsonvalue.Value]bool{node: true}
	for i := 0; i < len(nodes); i++ { // The list grows as it is walked.
		for _, keyword := range keywords {
			nodes = append(nodes, items(nodes[i].Get(keyword))...)
		}
		reference := nodes[i].Get("$ref")
		target, err := s.root.Resolve(reference.Text())
		if reference != nil && err == nil && !followed[target] {
			followed[target] = true
			nodes = append(nodes, target)
		}
	}
	return nodes
}

// mayHave reports whether a parameter is named in the schema, or none is.
func (s schema) mayHave(key string) bool {
	return s.root == nil || slices.ContainsFunc(s.objects, func(object objectSchema) bool {
		return object.isFreeForm() || slices.Contains(object.keys(), key)
	})
}

// typesOf returns the JSON types that a parameter may have, or none if that is not known.
func (s schema) typesOf(key string) []string {
	var types []string
	for _, object := range s.objects {
		for _, node := range s.reachable(object.property(key), "anyOf", "oneOf", "allOf") {
			types = append(types, ownTypes(node)...)
		}
	}
	return types
}

func ownTypes(node *jsonvalue.Value) (types []string) {
	if constant := node.Get("const"); constant != nil {
		return []string{constant.Kind().String()}
	}
	for _, literal := range items(node.Get("enum")) {
		types = append(types, literal.Kind().String())
	}
	if types != nil {
		return types
	}
	for _, declared := range items(node.Get("type")) {
		types = append(types, declared.Text())
	}
	return types
}

// keys returns the parameters that are described or required, in the order written.
func (o objectSchema) keys() (keys []string) {
	seen := map[string]bool{}
	for _, node := range o {
		named := slices.Clone(node.Get("properties").Keys())
		for _, required := range items(node.Get("required")) {
			if required.Kind() == jsonvalue.String {
				named = append(named, required.Text())
			}
		}
		for _, key := range named {
			if !seen[key] {
				seen[key] = true
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// find returns what the last of the schemas to have it, which is the most specific, has at a path.
func (o objectSchema) find(path ...string) *jsonvalue.Value {
	for _, node := range slices.Backward(o) {
		if found := node.Get(path...); found != nil {
			return found
		}
	}
	return nil
}

// property returns the schema of a parameter, or nil.
func (o objectSchema) property(key string) *jsonvalue.Value {
	if named := o.find("properties", key); named != nil {
		return named
	}
	return o.others()
}

// others returns the schema of the parameters that are not named, or nil.
func (o objectSchema) others() *jsonvalue.Value {
	if others := o.find("additionalProperties"); others.Kind() == jsonvalue.Object {
		return others
	}
	return nil
}

func (o objectSchema) requires(key string) bool {
	return slices.ContainsFunc(o, func(node *jsonvalue.Value) bool {
		return lists(node.Get("required"), key)
	})
}

// isFreeForm reports whether the schema describes no parameters, yet takes some.
func (o objectSchema) isFreeForm() bool {
	properties := o.find("properties")
	if len(o) == 0 || len(properties.Keys()) > 0 {
		return false
	}
	if others := o.find("additionalProperties"); others != nil {
		return !others.IsBoolean(false) || o.find("patternProperties") != nil
	}
	return properties == nil
}

// describesObject reports whether all that a schema allows is objects, as far as its root shows.
func (s schema) describesObject() bool {
	return !slices.ContainsFunc(s.objects, func(object objectSchema) bool {
		if declared := object.find("type"); declared != nil {
			return !declared.IsString("object")
		}
		return object.find("properties") == nil && object.find("const").Kind() != jsonvalue.Object
	})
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
