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

	typeNumber    = typeInteger | typeFraction
	typeContainer = typeArray | typeObject
	typeSchema    = typeObject | typeBoolean
	typeAny       = typeObject<<1 - 1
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
	"not":   {takes: typeSchema},
	"if":    {takes: typeSchema},
	"then":  {takes: typeSchema},
	"else":  {takes: typeSchema},

	"minimum":          {takes: typeNumber, about: typeNumber},
	"maximum":          {takes: typeNumber, about: typeNumber},
	"exclusiveMinimum": {takes: typeNumber | typeBoolean, about: typeNumber},
	"exclusiveMaximum": {takes: typeNumber | typeBoolean, about: typeNumber},
	"multipleOf":       {takes: typeNumber, about: typeNumber},

	"minLength": {takes: typeInteger, about: typeString},
	"maxLength": {takes: typeInteger, about: typeString},
	"pattern":   {takes: typeString, about: typeString},
	"format":    {takes: typeString},

	"items":           {takes: typeSchema | typeArray, about: typeArray},
	"prefixItems":     {takes: typeArray, about: typeArray},
	"additionalItems": {takes: typeSchema, about: typeArray},
	"minItems":        {takes: typeInteger, about: typeArray},
	"maxItems":        {takes: typeInteger, about: typeArray},
	"uniqueItems":     {takes: typeBoolean, about: typeArray},
	"contains":        {takes: typeSchema, about: typeArray},
	"minContains":     {takes: typeInteger, about: typeArray},
	"maxContains":     {takes: typeInteger, about: typeArray},

	"properties":           {takes: typeObject, about: typeObject},
	"required":             {takes: typeArray, about: typeObject},
	"additionalProperties": {takes: typeSchema, about: typeObject},
	"propertyNames":        {takes: typeSchema, about: typeObject},
	"minProperties":        {takes: typeInteger, about: typeObject},
	"maxProperties":        {takes: typeInteger, about: typeObject},
	"patternProperties":    {takes: typeObject, about: typeObject},
	"dependencies":         {takes: typeObject, about: typeObject},
	"dependentRequired":    {takes: typeObject, about: typeObject},
	"dependentSchemas":     {takes: typeObject, about: typeObject},

	"unevaluatedItems": {}, "unevaluatedProperties": {}, "$dynamicRef": {}, "$recursiveRef": {},
}

// wellFormed reports whether a keyword has a value that it takes.
func wellFormed(value *node) bool {
	assertion, asserts := assertions[value.Key()]
	switch {
	case !asserts:
		return true
	case !typeOf(value).has(assertion.takes):
		return false
	case value.Key() == "multipleOf":
		return numberOf(value).Sign() > 0
	}
	isCount := assertion.takes == typeInteger
	return !isCount || numberOf(value).Sign() >= 0
}

// refuse records an error about the keyword that has the given value. Unless the mode is Strict, there is no
// error, and the caller goes on without the keyword.
func (c *Compiler) refuse(value *node, reason string) {
	c.refusals++
	if c.err == nil && c.mode == Strict {
		c.err = keywordError(value, reason)
	}
}

// blame lays any error so far to the keyword that has the given value.
func (c *Compiler) blame(value *node, reason string) {
	if c.err != nil {
		c.err = keywordError(value, reason)
	}
}

func keywordError(value *node, reason string) error {
	return &KeywordError{Keyword: value.Key(), Path: value.Parent().Path(), Reason: reason}
}

// check refuses a schema's malformed and unenforced keywords.
func (c *Compiler) check(schema *node) {
	if !typeOf(schema).has(typeSchema) && c.err == nil && c.mode == Strict {
		c.err = fmt.Errorf("the schema at %q must be an object or a boolean", schema.Path())
	}
	for _, value := range schema.Children() {
		assertion, asserts := assertions[value.Key()]
		switch {
		case !asserts || value.Kind() == jsonvalue.Null: // clients write null for what they leave unset
		case assertion.takes == 0:
			c.refuse(value, "is not supported")
		case !wellFormed(value):
			c.refuse(value, "has the wrong kind of value")
		case value.Key() == "required":
			c.checkNames(value, value)
		}
	}
}

// checkNames refuses the keyword that has the given value if a list in it holds anything but strings.
func (c *Compiler) checkNames(value, list *node) {
	for _, name := range list.Children() {
		if name.Kind() != jsonvalue.String {
			c.refuse(value, "must list strings")
		}
	}
}

// forbidsAll recognises false, and {"not": {}}, which older drafts use for it.
func forbidsAll(schema *node) bool {
	not := keyword(schema, "not")
	notAnything := not.IsBoolean(true) || (not.Kind() == jsonvalue.Object && len(not.Children()) == 0)
	return schema.IsBoolean(false) || notAnything
}

// allowedTypes returns the types that a goal allows, whichever of its choices are taken.
func (c *Compiler) allowedTypes(g goal) types {
	allowed := typeAny &^ g.without
	for _, schema := range g.all {
		allowed &= c.declaredTypes(schema)
	}
	return allowed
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
			return typeAny
		}
		allowed |= named
	}
	return allowed
}
