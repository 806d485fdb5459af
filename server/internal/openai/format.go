package openai

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"prism/sample"
	"prism/server/internal/wire"
)

const (
	// maxChoices limits a list of the answers allowed.
	maxChoices = 10_000
	// maxSchemaBytes bounds the work of unwrapping. It leaves room for quoting the largest that sample takes.
	maxSchemaBytes = 2 << 20
)

// formatFields are all the ways in which a request can confine its answer.
type formatFields struct {
	ResponseFormat struct {
		Type       string     `json:"type"`
		JSONSchema jsonSchema `json:"json_schema"`
		Schema     jsonSchema `json:"schema"`
	} `json:"response_format"`

	// llama.cpp's fields
	JSONSchema jsonSchema `json:"json_schema"`
	Grammar    string     `json:"grammar"`

	// vLLM's fields, older and newer
	GuidedJSON    jsonSchema `json:"guided_json"`
	GuidedRegex   string     `json:"guided_regex"`
	GuidedChoice  []string   `json:"guided_choice"`
	GuidedGrammar string     `json:"guided_grammar"`
	Structured    struct {
		JSON       jsonSchema `json:"json"`
		Regex      string     `json:"regex"`
		Choice     []string   `json:"choice"`
		Grammar    string     `json:"grammar"`
		JSONObject bool       `json:"json_object"`

		NoWhitespace  bool   `json:"disable_any_whitespace"`
		NoAdditional  bool   `json:"disable_additional_properties"`
		Whitespace    string `json:"whitespace_pattern"`
		StructuralTag string `json:"structural_tag"`
	} `json:"structured_outputs"`
}

// A constraint is one field's demand on the answer.
type constraint struct {
	field   string
	given   bool
	schema  jsonSchema // if that is what it is
	compile func() (*sample.Grammar, error)
}

func bySchema(field string, schema jsonSchema) constraint {
	return constraint{field: field, given: schema.given, schema: schema, compile: schema.compile}
}

func bySource(field, source string, parse func(string) (*sample.Grammar, error)) constraint {
	compile := func() (*sample.Grammar, error) { return parse(source) }
	return constraint{field: field, given: source != "", compile: compile}
}

func byChoice(field string, texts []string) constraint {
	compile := func() (*sample.Grammar, error) {
		if len(texts) == 0 || len(texts) > maxChoices {
			return nil, fmt.Errorf("there must be from 1 to %d choices", maxChoices)
		}
		var choices []*sample.Grammar
		for _, text := range texts {
			choices = append(choices, sample.Text(text))
		}
		return sample.Choice(choices...), nil
	}
	return constraint{field: field, given: texts != nil, compile: compile}
}

// constraints returns those that the request gives.
func (f *formatFields) constraints() []constraint {
	all := []constraint{
		bySchema("response_format", f.ResponseFormat.JSONSchema),
		bySchema("response_format.schema", f.ResponseFormat.Schema),
		bySchema("json_schema", f.JSONSchema),
		bySchema("guided_json", f.GuidedJSON),
		bySchema("structured_outputs.json", f.Structured.JSON),
		bySource("grammar", f.Grammar, sample.GBNF),
		bySource("guided_grammar", f.GuidedGrammar, sample.GBNF),
		bySource("structured_outputs.grammar", f.Structured.Grammar, sample.GBNF),
		bySource("guided_regex", f.GuidedRegex, sample.Regexp),
		bySource("structured_outputs.regex", f.Structured.Regex, sample.Regexp),
		byChoice("guided_choice", f.GuidedChoice),
		byChoice("structured_outputs.choice", f.Structured.Choice),
	}
	return slices.DeleteFunc(all, func(c constraint) bool { return !c.given })
}

