package toolcall

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"

	"prism/internal/propertytest"
)

func TestBothCommonDialectsEnforceTheSameSchemas(t *testing.T) {
	value := func(schema string) string { return `{"properties": {"a": ` + schema + `}, "required": ["a"]}` }
	for _, c := range []struct{ parameters, right, wrong string }{
		{value(`{"type": "string", "format": "date"}`), `{"a": "2031-05-06"}`, `{"a": "today"}`},
		{value(`{"type": "string", "maxLength": 3}`), `{"a": "\"\n\\"}`, `{"a": "four"}`},
		{value(`{"anyOf": [{"pattern": "^x"}, {"type": "null"}]}`), `{"a": null}`, `{"a": "y"}`},
		{value(`{"enum": ["7", 8, [9]]}`), `{"a": [9]}`, `{"a": 9}`},
		{value(`{"type": "number", "maximum": 1}`), `{"a": 0.5}`, `{"a": 2}`},
		{value(`{"type": ["string", "integer"], "minimum": 10}`), `{"a": "7"}`, `{}`},
		{value(`{"type": "boolean"}`), `{"a": true}`, `{}`},
		{value(`{"type": "array", "items": {"type": "string"}}`), `{"a": ["b"]}`, `{"a": [1]}`},
		{value(value(`{"const": "b"}`)), `{"a": {"a": "b"}}`, `{"a": {"a": "c"}}`},
		{`{"$ref": "#/$defs/p", "$defs": {"p": ` + value(`{"const": 7}`) + `}}`, `{"a": 7}`, `{"a": 8}`},
		{
			`{"anyOf": [` + value(`{"const": 1}`) + `, ` + value(`{"const": "b"}`) + `]}`,
			`{"a": "b"}`, `{"a": 2}`,
		},
		{`{"allOf": [{"properties": {"a": {"const": 1}}}, {"required": ["a"]}]}`, `{"a": 1}`, `{}`},
		{`{"type": "object", "additionalProperties": {"type": "integer"}}`, `{"b": 1}`, `{"b": "c"}`},
		{`{"type": "object", "required": ["a"]}`, `{"a": 1}`, `{}`},
		{``, `{}`, `{"a": 1}`},
	} {
		tools := []Tool{{Name: "f", Parameters: []byte(c.parameters), Strict: true}}
		for _, d := range []*Dialect{Hermes, XML} {
			grammar := d.Grammar(tools, noTokens)
			right := []Call{{Name: "f", Arguments: c.right}}
			assert.True(t, grammar.Matches(d.Write(right)), "%s\n%s", c.parameters, d.Write(right))
			assert.False(t, grammar.Matches(d.Write([]Call{{Name: "f", Arguments: c.wrong}})), c.parameters)
			got, _ := d.Read(d.Write(right), tools, AtMarker)
			assert.Equal(t, right, got)
		}
	}
}

func TestASchemaThatCannotBeEnforcedLeavesACallPossibleAndTheOtherToolsBound(t *testing.T) {
	bound := Tool{Name: "bound", Parameters: []byte(`{"properties": {"n": {"const": 1}}, "required": ["n"]}`)}
	for _, parameters := range []string{
		`{}`, `true`, `7`, `{"type": "string"}`, `{"$ref": "#/missing"}`, `{"$ref": "#"}`,
		`{"type": "object", "properties": {"a": {"type": "str", "pattern": "(?<=a)\\1"}}, "required": true}`,
		`{"$schema": "x", "type": "object", "properties": {"a": {"type": "string", "maxLength": 1e99}}}`,
	} {
		tools := []Tool{{Name: "loose", Parameters: []byte(parameters), Strict: true}, bound}
		for _, d := range []*Dialect{Hermes, XML} {
			matches := func(name, arguments string) bool {
				return d.Grammar(tools, noTokens).Matches(d.Write([]Call{{Name: name, Arguments: arguments}}))
			}
			assert.True(t, matches("loose", `{"a": "b"}`), parameters)
			assert.True(t, matches("bound", `{"n": 1}`), parameters)
			assert.False(t, matches("bound", `{"n": 2}`), parameters)
		}
	}
}

func TestNoCallsBarsExactlyTheStartsOfCalls(t *testing.T) {
	pieces := []string{
		"<",
		"<tool",
		"_call",
		">",
		"<function",
		"=",
		`{"`,
		`name"`,
		"<|python_tag|>",
		"é",
		"\n",
	}
	xml, llama := XML.NoCalls(), Llama3.NoCalls()
	propertytest.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 6).Draw(t, "pieces"), "")
		begins := strings.Contains(text, "<tool_call>") || strings.Contains(text, "<function=")
		assert.Equal(t, !begins, xml.Matches(text))
		begins = strings.Contains(text, "<|python_tag|>") || strings.HasPrefix(text, `{"name"`)
		assert.Equal(t, !begins, llama.Matches(text))
	})
	assert.False(t, XML.NoCalls().Matches("a <<tool_call>"))
	assert.True(t, XML.NoCalls().Matches(strings.Repeat("a long <text> ", 20_000)))
}

func TestASpelledMarkerBindsWhatFollowsIt(t *testing.T) {
	grammar := Hermes.ProseThenCalls([]Tool{{Name: "f"}}, noTokens)
	assert.True(t, grammar.Matches("No <tool> needed."))
	assert.True(t, grammar.Matches("Ok. "+Hermes.Write([]Call{{Name: "f", Arguments: "{}"}})))
	assert.False(t, grammar.Matches("Ok. "+Hermes.Write([]Call{{Name: "g", Arguments: "{}"}})))
}
