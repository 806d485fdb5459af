package parse

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/chat/internal/toolcall"
)

var shell = []toolcall.Tool{{Name: "sh", Parameters: []byte(`{"type": "object", "properties": {
	"cmd": {"type": "string"}, "n": {"type": "integer"}, "loud": {"type": "boolean"},
	"env": {"type": "object"}, "level": {"enum": ["1", "2"]},
	"ratio": {"anyOf": [{"$ref": "#/$defs/ratio"}, {"type": "null"}]}
}, "required": ["cmd", "n"], "$defs": {"ratio": {"type": "number"}}}`)}}

const (
	jsonCall = "<tool_call>\n{\"name\": \"sh\", \"arguments\": {\"cmd\": \"ls\"}}\n</tool_call>"
	listing  = `{"cmd": "ls"}`
)

var xmlCall = xml("cmd", "ls")

func xml(pairs ...string) string {
	text := "<tool_call>\n<function=sh>\n"
	for i := 0; i < len(pairs); i += 2 {
		text += fmt.Sprintf("<parameter=%s>\n%s\n</parameter>\n", pairs[i], pairs[i+1])
	}
	return text + "</function>\n</tool_call>"
}

type parsed struct {
	reasoning, text string
	arguments       []string
	failed          int // calls that were begun in vain
}

// noTokens is a vocabulary in which every marker has to be spelled.
func noTokens(string) (int32, bool) { return 0, false }

func options(start Phase, tools []toolcall.Tool) Options {
	return Options{Start: start, Dialect: toolcall.Hermes, Tools: tools}
}

// parse adds up the parts of a reply, and checks that each text lies where its part says.
func parse(t *testing.T, o Options, cutShort bool, pieces ...string) (got parsed) {
	t.Helper()
	reply := strings.Join(pieces, "")
	var pieceByPiece strings.Builder
	inCall := false
	addStep := func(step toolcall.Step) {
		require.Equal(t, step.Stage != toolcall.Begun, inCall)
		inCall = step.Stage == toolcall.Begun || step.Stage == toolcall.Continued
		switch step.Stage {
		case toolcall.Begun:
			pieceByPiece.Reset()
		case toolcall.Continued:
			pieceByPiece.WriteString(step.Arguments)
		case toolcall.Ended:
			require.Equal(t, step.Arguments, pieceByPiece.String())
			got.arguments = append(got.arguments, step.Arguments)
		case toolcall.Failed:
			require.False(t, json.Valid([]byte(pieceByPiece.String())), "a client would run it")
			got.failed++
		}
	}
	add := func(parts []Part) {
		for _, part := range parts {
			require.True(t, strings.HasSuffix(reply[:part.End], part.Text), "%+v", part)
			require.True(t, part.Kind == Call || !inCall, "text within a call")
			switch part.Kind {
			case Reasoning:
				got.reasoning += part.Text
			case Answer:
				got.text += part.Text
			case Call:
				addStep(part.Step)
			}
		}
	}
	lexer, parser := NewLexer(o, noTokens), New(o)
	defer parser.Close()
	for _, piece := range pieces {
		add(parser.Feed(lexer.Feed(0, piece)))
	}
	add(parser.Feed(lexer.Finish()))
	add(parser.Finish(cutShort))
	require.False(t, inCall)
	return got
}

// parseEveryWay requires the same result wherever a reply is cut into pieces, and returns it.
func parseEveryWay(t *testing.T, o Options, cutShort bool, reply string) parsed {
	t.Helper()
	whole := parse(t, o, cutShort, reply)
	var singles []string
	for i := range len(reply) {
		require.Equal(t, whole, parse(t, o, cutShort, reply[:i], reply[i:]), "cut at %d", i)
		singles = append(singles, reply[i:i+1])
	}
	require.Equal(t, whole, parse(t, o, cutShort, singles...))
	return whole
}

func calls(arguments ...string) parsed { return parsed{arguments: arguments} }