// grammar returns the form that the answer must have, or nil if it is free.
func (f *formatFields) grammar() (*sample.Grammar, error) {
	if err := f.checkOptions(); err != nil {
		return nil, err
	}
	wantsJSON := f.ResponseFormat.Type == "json_object" || f.ResponseFormat.Type == "json_schema" ||
		f.Structured.JSONObject
	given := f.constraints()
	if len(given) == 0 {
		switch {
		case f.ResponseFormat.Type == "json_schema":
			return nil, wire.BadRequest("response_format", "response_format.json_schema.schema is required")
		case wantsJSON:
			return sample.JSONObject(), nil
		}
		return nil, nil
	}

	first := given[0]
	if wantsJSON && !first.schema.given {
		return nil, wire.BadRequest(first.field, "give %s or a JSON format, not both", first.field)
	}
	for _, other := range given[1:] {
		// Clients that suit several servers send one schema under several names.
		if !other.schema.given || !bytes.Equal(other.schema.text, first.schema.text) {
			return nil, wire.BadRequest(other.field, "give %s or %s, not both", first.field, other.field)
		}
	}
	grammar, err := first.compile()
	if err != nil {
		return nil, wire.BadRequest(first.field, "%s: %v", first.field, err)
	}
	return grammar, nil
}

func (f *formatFields) checkOptions() error {
	switch {
	case !slices.Contains([]string{"", "text", "json_object", "json_schema"}, f.ResponseFormat.Type):
		return wire.BadRequest("response_format",
			"the type of response_format must be text, json_object or json_schema")
	case f.Structured.NoWhitespace:
		return unsupportedField("structured_outputs.disable_any_whitespace", "false")
	case f.Structured.NoAdditional:
		return unsupportedField("structured_outputs.disable_additional_properties", "false")
	case f.Structured.Whitespace != "":
		return unsupportedField("structured_outputs.whitespace_pattern", "null")
	case f.Structured.StructuralTag != "":
		return unsupportedField("structured_outputs.structural_tag", "null")
	}
	return nil
}

// A jsonSchema is a schema wherever a client has put it: bare, inside a string as vLLM allows, or inside
// OpenAI's {"name", "schema"}. Taken for a schema itself, such a wrapper would allow any JSON at all.
type jsonSchema struct {
	given bool
	text  []byte // empty if only a wrapper was given
}

func (s *jsonSchema) UnmarshalJSON(data []byte) error {
	if len(data) > maxSchemaBytes {
		return wire.BadRequest("", "a JSON schema has over %d bytes", maxSchemaBytes)
	}
	if string(data) == "null" {
		return nil
	}
	var quoted string
	if json.Unmarshal(data, &quoted) == nil {
		data = []byte(quoted)
	}
	s.given = true
	s.text = bytes.Clone(unwrap(unwrap(data))) // A whole response_format has two wrappers.
	return nil
}

func (s jsonSchema) compile() (*sample.Grammar, error) {
	if len(s.text) == 0 || string(s.text) == "null" {
		return nil, errors.New("its schema is missing")
	}
	return sample.JSONSchema(s.text)
}

// unwrap returns what a wrapper holds, which may be nothing, or data if it is no wrapper.
func unwrap(data []byte) []byte {
	var members map[string]json.RawMessage
	if json.Unmarshal(data, &members) != nil || isSchema(members) {
		return data
	}
	for _, key := range []string{"json_schema", "schema"} {
		if inner, ok := members[key]; ok {
			return inner
		}
	}
	if _, named := members["name"]; named {
		return nil
	}
	return data
}

// isSchema reports whether an object has a keyword that no wrapper does. A schema may have any other key too.
func isSchema(members map[string]json.RawMessage) bool {
	if kind, ok := members["type"]; ok && !bytes.HasPrefix(kind, []byte(`"json_`)) {
		return true
	}
	keywords := []string{"properties", "items", "enum", "const", "$ref", "anyOf", "oneOf", "allOf"}
	return slices.ContainsFunc(keywords, func(keyword string) bool { return members[keyword] != nil })
}
