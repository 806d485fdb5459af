package parse

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"prism/chat/internal/toolcall"
)

const (
	object = `{"name": "sh", "arguments": {"cmd": "ls"}}`
	bare   = "<function=sh>\n<parameter=cmd>\nls\n</parameter>\n</function>"
)

func marked(body string) string { return "<tool_call>\n" + body + "\n</tool_call>" }

func withArguments(arguments string) string {
	return marked(`{"name": "sh", "arguments": ` + arguments + `}`)
}

// slips are malformed calls that have one reading.
var slips = map[string]parsed{
	object:                              calls(listing),
	" [" + object + ", " + object + "]": calls(listing, listing),
	"```json\n" + object + "\n```\n":    calls(listing),
	"```xml\n" + bare + "\n```":         calls(listing),
	marked("[" + object + "]"):          calls(listing),
	marked(object + "\n" + object):      calls(listing, listing),
	marked("{" + object + "}"):          calls(listing),
	marked(object + "}"):                calls(listing),
	marked(object[:len(object)-1]):      calls(listing),
	"<tool_call>" + marked(object):      {text: "<tool_call>", arguments: []string{listing}},
	"<tool_call>" + object + "\nOk.":    {text: "Ok.", arguments: []string{listing}},
	"<tool_call>" + object + jsonCall:   calls(listing, listing),

	marked(`{"parameters": {"cmd": "ls"}, "type": "function", "name": "sh",}`): calls(listing),
	marked(`{'name': 'sh', 'arguments': {'cmd': 'it\'s "a"', 'loud': True}}`): calls(
		`{"cmd": "it's \"a\"", "loud": true}`),
	withArguments(`{{"cmd": "ls"}}`):       calls(listing),
	withArguments(`{cmd: "ls",}`):          calls(listing),
	withArguments("{\"cmd\": \"a\n\tb\"}"): calls(`{"cmd": "a\n\tb"}`),
	withArguments(`null`):                  calls(`{}`),

	"Ok.\n" + bare + "\n</tool_call>":                 {text: "Ok.", arguments: []string{listing}},
	bare + "\nDone.":                                  {text: "Done.", arguments: []string{listing}},
	marked(bare + "\n" + bare):                        calls(listing, listing),
	marked("<function=sh>" + listing + "</function>"): calls(listing),
	marked("<function=sh>\n<parameter=cmd>\nls"):      calls(listing),
	xml("env", "{'a': ['b', None]}", "cmd", "['b']"):  calls(`{"env": {"a": ["b", null]}, "cmd": "['b']"}`),
}

func TestASlipWithOneReadingIsTaken(t *testing.T) {
	for reply, want := range slips {
		o := options(AtStart, shell)
		if !strings.Contains(reply, "{\"name") {
			o.Dialect = toolcall.XML
		}
		assert.Equal(t, want, parseEveryWay(t, o, false, reply), reply)
	}
}

func TestAnythingElseStaysTextWhole(t *testing.T) {
	other := strings.NewReplacer("sh", "other")
	// The value says whether a stream has committed to the call by the time that it proves malformed.
	for reply, committed := range map[string]bool{
		withArguments(`{"cmd": "a"b"}`):         true,
		withArguments(`{"cmd": "C:\new\dir"}`):  true,
		withArguments(`{"cmd": "\ud83d"}`):      true,
		withArguments(`{"n": 07}`):              true,
		withArguments(`{"cmd": ls}`):            true,
		withArguments(`{"cmd": "ls"}, "n": 1`):  true,
		withArguments(`{"cmd": "ls"}}, "n": 1`): true,
		withArguments(`["ls"]`):                 true,
		withArguments(`{"a": ` + strings.Repeat("[", 64) + strings.Repeat("]", 64) + `}`): true,
		marked(`{"name": "sh", "cmd": "ls"}`):                                             true,
		marked(`{"name": "sh", "arguments": {"cmd": "l`):                                  true,
		xml("cmd", "a", "cmd", "b"):                                                       true,
		marked("<function=sh>\nls\n</function>"):                                          true,
		"<tool_call>\n<function=sh>\n<parameter=cmd>\nrm":                                 true,

		other.Replace(marked("{" + object + "}")): false,
		other.Replace(object):                     false,
		other.Replace(bare):                       false,
		`{"name": "sh"}`:                          false,
		object + " is a call.":                    false,
		"Write:\n" + object:                       false,
		"Write " + bare:                           false,
		"Write:\n```\n" + bare + "\n```":          false,
		"<function=sh> runs a command.":           false,
		"```go\nfunc main() {}\n```\n<b>[1]":      false,
	} {
		want := parsed{text: reply}
		if committed {
			want.failed = 1
		}
		o := options(AtStart, shell)
		o.Dialect = toolcall.XML
		assert.Equal(t, want, parseEveryWay(t, o, false, reply))
	}
}

