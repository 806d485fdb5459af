package chat

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/chat/internal/toolcall"
)

func TestForcedXMLCallsLetTheModelWriteWhatTheSchemaAllows(t *testing.T) {
	a := scripted(t, []string{
		"<|go|>", callOpen, "\n<function=f>\n", "<parameter=a>\n", "null\n</parameter>\n", "</function>\n",
		callClose,
	})
	a.format.tools.dialect = toolcall.XML
	const null = `{"a": null}`
	for _, c := range []struct {
		parameters string
		strict     bool
		want       string
	}{
		{`{"properties": {"a": {"enum": ["c", null]}}}`, true, null},
		{`{"properties": {"a": {"anyOf": [{"enum": ["c"]}, {"type": "null"}]}}}`, true, null},
		{`{"properties": {"a": {"type": ["string", "null"], "enum": ["c"]}}}`, true, `{"a": "c"}`},
		{`{"$ref": "#/$defs/p",
			"$defs": {"p": {"properties": {"a": {"const": 7}}, "required": ["a"]}}}`, true, `{"a": 7}`},
		{`{"type": "object"}`, true, null},
		{`{"anyOf": [{"properties": {"a": {"type": "null"}}}]}`, false, null},
		{`{"type": "object", "properties": {}}`, true, `{}`},
	} {
		tools := []Tool{{Name: "f", Strict: c.strict, Parameters: []byte(c.parameters)}}
		o := Options{Tools: tools, ToolChoice: ToolChoice{Name: "f"}, MaxTokens: 200, Sampling: seeded(1)}
		done := ask(t, a, "go", o)
		require.Len(t, done.Message.ToolCalls, 1, c.parameters)
		assert.JSONEq(t, c.want, done.Message.ToolCalls[0].Arguments, c.parameters)
	}
}
