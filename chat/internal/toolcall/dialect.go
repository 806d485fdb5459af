// Package toolcall knows the ways in which models write tool calls.
//
// A [Dialect] is the markers around a block of calls, and the form of each call inside. There are three
// forms, in a file each: one JSON object, a name and then JSON, and tagged parameters. The common dialects
// are listed here, and [Learn] derives others from what a template renders. A [Reader] takes calls from a
// reply as it is written, and [Dialect.Grammar] confines a reply to them.
//
// A syntax that fits none of the three needs a new form, and a function in learn.go that recognises it.
package toolcall

import (
	"encoding/json"
	"regexp"
	"strings"

	"prism/sample"
)

// Blanks are the characters that may set a marker or a tag off from its neighbours.
const Blanks = " \t\r\n"

// Tool is what a dialect needs to know of a function.
type Tool struct {
	Name string
	// Parameters is the JSON schema of the arguments, or empty.
	Parameters json.RawMessage
	// Strict says that no call may break that schema.
	Strict bool
}

// Call is a model's request to run a tool. Its Arguments are a JSON object.
type Call struct{ Name, Arguments string }

// A Dialect is one syntax for calls. A template lays two of them out as
//
//	Open lead CALL between CALL trail Close
//
// where between may close the block and open another.
type Dialect struct {
	// Open and Close are the markers, which may be tokens of the vocabulary. Close may be empty.
	Open, Close string
	// Single says that a turn holds at most one call.
	Single bool
	// Unmarked says that a reply may as well begin with a call, without Open.
	Unmarked bool

	lead, between, trail string
	form                 form
}

// A form is the syntax of one call.
type form interface {
	// start is what every call begins with. It may be empty.
	start() string
	// texts lists the fixed texts of a call, in which there may be special tokens.
	texts() []string
	// read takes one call from the reader's text, and reports whether there is one.
	read(r *Reader) bool
	write(call Call) string
	// grammar matches the calls to a tool, laid out as write does.
	grammar(b *builder, tool Tool) *sample.Grammar
}

// The common dialects.
var (
	// Hermes is also that of Qwen2.5 and Qwen3, and the one taught to models whose templates teach none.
	Hermes = inToolCallTags(hermesObject)
	// XML is that of Qwen3.5 and Qwen3-Coder.
	XML = inToolCallTags(qwenTags)
	// Llama3 takes a reply that is a JSON object for a call.
	Llama3 = &Dialect{
		Open:     "<|python_tag|>",
		Single:   true,
		form:     objectForm{nameKey: "name", argumentsKey: "parameters"},
		Unmarked: true,
	}
	// Mistral writes a JSON list. The later models' [TOOL_CALLS]NAME[ARGS]{...} is learned.
	Mistral = &Dialect{Open: "[TOOL_CALLS]", lead: "[", between: ", ", trail: "]", form: hermesObject}
)

func inToolCallTags(f form) *Dialect {
	const opening, closing = "<tool_call>", "</tool_call>"
	return &Dialect{
		Open:    opening,
		Close:   closing,
		lead:    "\n",
		between: "\n" + closing + "\n" + opening + "\n",
		trail:   "\n",
		form:    f,
	}
}

// Mentioned returns the common dialect that the source of a template speaks of, or nil. It is for templates
// that ask for calls but do not show earlier ones.
func Mentioned(template string) *Dialect {
	mentions := func(text string) bool { return strings.Contains(template, text) }
	switch {
	case mentions(XML.Open) && mentions(XML.form.start()):
		return XML
	case mentions(Hermes.Open):
		return Hermes
	case mentions("[AVAILABLE_TOOLS]"):
		return Mistral
	case mentions("Environment: ipython"):
		return Llama3
	}
	return nil
}

// Write returns calls as a model would write them.
func (d *Dialect) Write(calls []Call) string {
	written := make([]string, len(calls))
	for i, call := range calls {
		written[i] = d.form.write(call)
	}
	if d.Unmarked {
		return strings.Join(written, "\n")
	}
	return d.Open + d.lead + strings.Join(written, d.between) + d.trail + d.Close
}

// tagPattern matches what may be a special token.
var tagPattern = regexp.MustCompile(`<[^<>]+>|\[/?[A-Z_]+\]`)

// Tags lists the parts of a call, after its opening marker, for which a vocabulary may have tokens.
func (d *Dialect) Tags() []string {
	texts := append(d.form.texts(), d.lead, d.trail, d.Close)
	return tagPattern.FindAllString(strings.Join(texts, ""), -1)
}
