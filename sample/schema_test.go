package sample

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func mustSchema(t testing.TB, source string) *Grammar {
	g, err := JSONSchema([]byte(source))
	require.NoError(t, err, source)
	return g
}

var schemaCases = []struct{ source, good, bad string }{
	{"\uFEFF{}\r\n", `1|-0.5e+10|"\ud83d\ude00\u00e9\n"|[]|[ ]|{"a": [null, true]}|` + "{\n  \"a\":1\n}",
		`01|1.| 1|[1,]|[  ]|"\ud83d"|"\x"|` + "\"\n\"|[\n\n]|[\n" + strings.Repeat(" ", 41) + "]"},
	{
		`{"properties": {"z": {}, "a": {}, "m": {}}, "required": ["a"],
			"title": "T", "x-note": 1, "enum": null}`,
		`{"a":1}|{"z":1,"a":1,"m":1}`,
		`{}|1|{"a":1,"z":1}|{,"a":1}|{"a":1,"b":1}`,
	},
	{`{"properties": {"ab": {"type": "null"}}, "additionalProperties": {"type": "integer"}}`,
		`{}|{"a":1,"abc":2,"":3}|{"ab":null,"b":1}`, `{"ab":1}|{"a\u0062":1}|{"b":null}`},
	{
		`{"properties": {"a": {}, "b": {}, "c": false}, "minProperties": 1, "maxProperties": 1}`,
		`{"a":1}|{"b":1}`,
		`{}|{"a":1,"b":1}|{"c":1}`,
	},
	{
		`{"prefixItems": [{"const": 1}, {"const": 2}], "items": {"const": 3}, "minItems": 1, "maxItems": 3}`,
		`[1]|[1,2]|[1, 2, 3 ]`,
		`[]|[2]|[1,3]|[1,2,3,3]`,
	},
	{`{"items": [{"const": 1}], "additionalItems": false, "uniqueItems": false}`, `[]|[1]`, `[1,1]`},
	{`{"type": "string", "minLength": 2, "maxLength": 3}`, `"日本"|"a\n\ud83d\ude00"`, `"é"|"abcd"`},
	{
		`{"type": ["string", "integer"], "enum": ["a<b", "a", "long", 1, 1.5, 7, null],
			"maxLength": 3, "maximum": 5}`,
		`"a<b"|"a"|1`,
		`"long"|1.5|7|null`,
	},
	{`{"const": {"a": [1, "\""]}}`, `{"a": [1, "\""]}`, `{}`},
	{`{"contains": {"const": 1}}`, `[1]|["a",1,1]`, `[]|[2]|1`},
	{
		`{"items": {"type": "integer"}, "contains": {"minimum": 5}, "minContains": 2, "maxContains": 3,
			"maxItems": 5}`,
		`[5,5]|[1,5,6,2,7]`,
		`[5]|[5,1]|[5,5,5,5]|[1,1,1,1,5,5]|[5,5,"a"]`,
	},
	{`{"allOf": [{"contains": {"minimum": 5}}, {"contains": {"const": 7}}]}`, `[7]|[1,7]`, `[5]|[]`},
	{`{"type": "array", "not": {"contains": {"const": 1}}}`, `[]|[2,"a"]`, `[1]|[2,1]`},
	{`{"enum": [[1], [2]], "contains": {"const": 2}}`, `[2]`, `[1]`},
	{`{"format": "json-pointer"}`, `"/a\u0000\n\""`, `"\u0000"`},
	{`{"const": null}`, `null`, `1`},
	{`{"pattern": "^(a|\\u00e9\")+\\d?$", "maxLength": 3}`, `"a"|"é\"1"|"aaa"`, `""|"aaaa"|"b"|"a11"`},
	{
		`{"pattern": "-01$", "format": "date", "allOf": [{"pattern": "^20"}]}`,
		`"2024-02-01"`,
		`"2024-02-02"|"1999-02-01"|"20-01"`,
	},
	{`{"pattern": "b+|^c$"}`, `"abba"|"c"`, `"a"|"cc"`},
	{
		`{"type": "string", "format": "date"}`,
		`"2024-02-29"|"2000-02-29"|"0001-12-31"`,
		`"1900-02-29"|"2023-04-31"|"2023-13-01"`,
	},
	{
		`{"type": "integer", "format": "int32", "minimum": 1, "exclusiveMinimum": true}`,
		`2|1000000`,
		`1|-3|2.5`,
	},
	{`{"exclusiveMinimum": 0, "exclusiveMaximum": 1e3}`, `0.001|999.99`, `0|0.0|1000|999.99999999999999999`},
	{
		`{"minimum": -1.7976931348623157e308, "maximum": 1e-30}`,
		`-12.5|0|0.000000000000000000000000000001`,
		`0.1`,
	},
	{
		`{"$ref": "#/$defs/a~1b%20c", "maximum": 3, "$defs": {"a/b c": {"type": "integer", "minimum": 2}}}`,
		`2|3`,
		`1|4`,
	},
	{
		`{"allOf": [{"properties": {"a": {"type": "integer"}}}, {"required": ["a"]}]}`,
		`{"a":1}`,
		`{}|{"a":"1"}`,
	},
	{
		`{"anyOf": [{"$ref": "#"}, {"type": "null"}, {"not": {}},
			{"items": {"$ref": "#"}}, {"items": {"$ref": "#"}, "maxItems": 5}]}`,
		`null|[null]|` + strings.Repeat("[", 60) + strings.Repeat("]", 60),
		`1|[1]`,
	},
	{`{"oneOf": [{"type": "null"}, {"const": 1}, {"const": 2}]}`, `null|1|2`, `3`},
	{
		`{"type": "object",
			"oneOf": [{"properties": {"t": {"const": 1}}}, {"properties": {"t": {"const": 2}}}]}`,
		`{"t":1}|{"t":2}`,
		`{}`,
	},
	{`{"oneOf": [{"type": "integer"}, {"type": "number"}]}`, `0.5|-3.001`, `1|1.0|-20.000`},
	{`{"oneOf": [{"const": 1}, {"enum": [1.0, 2]}]}`, `2`, `1|1.0`},
	{
		`{"properties": {"a": {}, "b": {}}, "oneOf": [{"required": ["a"]}, {"required": ["b"]}]}`,
		`{"a":1}|{"b":1}`,
		`{}|{"a":1,"b":1}`,
	},
	{`{"type": "string", "oneOf": [{"pattern": "a"}, {"maxLength": 2}]}`, `"bab"|"b"|""`, `"a"|"bbb"`},
	{`{"type": "integer", "multipleOf": 7, "minimum": -14}`, `-14|0|7|7000000007`, `-21|-0|8|70001`},
	{`{"multipleOf": 0.25, "maximum": 100}`, `1|-0.75|99.50|100.0`, `0.3|100.25|0.251`},
	{`{"enum": [1, 2, 3, 4, 6], "multipleOf": 2, "not": {"multipleOf": 3}}`, `2|4`, `1|3|6`},
	{`{"not": {"enum": ["a", 2, null, true, [1]]}}`, `"ab"|""|2.5|3|false|[]|[2]|[1,1]|{}`,
		`"a"|"\u0061"|2|2.0|null|true|[1]`},
	{`{"type": "string", "not": {"pattern": "^\\s|x$"}}`, `"a "|"xa"|""`, `" a"|"ax"|` + "\"\u00a0\""},
	{`{"enum": [[1], [1, 2], {"a": 1}], "minItems": 2}`, `[1, 2]|{"a": 1}`, `[1]|[1,3]`},
	{
		`{"properties": {"a": {}, "b": {}, "c": {}},
			"dependencies": {"a": ["c"], "b": {"maxProperties": 1}}}`,
		`{}|{"b":1}|{"c":1}|{"a":1,"c":1}`,
		`{"a":1}|{"b":1,"c":1}`,
	},
	{
		`{"properties": {"a": {"type": "boolean"}, "b": {}}, "required": ["a"],
			"if": {"properties": {"a": {"const": true}}}, "then": {"required": ["b"]},
			"else": {"properties": {"b": {"type": "null"}}}}`,
		`{"a":true,"b":1}|{"a":false}|{"a":false,"b":null}`,
		`{"a":true}|{"a":false,"b":1}`,
	},
	{
		`{"properties": {"xa": {"minimum": 5}}, "additionalProperties": {"type": "null"},
			"patternProperties": {"^x": {"type": "integer"}, "y$": {"maximum": 3}}}`,
		`{"xa":5,"x":9,"xy":3,"y":0.5,"b":null}`,
		`{"xa":4}|{"xa":5.5}|{"x":null}|{"xy":4}|{"xy":0.5}|{"b":1}`,
	},
	{
		`{"properties": {"a": {}, "long": {}}, "propertyNames": {"maxLength": 2}}`,
		`{"a":1,"bc":1}`,
		`{"long":1}|{"bcd":1}`,
	},
	{
		`{"items": {"enum": ["a", "b", 1, 1.0]}, "uniqueItems": true, "minItems": 1}`,
		`["b"]|["b", 1, "a"]`,
		`[]|["a","a"]|["a","b","a"]|[1,1.0]`,
	},
	{`{"pattern": "^(?!tmp)(?=.*\\d)[a-z\\d]+$", "maxLength": 4}`, `"tm1"|"1tmp"`, `"tmp1"|"abc"|"abcd1"`},
	{`{"enum": [{"a": 1}, {"a": true}], "not": {"additionalProperties": {"type": "boolean"}}}`,
		`{"a": 1}`, `{"a": true}|{}`},
	{`{"type": "integer", "not": {"oneOf": [{"minimum": 2}, {"maximum": 4}]}}`, `2|4`, `1|5`},
	{`{"enum": [[1], [2]], "not": {"not": {"const": [2]}}}`, `[2]`, `[1]`},
	{`{"pattern": "^.{1,64}@.{1,255}$"}`, `"@@@"|"a@b"`, `"@a"|"a@"`},
	{`{"pattern": "^a+-bcd$", "maxLength": 100000000}`, `"aa-bcd"`, `"-bcd"`},
}

