package toolcall

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func noTokens(string) (int32, bool) { return 0, false }

// A layout is how a template writes calls, in terms of NAME, ID, JSON, and for each parameter KEY and VALUE.
type layout struct{ head, call, parameter, between, tail string }

func (l layout) write(calls ...Call) string {
	var parameters string
	for _, pair := range [][2]string{{firstKey, firstValue}, {secondKey, secondValue}} {
		parameters += strings.NewReplacer("KEY", pair[0], "VALUE", pair[1]).Replace(l.parameter)
	}
	var written []string
	for _, call := range calls {
		words := strings.NewReplacer(
			"NAME", call.Name, "@ID", ProbeID, "JSON", call.Arguments, "PARAMETERS", parameters)
		written = append(written, words.Replace(l.call))
	}
	return l.head + strings.Join(written, l.between) + l.tail
}

var layouts = map[string]layout{
	"a list with ids": {
		head: "[TOOL_CALLS][", call: `{"name": "NAME", "arguments": JSON, "id": "@ID"}`,
		between: ", ", tail: "]",
	},
	"other keys": {
		head: "<|act|>[\n", call: `{"tool_name": "NAME", "parameters": JSON}`,
		between: ",\n", tail: "\n]<|done|>",
	},
	"an object in tags": {call: `<call>{"name": "NAME", "arguments": JSON}</call>`, between: "\n"},
	"a name":            {call: "[TOOL_CALLS]NAME[ARGS]JSON"},
	"a name and an id":  {call: "[TOOL_CALLS]NAME[CALL_ID]@ID[ARGS]JSON"},
	"a name in a tag":   {call: "<function=NAME>JSON</function>"},
	"nested tags":       {head: "<｜calls｜>", call: "<｜call｜>NAME<｜sep｜>JSON<｜end｜>", tail: "<｜ends｜>"},
	"keys and values": {
		call: "<tool_call>NAME\nPARAMETERS</tool_call>", between: "\n",
		parameter: "<key>KEY</key>\n<value>VALUE</value>\n",
	},
	"attributes": {
		head: "<calls>\n", call: "<invoke name=\"NAME\">\nPARAMETERS</invoke>",
		between: "\n", tail: "\n</calls>",
		parameter: "<parameter name=\"KEY\">VALUE</parameter>\n",
	},
	"values without line breaks": {
		call:      "<tool_call>\n<function=NAME>\nPARAMETERS</function>\n</tool_call>",
		parameter: "<parameter=KEY>VALUE</parameter>\n",
	},
}

func TestALearnedDialectReadsWritesAndEnforcesOtherCalls(t *testing.T) {
	tools := []Tool{{Name: "f", Parameters: []byte(`{"type": "object",
		"properties": {"text": {"type": "string"}, "n": {"type": "integer"}}, "required": ["n"]}`)}}
	call := Call{Name: "f", Arguments: `{"text": "\n7 <b>\n", "n": 7}`}
	for name, l := range layouts {
		t.Run(name, func(t *testing.T) {
			d := Learn(l.write(ProbeCalls...))
			require.NotNil(t, d)
			assert.False(t, d.Single)
			got, rest := d.Read(d.Write([]Call{call}), tools, AtMarker)
			assert.Equal(t, []Call{call}, got)
			assert.Empty(t, rest)

			grammar := d.Grammar(tools, noTokens)
			assert.True(t, grammar.Matches(d.Write([]Call{call, call})))
			assert.False(t, grammar.Matches(d.Write([]Call{{Name: "f", Arguments: `{"text": "a"}`}})))
			if !strings.Contains(l.call, "@ID") {
				assert.Equal(t, l.write(ProbeCalls...), d.Write(ProbeCalls))
			}
			assert.True(t, Learn(l.write(ProbeCalls[0])).Single)
		})
	}
}

func TestCommonDialectsAreKnown(t *testing.T) {
	for _, d := range []*Dialect{Hermes, XML} {
		assert.Same(t, d, Learn(d.Write(ProbeCalls)))
	}
	assert.Same(t, Llama3, Learn(Llama3.Write(ProbeCalls[:1])))
	for source, want := range map[string]*Dialect{
		"<tool_call><function=name>": XML,
		"<tool_call>{}":              Hermes,
		"[AVAILABLE_TOOLS]":          Mistral,
		"Environment: ipython":       Llama3,
		"<function=name>":            nil,
	} {
		assert.Same(t, want, Mentioned(source), source)
	}
}

func TestWhatCannotBeReadBackIsNotLearned(t *testing.T) {
	for _, l := range []layout{
		{},
		{call: "NAME\nJSON"},
		{head: "<calls>[", call: "NAME(PARAMETERS)", parameter: `KEY="VALUE", `, tail: "]</calls>"},
	} {
		assert.Nil(t, Learn(l.write(ProbeCalls...)), l.call)
	}
}
