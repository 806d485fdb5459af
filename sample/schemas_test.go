package sample

import (
	"strings"
	"testing"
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
				"b": {"type": "float", "contains": {}}, "c": {"$ref": "other.json"}, "d": "string"},
				"required": ["a", 1]}`,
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
		ended := func(texts string) []string { return words(strings.ReplaceAll(texts, "|", "\n</p>|") + "\n</p>") }
		requireLanguage(t, schemas.Unquoted([]byte(c.source), "", "\n</p>"), ended(c.good), ended(c.bad))
	}
}