func TestSchemaLanguages(t *testing.T) {
	for _, c := range schemaCases {
		t.Run("", func(t *testing.T) {
			requireLanguage(t, mustSchema(t, c.source), words(c.good), words(c.bad))
		})
	}
}

func TestNumberRangesAreExact(t *testing.T) {
	random := seeded(1)
	for range 60 {
		scale := []int{1, 100}[random.IntN(2)]
		lo := random.IntN(1500) - 1100
		hi := lo + 2 + random.IntN([]int{10, 1500}[random.IntN(2)])
		text := func(n int) string { return strconv.FormatFloat(float64(n)/float64(scale), 'f', -1, 64) }
		g := mustSchema(t, fmt.Sprintf(`{"type": %q, "minimum": %s, "exclusiveMaximum": %s}`,
			map[int]string{1: "integer", 100: "number"}[scale], text(lo), text(hi)))
		for n := lo - 120; n <= hi+120; n++ {
			want := lo <= n && n < hi
			require.Equal(t, want, g.Matches(text(n)), "%s in [%s, %s)", text(n), text(lo), text(hi))
		}
	}
}

func TestSchemaRefusesKeywordsByName(t *testing.T) {
	for _, c := range []struct{ keyword, rest string }{
		{"multipleOf", `0`}, {"multipleOf", `1000003`},
		{"uniqueItems", `true`}, {"not", `1`}, {"contains", `1`},
		{"patternProperties", `{"(": {}}`}, {"dependentRequired", `{"a": [1]}`},
		{"unevaluatedProperties", `false`}, {"$dynamicRef", `"#x"`},
		{"pattern", `"(?=a)"`}, {"pattern", `"^(?!a)b|c"`}, {"pattern", `"\\ba"`},
		{"minProperties", `2`},
		{"type", `"text"`}, {"minLength", `-1`}, {"maxItems", `"3"`}, {"required", `[1]`},
		{"$ref", `"other.json"`}, {"$ref", `"#/nowhere"`}, {"$ref", `"#/properties/p"`},
	} {
		_, err := JSONSchema(fmt.Appendf(nil, `{"properties": {"p": {%q: %s}}}`, c.keyword, c.rest))
		require.ErrorIs(t, err, ErrGrammar, c)
		var refusal *KeywordError
		require.ErrorAs(t, err, &refusal, c)
		assert.Equal(t, c.keyword, refusal.Keyword)
		assert.Equal(t, "#/properties/p", refusal.Path)
	}
}

