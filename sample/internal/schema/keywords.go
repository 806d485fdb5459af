package schema

import (
	"fmt"

	"prism/internal/jsonvalue"
)

// KeywordError names a keyword that cannot be enforced or is malformed.
type KeywordError struct {
	Keyword string
	Path    string // of the schema that holds the keyword, such as "#/properties/age"
	Reason  string
}

func (e *KeywordError) Error() string {
	return fmt.Sprintf("schema keyword %q at %q %s", e.Keyword, e.Path, e.Reason)
}

// types is a set of JSON types.
type types uint8

const (
	typeNull types = 1 << iota
	typeBoolean
	typeInteger
	typeFraction
	typeString
	typeArray
	typeObject

	typeNumber = typeInteger | typeFraction
	typeSchema = typeObject | typeBoolean
	typeAny    = typeObject<<1 - 1
)

// has reports whether the sets have a type in common.
func (t types) has(others types) bool { return t&others != 0 }

var typeNames = map[string]types{
	"null": typeNull, "boolean": typeBoolean, "integer": typeInteger, "number": typeNumber,
	"string": typeString, "array": typeArray, "object": typeObject,
}

// assertions holds every keyword that asserts something. By the standard, any other is an annotation.
var assertions = map[string]struct {
	takes types // none if it is not enforced
	about types // the values that it constrains, if not all
}{
	"$ref":  {takes: typeString},
	"type":  {takes: typeString | typeArray},
	"const": {takes: typeAny},
	"enum":  {takes: typeArray},
	"allOf": {takes: typeArray},
	"anyOf": {takes: typeArray},
	"oneOf": {takes: typeArray},

	"minimum":          {takes: typeNumber, about: typeNumber},
	"maximum":          {takes: typeNumber, about: typeNumber},
	"exclusiveMinimum": {takes: typeNumber | typeBoolean, about: typeNumber},
	"exclusiveMaximum": {takes: typeNumber | typeBoolean, about: typeNumber},

	"minLength": {takes: typeInteger, about: typeString},
	"maxLength": {takes: typeInteger, about: typeString},
	"pattern":   {takes: typeString, about: typeString},
	"format":    {takes: typeString},

	"items":           {takes: typeSchema | typeArray, about: typeArray},
	"prefixItems":     {takes: typeArray, about: typeArray},
	"additionalItems": {takes: typeSchema, about: typeArray},
	"minItems":        {takes: typeInteger, about: typeArray},
	"maxItems":        {takes: typeInteger, about: typeArray},

	"properties":           {takes: typeObject, about: typeObject},
	"required":             {takes: typeArray, about: typeObject},
	"additionalProperties": {takes: typeSchema, about: typeObject},
	"propertyNames":        {takes: typeSchema, about: typeObject},
	"minProperties":        {takes: typeInteger, about: typeObject},
	"maxProperties":        {takes: typeInteger, about: typeObject},

	"not": {}, "if": {}, "then": {}, "else": {}, "multipleOf": {}, "uniqueItems": {},
	"contains": {}, "minContains": {}, "maxContains": {}, "unevaluatedItems": {},
	"patternProperties": {}, "unevaluatedProperties": {},
	"dependencies": {}, "dependentRequired": {}, "dependentSchemas": {},
	"$dynamicRef": {}, "$recursiveRef": {},
}

// refuse records an error about the keyword that has the given value.
func (c *Compiler) refuse(value *node, reason string) {
	if c.err == nil {
		c.err = &KeywordError{Keyword: value.Key(), Path: value.Parent().Path(), Reason: reason}
	}
}

// check refuses a schema's malformed and unenforced keywords.
func (c *Compiler) check(schema *node) {
	if !typeOf(schema).has(typeSchema) && c.err == nil {
		c.err = fmt.Errorf("the schema at %q must be an object or a boolean", schema.Path())
	}
	for _, value := range schema.Children() {
		name := value.Key()
		assertion, asserts := assertions[name]
		isCount := assertion.takes == typeInteger
		switch {
		case !asserts || keyword(schema, name) == nil:
		case name == "uniqueItems" && value.IsBoolean(false): // it asks for nothing
		case name == "not" && forbidsAll(schema): // declaredTypes enforces it
		case assertion.takes == 0:
			c.refuse(value, "is not supported")
		case !typeOf(value).has(assertion.takes), isCount && numberOf(value).Sign() < 0:
			c.refuse(value, "has the wrong kind of value")
		}
	}
}

// forbidsAll recognises false, and {"not": {}}, which older drafts use for it.
func forbidsAll(schema *node) bool {
	not := keyword(schema, "not")
	notAnything := not.IsBoolean(true) || (not.Kind() == jsonvalue.Object && len(not.Children()) == 0)
	return schema.IsBoolean(false) || notAnything
}

// declaredTypes returns the types that a schema's own type keyword allows.
func (c *Compiler) declaredTypes(schema *node) (allowed types) {
	value := keyword(schema, "type")
	switch {
	case forbidsAll(schema):
		return 0
	case value == nil:
		return typeAny
	}
	names := value.Children()
	if value.Kind() == jsonvalue.String {
		names = []*node{value}
	}
	c.spend(len(names))
	for _, name := range names {
		named := typeNames[name.Text()]
		if named == 0 {
			c.refuse(value, fmt.Sprintf("names the unknown type %.40q", name.Text()))
		}
		allowed |= named
	}
	return allowed
}
