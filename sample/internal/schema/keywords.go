package schema

import (
	"fmt"
	"math"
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

var typeNames = map[string]types{
	"null": typeNull, "boolean": typeBoolean, "integer": typeInteger, "number": typeNumber,
	"string": typeString, "array": typeArray, "object": typeObject,
}

// keywords holds every keyword that asserts something. By the standard, any
// other is an annotation.
var keywords = map[string]struct {
	value types // what it takes; none if it is not enforced
	binds types // the instances it is about, if not all
}{
	"$ref": {value: typeString}, "type": {value: typeString | typeArray},
	"const": {value: typeAny}, "enum": {value: typeArray},
	"allOf": {value: typeArray}, "anyOf": {value: typeArray}, "oneOf": {value: typeArray},

	"minimum": {typeNumber, typeNumber}, "exclusiveMinimum": {typeNumber | typeBoolean, typeNumber},
	"maximum": {typeNumber, typeNumber}, "exclusiveMaximum": {typeNumber | typeBoolean, typeNumber},

	"minLength": {typeInteger, typeString}, "maxLength": {typeInteger, typeString},
	"pattern": {typeString, typeString}, "format": {value: typeString},

	"items": {typeSchema | typeArray, typeArray}, "prefixItems": {typeArray, typeArray},
	"additionalItems": {typeSchema, typeArray},
	"minItems":        {typeInteger, typeArray}, "maxItems": {typeInteger, typeArray},

	"properties": {typeObject, typeObject}, "required": {typeArray, typeObject},
	"additionalProperties": {typeSchema, typeObject}, "propertyNames": {typeSchema, typeObject},
	"minProperties": {typeInteger, typeObject}, "maxProperties": {typeInteger, typeObject},

	"not": {}, "if": {}, "then": {}, "else": {}, "multipleOf": {}, "uniqueItems": {},
	"contains": {}, "minContains": {}, "maxContains": {}, "unevaluatedItems": {},
	"patternProperties": {}, "unevaluatedProperties": {},
	"dependencies": {}, "dependentRequired": {}, "dependentSchemas": {},
	"$dynamicRef": {}, "$recursiveRef": {},
}

// refuse records an error about the keyword that has the given value.
func (c *Compiler) refuse(value *node, reason string) {
	if c.err == nil {
		c.err = &KeywordError{Keyword: value.key, Path: value.parent.path(), Reason: reason}
	}
}

// check refuses a schema's malformed and unenforced keywords.
func (c *Compiler) check(schema *node) {
	if schema.kind&typeSchema == 0 && c.err == nil {
		c.err = fmt.Errorf("the schema at %q must be an object or a boolean", schema.path())
	}
	for _, value := range schema.children {
		keyword, asserts := keywords[value.key]
		switch {
		case !asserts || schema.get(value.key) == nil:
		case value.key == "uniqueItems" && value.is(false), value.key == "not" && forbidsAll(schema):
		case keyword.value == 0:
			c.refuse(value, "is not supported")
		case value.kind&keyword.value == 0, keyword.value == typeInteger && value.number().Sign() < 0:
			c.refuse(value, "has the wrong kind of value")
		}
	}
}

// forbidsAll recognises false, and {"not": {}}, which older drafts use for it.
func forbidsAll(schema *node) bool {
	not := schema.get("not")
	return schema.is(false) || not.is(true) || not != nil && not.kind == typeObject && len(not.children) == 0
}

// declaredTypes returns the types that a schema's own type keyword allows.
func (c *Compiler) declaredTypes(schema *node) (allowed types) {
	value := schema.get("type")
	switch {
	case forbidsAll(schema):
		return 0
	case value == nil:
		return typeAny
	}
	names := value.children
	if value.kind == typeString {
		names = []*node{value}
	}
	c.spend(len(names))
	for _, name := range names {
		if typeNames[name.text] == 0 {
			c.refuse(value, fmt.Sprintf("names the unknown type %.40q", name.text))
		}
		allowed |= typeNames[name.text]
	}
	return allowed
}

// conjunction is the schemas that one value must all satisfy.
type conjunction []*node

// values returns what each schema that has the keyword gives for it.
func (all conjunction) values(keyword string) (values []*node) {
	for _, schema := range all {
		if value := schema.get(keyword); value != nil {
			values = append(values, value)
		}
	}
	return values
}

// bound returns the types that some keyword other than type is about.
func (all conjunction) bound() (bound types) {
	for _, schema := range all {
		for _, value := range schema.children {
			if value.kind != typeNull {
				bound |= keywords[value.key].binds
			}
		}
	}
	return bound
}

// noLimit stands for an absent or huge maximum, and is small enough to add to.
const noLimit = math.MaxInt32 - 1

// limits returns the tightest bounds on "Length", "Items" or "Properties".
func (all conjunction) limits(of string) (least, most int) {
	count := func(value *node) int {
		n, _ := value.number().Float64()
		return int(min(n, noLimit))
	}
	most = noLimit
	for _, value := range all.values("min" + of) {
		least = max(least, count(value))
	}
	for _, value := range all.values("max" + of) {
		most = min(most, count(value))
	}
	return least, most
}