func TestAFlawlessCallToAnUnknownToolIsACall(t *testing.T) {
	reply := strings.ReplaceAll(jsonCall+xmlCall, "sh", "other")
	assert.Equal(t, calls(listing, listing), parseEveryWay(t, options(AtStart, shell), false, reply))
}

func TestWhatOnlyMayHaveBeenACallSurvivesACut(t *testing.T) {
	assert.Equal(t, parsed{text: object}, parseEveryWay(t, options(AtStart, shell), true, object))
}

func TestAStructuredAnswerIsNoCall(t *testing.T) {
	o := options(AtStart, shell)
	o.Structured = true
	assert.Equal(t, parsed{text: object}, parseEveryWay(t, o, false, object))
}

func TestACallThatEscapesItsGrammarMustStillFitAStrictTool(t *testing.T) {
	strict := slices.Clone(shell)
	strict[0].Strict = true
	assert.Equal(t, parsed{text: object}, parseEveryWay(t, options(AtStart, strict), false, object))
	const whole = `{"cmd": "ls", "n": 1}`
	reply := strings.Replace(object, listing, whole, 1)
	assert.Equal(t, calls(whole), parseEveryWay(t, options(AtStart, strict), false, reply))
}

func TestLlamasCallsNeedNoMarker(t *testing.T) {
	o := Options{Dialect: toolcall.Llama3, Tools: shell}
	const call = `{"name": "sh", "parameters": {"cmd": "ls"}}`
	for reply, want := range map[string]parsed{
		call:                       calls(listing),
		"<|python_tag|>" + call:    calls(listing),
		call + "; " + call:         calls(listing, listing),
		`{"name": "sh", "age": 7}`: {text: `{"name": "sh", "age": 7}`},
	} {
		assert.Equal(t, want, parseEveryWay(t, o, false, reply))
	}
}

func TestArgumentsAreNotHeldBack(t *testing.T) {
	for _, start := range []string{
		"<tool_call>\n" + `{"name": "sh", "arguments": {"cmd": "`,
		"<tool_call>\n<function=sh>\n<parameter=cmd>\n",
	} {
		o := options(InAnswer, shell)
		lexer, parser := NewLexer(o, noTokens), New(o)
		feed := func(text string) (steps []toolcall.Step) {
			for _, part := range parser.Feed(lexer.Feed(0, text)) {
				steps = append(steps, part.Step)
			}
			return steps
		}
		piece := func(text string) toolcall.Step {
			return toolcall.Step{Stage: toolcall.Continued, Call: toolcall.Call{Arguments: text}}
		}
		begun := toolcall.Step{Stage: toolcall.Begun, Call: toolcall.Call{Name: "sh"}}
		assert.Equal(t, []toolcall.Step{begun, piece(`{"cmd": "é`)}, feed(start+"é"))
		assert.Equal(t, []toolcall.Step{piece("cho")}, feed("cho"))
		parser.Close()
	}
}

func BenchmarkLongArgument(b *testing.B) {
	for _, line := range []string{"a line of <b>text</b>\n", "\n", " ", "</parameter> ", "<parameter="} {
		reply := xml("cmd", strings.Repeat(line, (1<<20)/len(line))+".")
		b.Run(line, func(b *testing.B) {
			b.SetBytes(int64(len(reply)))
			for b.Loop() {
				o := options(InAnswer, shell)
				lexer, parser := NewLexer(o, noTokens), New(o)
				for piece := range slices.Chunk([]byte(reply), 4) {
					parser.Feed(lexer.Feed(0, string(piece)))
				}
				parser.Close()
			}
		})
	}
}
