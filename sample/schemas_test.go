package sample

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLooseEnforcesWhatItCan(t *testing.T) {
	choices := strings.Repeat(`{"anyOf": [{"minProperties": 0}, {"maxProperties": 9}]},`, 40)
	var schemas Schemas // one for all, since no schema may spoil those after it
	for _, c := range []struct{ source, good, bad string }{
		{`not JSON`, `{"a":1}`, `1`},
		{`{"allOf": [` + choices + `true]}`, `{"a":1}`, `1`},
		{`{"type": "object", "required": ["a"], "properties": {"a": false}}`, `{}`, `1`},
		{
			`{"properties": {"a": {"type": "string", "pattern": "\\b(", "maxLength": 2, "required": true},
				"b": {"type": "float", "unevaluatedItems": false}, "c": {"$ref": "other.json"},
				"d": "string"}, "required": ["a", 1]}`,
			`{"a":"xy","b":[],"c":1,"d":2}`,
			`{}|{"a":1}|{"a":"xyz"}`,
		},
		{`{"items": {"type": "string"}, "uniqueItems": true}`, `["a","a"]`, `[1]`},
		{`{"type": "string", "pattern": "^a$", "minLength": 2}`, `"bb"`, `1|"b"`},
		{`{"type": "string", "oneOf": [{"pattern": "\\ba"}, {"pattern": "\\bb"}]}`, `"a"`, `1`},
		{`{"oneOf": [{"properties": {"a": {"const": 1}}}, {"properties": {"b": {"const": 2}}}]}`,
			`{"a":1}|{"b":2}`, `{"a":2}`},
		{`{"patternProperties": {"\\bx": {}}, "additionalProperties": false}`, `{"x":1}`, `1`},
		{`{"$ref": "#", "type": "integer", "multipleOf": 5}`, `15`, `12`},
	} {
		requireLanguage(t, schemas.Loose([]byte(c.source), ""), words(c.good), words(c.bad))
	}
	requireLanguage(t, schemas.Loose([]byte(`{}`), "/nowhere"), words(`1|"a"`), words(`a`))
}

func TestUnquotedWritesStringsAsTheyAre(t *testing.T) {
	var schemas Schemas
	for _, c := range []struct{ source, good, bad string }{
		{`{"type": "string"}`, "a \"b\" \\\n\x01</q>|", "a</p>b"},
		{`{"enum": ["lo\"w", 7, null]}`, `lo"w|7|null`, `"lo\"w"|high`},
		{`{"format": "date", "type": ["string", "null"]}`, `2031-05-06|null`, `tomorrow|"2031-05-06"`},
		{`{"anyOf": [{"minLength": 2, "maxLength": 3}, {"items": {"type": "string"}}]}`,
			`日本|["a", "b"]`, `a|abcd|[a, b]`},
		{`{"type": "string", "minLength": 2, "maxLength": 1}`, `anything`, "a\n</p>b"},
	} {
		ended := func(texts string) []string {
			return words(strings.ReplaceAll(texts, "|", "\n</p>|") + "\n</p>")
		}
		requireLanguage(t, schemas.Unquoted([]byte(c.source), "", "\n</p>"), ended(c.good), ended(c.bad))
	}
}

// damage replaces about one in eight of the values within a schema with something that may make no sense.
func (g schemaGenerator) damage(value any) any {
	if g.IntN(8) == 0 {
		return g.pick(
			nil,
			true,
			false,
			-1,
			0.5,
			"",
			"(",
			"#",
			[]any{},
			[]any{1},
			object{},
			object{"$ref": "#"},
		)
	}
	switch value := value.(type) {
	case object:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			value[key] = g.damage(value[key])
		}
	case []any:
		for i := range value {
			value[i] = g.damage(value[i])
		}
	}
	return value
}

func TestNoSchemaFailsWhenLoose(t *testing.T) {
	generator := schemaGenerator{seeded(2)}
	for range 200 {
		source, err := json.Marshal(generator.damage(generator.schema(3)))
		require.NoError(t, err)
		var schemas Schemas
		for _, g := range []*Grammar{schemas.Loose(source, ""), schemas.Unquoted(source, "", "]}")} {
			require.NoError(t, g.compile(), "%s", source)
			generate(t, g, generator.Rand, 30)
		}
	}
}
