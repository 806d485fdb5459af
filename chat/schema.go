package chat

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/ardanlabs/jinja"

	"prism/chat/internal/template"
)

// A schema is a tool's parameters, read just far enough to give types to the bare values of an XML call.
// A nil schema says nothing.
type schema struct {
	root    jinja.Value
	object  jinja.Value // the root, or what it refers to
	pointer string      // to object
}

func parseSchema(data []byte) *schema {
	root, err := new(template.Decoder).Decode(data)
	if err != nil {
		return nil
	}
	s := &schema{root: root, object: root}
	const maxHops = 16
	for range maxHops {
		ref := member(s.object, "$ref")
		if !ref.IsString() || !strings.HasPrefix(ref.AsString(), "#/") || !s.resolve(ref).IsDict() ||
			firstKeyword(s.object, "properties", "required", "additionalProperties") != "" || firstKeyword(s.object, objectKeywords...) != "" {
			break
		}
		s.object, s.pointer = s.resolve(ref), ref.AsString()[1:]
	}
	return s
}

// objectKeywords say things of an object that a list of separate parameters cannot.
var objectKeywords = []string{
	"anyOf", "oneOf", "allOf", "not", "if", "enum", "const", "propertyNames", "patternProperties", "minProperties",
	"maxProperties", "dependencies", "dependentRequired", "dependentSchemas", "unevaluatedProperties", "$dynamicRef",
}

func (s *schema) resolve(ref jinja.Value) jinja.Value {
	return member(s.root, strings.Split(ref.AsString(), "/")[1:]...)
}

// firstKeyword returns the first of keywords that node has, or "".
func firstKeyword(node jinja.Value, keywords ...string) string {
	for _, keyword := range keywords {
		if !member(node, keyword).IsUndefined() {
			return keyword
		}
	}
	return ""
}

// freeForm reports whether the schema names no parameters, yet takes some.
func (s *schema) freeForm() bool {
	if s == nil || len(s.names()) > 0 {
		return false
	}
	if others := member(s.object, "additionalProperties"); !others.IsUndefined() {
		return !others.Equals(jinja.NewBool(false))
	}
	return firstKeyword(s.object, "properties") == "" || s.unenforced() != ""
}

// unenforced returns a keyword that a call may break although each named parameter is right, or "".
func (s *schema) unenforced() string {
	if s == nil {
		return ""
	}
	for _, name := range items(member(s.object, "required")) {
		if !name.IsString() || member(s.object, "properties", name.AsString()).IsUndefined() {
			return "required"
		}
	}
	if others := member(s.object, "additionalProperties"); len(s.names()) == 0 && others.IsDict() && len(others.AsDict().Keys) > 0 {
		return "additionalProperties"
	}
	return cmp.Or(firstKeyword(s.object, objectKeywords...), firstKeyword(s.object, "$ref"))
}

// member follows keys from node, and is undefined where one is missing.
func member(node jinja.Value, keys ...string) jinja.Value {
	for _, key := range keys {
		if !node.IsDict() {
			return jinja.Undefined()
		}
		node = node.AsDict().Data[key]
	}
	return node
}

// items returns the elements of a list, or node alone.
func items(node jinja.Value) []jinja.Value {
	switch {
	case node.IsList():
		return node.AsList().Items
	case node.IsUndefined():
		return nil
	}
	return []jinja.Value{node}
}

// names returns the parameters in the order written.
func (s *schema) names() []string {
	if s == nil || !member(s.object, "properties").IsDict() {
		return nil
	}
	return member(s.object, "properties").AsDict().Keys
}

func (s *schema) mayHave(name string) bool {
	return len(s.names()) == 0 || !member(s.object, "properties", name).IsUndefined()
}

func (s *schema) requires(name string) bool {
	return slices.ContainsFunc(items(member(s.object, "required")), jinja.NewString(name).Equals)
}

// alternatives returns a parameter's schema and all that it refers to or combines.
func (s *schema) alternatives(name string) []jinja.Value {
	if s == nil {
		return nil
	}
	nodes := []jinja.Value{member(s.object, "properties", name)}
	followed := map[string]bool{}
	for i := 0; i < len(nodes); i++ {
		for _, keyword := range []string{"anyOf", "oneOf", "allOf"} {
			nodes = append(nodes, items(member(nodes[i], keyword))...)
		}
		if ref := member(nodes[i], "$ref"); ref.IsString() && !followed[ref.AsString()] {
			followed[ref.AsString()] = true
			nodes = append(nodes, s.resolve(ref))
		}
	}
	return nodes
}

// literals returns the values that a schema lists.
func literals(node jinja.Value) []jinja.Value {
	if constant := member(node, "const"); !constant.IsUndefined() {
		return []jinja.Value{constant}
	}
	return items(member(node, "enum"))
}

func declares(node jinja.Value, kind string) bool {
	return slices.ContainsFunc(items(member(node, "type")), jinja.NewString(kind).Equals)
}

// allowsNull reports whether a schema names null, as a type or as a listed value.
func allowsNull(node jinja.Value) bool {
	listed := literals(node)
	if len(listed) == 0 {
		return declares(node, "null")
	}
	return slices.ContainsFunc(listed, jinja.Value.IsNone) && (declares(node, "null") || member(node, "type").IsUndefined())
}

// typesOf returns the JSON types that a parameter may have, or none if that is not known.
func (s *schema) typesOf(name string) []string {
	types := map[string]bool{}
	for _, node := range s.alternatives(name) {
		for _, declared := range items(member(node, "type")) {
			if declared.IsString() {
				types[declared.AsString()] = true
			}
		}
		for _, literal := range literals(node) {
			types[typeOf(literal)] = true
		}
	}
	return slices.Collect(maps.Keys(types))
}

func typeOf(v jinja.Value) string {
	switch {
	case v.IsString():
		return "string"
	case v.IsNone():
		return "null"
	case v.IsBool():
		return "boolean"
	case v.IsList():
		return "array"
	case v.IsDict():
		return "object"
	}
	return "number"
}

var (
	// The template writes earlier calls' values as Python does, and the model follows it.
	pythonWords = map[string]string{"True": "true", "False": "false", "None": "null"}
	wholeNumber = regexp.MustCompile(`^-?\d+(\.0+)?$`)
)

// typedValue returns the bare text of a parameter as JSON of one of the types, or failing that as a string.
func typedValue(text string, types []string) string {
	literal := strings.TrimSpace(text)
	if word, ok := pythonWords[literal]; ok {
		literal = word
	}
	if !json.Valid([]byte(literal)) {
		return quote(text)
	}
	kind := map[byte]string{'"': "string", 'n': "null", 't': "boolean", 'f': "boolean", '[': "array", '{': "object"}[literal[0]]
	switch {
	case kind == "string":
	case len(types) == 0, slices.Contains(types, kind):
		return literal
	case kind == "" && (slices.Contains(types, "number") || slices.Contains(types, "integer") && wholeNumber.MatchString(literal)):
		return literal
	}
	return quote(text)
}