var replies = []struct {
	name, reply string
	start       Phase
	cutShort    bool
	want        parsed
}{
	{name: "plain text", reply: " a < b <think> é\n", want: parsed{text: " a < b <think> é\n"}},
	{
		name:  "reasoning",
		reply: "\n<think>\na\n\n</b\n</think>\n\nb",
		want:  parsed{reasoning: "a\n\n</b", text: "b"},
	},
	{
		name:  "opened by the prompt",
		reply: "a\n</think>\n\nb</think>",
		start: InReasoning,
		want:  parsed{reasoning: "a", text: "b</think>"},
	},
	{name: "never closed", reply: "<think>a </thi", want: parsed{reasoning: "a </thi"}},
	{name: "half a marker", reply: "<thi", want: parsed{text: "<thi"}},
	{name: "JSON call", reply: jsonCall + "\n", want: calls(listing)},
	{name: "XML call", reply: xmlCall, want: calls(listing)},
	{name: "two calls", reply: jsonCall + "\n" + xmlCall, want: calls(listing, listing)},
	{
		name:  "after prose",
		reply: "I will.\n\n" + xmlCall,
		want:  parsed{text: "I will.", arguments: []string{listing}},
	},
	{
		name:  "in an unclosed block",
		reply: "<think>hm\n" + xmlCall,
		want:  parsed{reasoning: "hm", arguments: []string{listing}},
	},
	{
		name:  "only thought of",
		reply: "<think>hm\n" + jsonCall + "\n</think>no",
		want:  parsed{reasoning: "hm\n" + jsonCall, text: "no"},
	},
	{
		name:  "mentioned in an unclosed block",
		reply: "<think>a <tool_call> b",
		want:  parsed{reasoning: "a <tool_call> b"},
	},
	{
		name:  "mentioned in prose",
		reply: "Use <tool_call> tags. " + xmlCall,
		want:  parsed{text: "Use <tool_call> tags.", arguments: []string{listing}},
	},
	{
		name:  "no closing parameter tag",
		reply: strings.ReplaceAll(xml("cmd", "ls", "n", "7"), "</parameter>\n", ""),
		want:  calls(`{"cmd": "ls", "n": 7}`),
	},
	{
		name:  "no closing function tag",
		reply: strings.ReplaceAll(xmlCall+xmlCall, "</function>\n", ""),
		want:  calls(listing, listing),
	},
	{name: "no closing call tag", reply: strings.TrimSuffix(jsonCall, "</tool_call>"), want: calls(listing)},
	{
		name:  "not real XML",
		reply: xml("cmd", " a && b <c> &amp;\n"),
		want:  calls(`{"cmd": " a && b <c> &amp;\n"}`),
	},
	{
		name:  "tags in a value",
		reply: xml("cmd", "a</tool_call></parameter>b\n<parameter=x>"),
		want:  calls(`{"cmd": "a</tool_call></parameter>b\n<parameter=x>"}`),
	},
	{
		name:  "tags in a string",
		reply: `<tool_call>{"name":"sh","arguments":{"cmd":"\"</tool_call>\\"}}</tool_call>`,
		want:  calls(`{"cmd":"\"</tool_call>\\"}`),
	},
	{
		name:  "typed by the schema",
		reply: xml("cmd", "007", "n", "7", "loud", "True", "env", `{"a": 1}`, "ratio", "0.5", "level", "1"),
		want:  calls(`{"cmd": "007", "n": 7, "loud": true, "env": {"a": 1}, "ratio": 0.5, "level": "1"}`),
	},
	{
		name:  "strings that look like more",
		reply: xml("cmd", "true", "ratio", "None"),
		want:  calls(`{"cmd": "true", "ratio": null}`),
	},
	{
		name:  "values that do not convert",
		reply: xml("n", "7.5", "loud", "1", "env", "{"),
		want:  calls(`{"n": "7.5", "loud": "1", "env": "{"}`),
	},
	{name: "no arguments", reply: xml() + `<tool_call>{"name": "sh"}</tool_call>`, want: calls("{}", "{}")},
	{
		name:  "arguments as a string",
		reply: `<tool_call>{"name": "sh", "arguments": "{\"n\": 1}"}</tool_call>`,
		want:  calls(`{"n": 1}`),
	},
	{
		name:  "malformed",
		reply: "a <tool_call>{oops}</tool_call> b",
		want:  parsed{text: "a <tool_call>{oops}</tool_call> b"},
	},
	{
		name:     "cut short",
		reply:    jsonCall + xmlCall[:45],
		cutShort: true,
		want:     parsed{arguments: []string{listing}, failed: 1},
	},
	{
		name:     "cut short in a block",
		reply:    "<think>a" + jsonCall[:30],
		cutShort: true,
		want:     parsed{reasoning: "a" + jsonCall[:30]},
	},
	{
		name:     "cut short after a draft",
		reply:    "<think>a" + jsonCall + " or",
		cutShort: true,
		want:     parsed{reasoning: "a" + jsonCall + " or"},
	},
}

func TestParserGivesTheSameMessageWhereverTheTextIsCut(t *testing.T) {
	for _, c := range replies {
		t.Run(c.name, func(t *testing.T) {
			assert.Equal(t, c.want, parseEveryWay(t, options(c.start, shell), c.cutShort, c.reply))
		})
	}
}

func TestWithoutToolsACallIsText(t *testing.T) {
	assert.Equal(t, parsed{text: jsonCall}, parse(t, options(AtStart, nil), false, jsonCall))
}

func TestTextIsNotHeldBack(t *testing.T) {
	o := options(InReasoning, shell)
	lexer, parser := NewLexer(o, noTokens), New(o)
	feed := func(text string) []Part { return parser.Feed(lexer.Feed(0, text)) }
	assert.Equal(t, []Part{{Kind: Reasoning, Text: "a", End: 1}}, feed("a"))
	assert.Equal(t, []Part{{Kind: Answer, Text: "b", End: 10}}, feed("</think>b <tool"))
	assert.Equal(t, []Part{{Kind: Answer, Text: " <tools", End: 17}}, feed("s"))
}

func TestOnlyAMarkersOwnTokenCounts(t *testing.T) {
	const closing = 7
	lexer := NewLexer(options(InReasoning, nil), func(spelling string) (int32, bool) {
		return closing, spelling == ThinkCloseText
	})
	marker := Item{Marker: ThinkClose, Text: ThinkCloseText}
	assert.Equal(t, []Item{{Text: ThinkCloseText}}, lexer.Feed(0, ThinkCloseText))
	assert.Equal(t, []Item{{Text: "a"}, marker}, lexer.Feed(closing, "a"+ThinkCloseText))
	assert.Equal(t, []Item{marker}, lexer.Feed(closing, ""), "a control token has no text")
}

func FuzzParser(f *testing.F) {
	for _, c := range replies {
		f.Add(c.reply, uint8(3), c.cutShort)
	}
	for reply := range slips {
		f.Add(reply, uint8(1), false)
	}
	f.Fuzz(func(t *testing.T, reply string, size uint8, cutShort bool) {
		var pieces []string
		for rest := reply; rest != ""; rest = rest[len(pieces[len(pieces)-1]):] {
			pieces = append(pieces, rest[:min(int(size)+1, len(rest))])
		}
		whole := parse(t, options(AtStart, shell), cutShort, reply)
		require.Equal(t, whole, parse(t, options(AtStart, shell), cutShort, pieces...))
		for _, arguments := range whole.arguments {
			require.NoError(t, json.Unmarshal([]byte(arguments), new(map[string]json.RawMessage)))
		}
	})
}
