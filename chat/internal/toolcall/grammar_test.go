package toolcall

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/sample"
)

func noTokens(string) (int32, bool) { return 0, false }

func TestDetect(t *testing.T) {
	assert.Equal(t, XML{}, Detect("<tool_call><function=name>"))
	assert.Equal(t, JSON{}, Detect("<tool_call>{}"))
	assert.Nil(t, Detect("<function=name>"))
}

func TestStrictXMLCallsRefuseWhatTheyCannotEnforce(t *testing.T) {
	for keyword, parameters := range map[string]string{
		"pattern": `{"properties": {"a": {"anyOf": [{"type": "string", "pattern": "a"}, {"type": "null"}]}}}`,
		"format":  `{"properties": {"a": {"type": "string", "format": "date"}}}`,
		"anyOf":   `{"anyOf": [{"properties": {"a": {"type": "integer"}}}]}`,

		"additionalProperties": `{"additionalProperties": {"type": "integer"}}`,
		"required":             `{"required": ["a"]}`,
		"$ref":                 `{"$ref": "#/$defs/missing"}`,
	} {
		tools := []Tool{{Name: "f", Parameters: []byte(parameters)}}
		_, err := Grammar(XML{}, tools, noTokens)
		require.NoError(t, err, keyword)
		tools[0].Strict = true
		_, err = Grammar(XML{}, tools, noTokens)
		assert.ErrorContains(t, err, keyword)
	}
}

func TestAnUnenforceableToolLeavesTheOthersBound(t *testing.T) {
	loose := Tool{Name: "loose", Parameters: []byte(`{"contains": {}}`)}
	var schemas Schemas
	_, err := schemas.part(loose, "")
	require.ErrorAs(t, err, new(*sample.KeywordError))
	_, err = schemas.part(Tool{Parameters: []byte(`{"type": "object"}`)}, "")
	require.NoError(t, err)
	_, err = Grammar(JSON{}, []Tool{loose}, noTokens)
	assert.NoError(t, err)
}
