package sample

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/require"
)

// validator compiles a schema with an independent library.
func validator(source string) (*jsonschema.Schema, error) {
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(source))
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	compiler.UseLoader(jsonschema.SchemeURLLoader{}) // it loads nothing
	if err := compiler.AddResource("urn:test", document); err != nil {
		return nil, err
	}
	return compiler.Compile("urn:test")
}

func requireValid(t *testing.T, schema *jsonschema.Schema, source, text string) {
	require.True(t, utf8.ValidString(text), "%q", text)
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	require.NoError(t, err, "%s\n%s", source, text)
	require.NoError(t, schema.Validate(value), "%s\n%s", source, text)
}

func requireValidOutputs(t *testing.T, g *Grammar, source string, random *rand.Rand) {
	schema, err := validator(source)
	require.NoError(t, err, source)
	for range 3 {
		text, finished := generate(t, g, random, 20000)
		require.True(t, finished, "%s\n%.300s", source, text)
		requireValid(t, schema, source, text)
	}
}

type object = map[string]any

type schemaGenerator struct{ *rand.Rand }

func (g schemaGenerator) pick(values ...any) any { return values[g.IntN(len(values))] }

// some returns the type with a random half of the keywords.
func (g schemaGenerator) some(typeName any, keywords object) object {
	schema := object{"type": typeName}
	for _, name := range slices.Sorted(maps.Keys(keywords)) {
		if g.IntN(2) == 0 {
			schema[name] = keywords[name]
		}
	}
	return schema
}

func (g schemaGenerator) scalar() object {
	lo := g.IntN(300) - 150
	switch g.IntN(6) {
	case 0:
		return g.some(g.pick("integer", "number"), object{
			"minimum":          lo,
			"exclusiveMinimum": float64(lo) / 8,
			"maximum":          lo + g.IntN(2000),
			"exclusiveMaximum": float64(lo) + 1.25,
			"multipleOf":       g.pick(3, 0.25, 10),
		})
	case 1:
		return g.some(g.pick("string", []string{"string", "null"}), object{
			"minLength": g.IntN(4),
			"maxLength": 3 + g.IntN(6),
			"pattern":   g.pick(`^[a-c"\\]+\d?$`, `é|^x`, `^\S+ .$`),
		})
	case 2:
		name := g.pick("date", "time", "date-time", "duration", "uuid", "ipv4", "ipv6", "json-pointer")
		return object{"type": "string", "format": name}
	case 3:
		return object{"enum": []any{"a", "a\"\n", "日本", lo, 0.5, nil, object{"k": []int{1}}}[g.IntN(6):]}
	case 4:
		return object{"const": g.pick("", lo, true, nil)}
	}
	return object{"type": g.pick("boolean", "null", []string{"integer", "boolean"})}
}

func (g schemaGenerator) schema(depth int) object {
	if depth == 0 {
		return g.scalar()
	}
	sub := func() object { return g.schema(g.IntN(depth)) }
	shared := object{"$ref": "#/$defs/shared"}
	switch g.IntN(12) {
	case 0:
		return g.some("array", object{
			"items":       g.pick(sub(), shared),
			"prefixItems": []any{sub(), sub()},
			"minItems":    g.IntN(4),
			"maxItems":    2 + g.IntN(3),
		})
	case 1:
		recursive := object{"type": "array", "items": object{"$ref": "#"}, "maxItems": 1}
		return object{"anyOf": []any{sub(), sub(), recursive}}
	case 2:
		return object{"allOf": []any{sub(), g.pick(sub(), shared, object{"maxLength": 5, "maximum": 9})}}
	case 3:
		return object{"oneOf": []any{sub(), sub()}}
	case 4:
		return object{"allOf": []any{sub()}, "not": sub()}
	case 5:
		return object{"if": sub(), "then": sub(), "else": sub()}
	case 6:
		return object{"type": "array", "items": object{"enum": []any{1, "a", nil}}, "uniqueItems": true}
	case 7:
		array := g.some("array", object{"items": sub(), "minContains": g.IntN(3), "maxContains": g.IntN(3)})
		array["contains"] = sub()
		array["maxItems"] = 4 // or a random walk might never come upon an item that counts
		return array
	}
	return g.some("object", object{
		"properties":           object{"a": sub(), "ab": sub(), "é\"": sub()},
		"required":             g.pick([]string{"ab"}, []string{"a", "é\"", "z"}),
		"additionalProperties": g.pick(true, false, sub()),
		"minProperties":        g.IntN(3),
		"maxProperties":        1 + g.IntN(4),
		"patternProperties":    object{"^a": sub(), "b$": sub()},
		"dependentRequired":    object{"a": []string{"ab"}},
		"dependentSchemas":     object{"ab": object{"properties": object{"a": sub()}}},
	})
}

func TestGeneratedSchemasYieldValidOutput(t *testing.T) {
	generator := schemaGenerator{seeded(1)}
	refused := 0
	for accepted := 0; accepted < 300; {
		schema := object{"$defs": object{"shared": generator.scalar()}}
		maps.Copy(schema, generator.schema(1+generator.IntN(3)))
		source, err := json.Marshal(schema)
		require.NoError(t, err)
		g, err := JSONSchema(source)
		if err != nil {
			require.Regexp(
				t,
				`no text can match|"(minProperties|uniqueItems)"|leaves no value`,
				err.Error(),
				"%s",
				source,
			)
			refused++
			continue
		}
		requireValidOutputs(t, g, string(source), generator.Rand)
		accepted++
	}
	require.Less(t, refused, 150)
}

// The file holds what pydantic and the openai package emit for models with most field types.
func TestPydanticSchemasYieldValidOutput(t *testing.T) {
	data, err := os.ReadFile("testdata/pydantic.jsonl")
	require.NoError(t, err)
	for source := range strings.Lines(string(data)) {
		// The validator cannot parse the lookahead in Decimal's pattern.
		forValidator := strings.ReplaceAll(source, `(?!^[-+.]*$)`, "")
		requireValidOutputs(t, mustSchema(t, source), forValidator, seeded(1))
	}
}

func FuzzJSONSchema(f *testing.F) {
	for _, c := range schemaCases {
		f.Add(c.source)
	}
	f.Fuzz(func(t *testing.T, source string) {
		g, err := JSONSchema([]byte(source))
		if err != nil {
			require.ErrorIs(t, err, ErrGrammar)
			return
		}
		text, finished := requireProgress(t, g)
		if schema, err := validator(source); finished && err == nil {
			requireValid(t, schema, source, text)
		}
	})
}