func TestSchemaErrors(t *testing.T) {
	choices := strings.Repeat(`{"anyOf": [{"minLength": 1}, {"maxLength": 9}]},`, 40)
	for source, want := range map[string]string{
		``:                           "not JSON",
		`{} {}`:                      "not JSON",
		`[]`:                         "must be an object",
		`{"items": {}, "items": {}}`: "twice",
		`{"minimum": 1e999999999}`:   "out of range",
		`{"type": "null", "not": {"const": null}}`:                         `keyword "not"`,
		`{"minItems": 2, "maxItems": 1}`:                                   "no text can match",
		`{"allOf": [` + choices + `true]}`:                                 "expands",
		`{"pattern": "^(\\pL+-)*$", "minLength": 100000000}`:               "expands",
		`{"required": ["a"], "properties": {"a": {"$ref": "#"}}}`:          "no text can match",
		strings.Repeat(`{"items":`, 300) + "{}" + strings.Repeat("}", 300): "nests deeper",
	} {
		_, err := JSONSchema([]byte(source))
		require.ErrorIs(t, err, ErrGrammar, "%.60s", source)
		assert.ErrorContains(t, err, want)
	}
}

func TestLargeEnum(t *testing.T) {
	values := make([]string, 20000)
	for i := range values {
		values[i] = fmt.Sprintf("%x city", i*7919)
	}
	source, err := json.Marshal(map[string]any{"enum": values})
	require.NoError(t, err)
	text, finished := generate(t, mustSchema(t, string(source)), seeded(1), 50)
	require.True(t, finished)
	assert.Contains(t, values, strings.Trim(text, `"`))
}

func TestPartsResolveInTheWholeSchema(t *testing.T) {
	source := []byte(`{"properties": {"n": {"$ref": "#/$defs/n"}}, "$defs": {"n": {"const": 7}}}`)
	var schemas Schemas
	part, err := schemas.Part(source, "/properties/n")
	require.NoError(t, err)
	other, err := schemas.Part([]byte(`{"type": "null"}`), "")
	require.NoError(t, err)
	requireLanguage(t, Sequence(part, Text("="), other), words("7=null"), words("7=7"))
	_, err = schemas.Part(source, "/properties/m")
	assert.ErrorIs(t, err, ErrGrammar)
}
