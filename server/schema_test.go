package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/internal/chattest"
)

func randomSchema(r *rand.Rand, depth int) object {
	kinds := 7
	if depth > 0 {
		kinds = 13
	}
	low, span := r.IntN(3), r.IntN(4)
	switch r.IntN(kinds) {
	case 0:
		return object{"type": []string{"boolean", "null", "number", "integer", "string"}[r.IntN(5)]}
	case 1:
		from := r.IntN(400) - 200
		return object{"type": "integer", "minimum": from, "exclusiveMaximum": from + 1 + r.IntN(150)}
	case 2:
		return object{"type": "number", "minimum": -1.5, "maximum": span}
	case 3:
		return object{"type": "string", "minLength": low, "maxLength": low + span}
	case 4:
		return object{"enum": []any{"<think>", "é\n", span, nil, []int{low}}}
	case 5:
		return object{"const": object{"k": span}}
	case 6:
		return object{"$ref": "#/$defs/list"}
	case 7:
		return object{"anyOf": []object{randomSchema(r, depth-1), randomSchema(r, depth-1)}}
	case 8, 9:
		return object{
			"type":     "array",
			"items":    randomSchema(r, depth-1),
			"minItems": low,
			"maxItems": low + span,
		}
	}
	properties, required := object{}, []string{}
	for i := range 1 + span {
		name := fmt.Sprint("p", i)
		properties[name] = randomSchema(r, depth-1)
		if r.IntN(2) == 0 {
			required = append(required, name)
		}
	}
	additional := []any{false, false, randomSchema(r, 0)}[low]
	return object{
		"type":                 "object",
		"properties":           properties,
		"required":             required,
		"additionalProperties": additional,
	}
}

func TestOutputFitsGeneratedSchemas(t *testing.T) {
	s := start(t, chattest.Random(t, "qwen3", chattest.Thinking), Options{})
	random := rand.New(rand.NewPCG(1, 2))
	// Left alone, a random model hardly ever closes a string, and spends its tokens on white space.
	bias := map[rune]int{'"': 6, ']': 2, '}': 2, ' ': -4, '\t': -4, '\n': -4}
	const count = 200
	complete := 0
	for i := range count {
		schema := randomSchema(random, 2)
		schema["$defs"] = object{
			"list": object{"type": "array", "maxItems": 1, "items": object{"$ref": "#/$defs/list"}},
		}
		source, err := json.Marshal(schema)
		require.NoError(t, err)
		body := say("go", "seed", i, "max_tokens", 100, "reasoning_budget", i%2)
		maps.Copy(body, object{"logit_bias": bias, "top_k": 0, "top_p": 1, "min_p": 0})
		body["response_format"] = object{"type": "json_schema", "json_schema": object{"schema": schema}}
		got := s.result(chatPath, body, 200)
		if got.Choices[0].Finish != "length" {
			complete++
			assert.NoError(t, validate(string(source), got.text()), "%s\n%s", source, got.text())
		}
	}
	t.Logf("%d of %d replies were complete", complete, count)
	assert.Greater(t, complete, count*3/4)
}

func validate(schema, text string) error {
	document, schemaErr := jsonschema.UnmarshalJSON(strings.NewReader(schema))
	value, textErr := jsonschema.UnmarshalJSON(strings.NewReader(text))
	compiler := jsonschema.NewCompiler()
	if err := errors.Join(schemaErr, textErr, compiler.AddResource("urn:schema", document)); err != nil {
		return err
	}
	return compiler.MustCompile("urn:schema").Validate(value)
}
