// Package toolcall knows the ways in which models write tool calls.
//
// Each way is a [Dialect] in a file of its own. To add one, write that file and list it in dialects.
package toolcall

import (
	"encoding/json"

	"prism/sample"
)

// Blanks are the characters that may set a marker or a tag off from its neighbours.
const Blanks = " \t\r\n"

// The markers around a call, in both of Qwen's dialects.
const (
	tagOpen  = "<tool_call>"
	tagClose = "</tool_call>"
)

// Tool is what a dialect needs to know of a function.
type Tool struct {
	Name string
	// Parameters is the JSON schema of the arguments, or empty.
	Parameters json.RawMessage
	// Strict makes a schema that cannot be enforced an error.
	Strict bool
}

// Call is a model's request to run a tool. Its Arguments are a JSON object.
type Call struct{ Name, Arguments string }

// A Dialect is one syntax for calls. A call is an opening marker, a body and a closing marker.
type Dialect interface {
	// Detect reports whether a chat template teaches this dialect.
	Detect(template string) bool
	// Markers returns the spellings of the two markers, which may be tokens of the vocabulary.
	Markers() (opening, closing string)
	// Prefix is what every body starts with, after any blanks.
	Prefix() string
	// NewScanner returns a scanner for one body.
	NewScanner() Scanner
	// Parse reads a body that starts with Prefix. The tools give types to values that are written bare.
	Parse(body string, tools []Tool) (call Call, ok bool)
	// Grammar matches the bodies of the calls to a tool, laid out as the template does.
	Grammar(tool Tool, schemas *Schemas) (*sample.Grammar, error)
}

// A Scanner tells the end of a call from a closing marker that is part of a value.
type Scanner interface {
	// MayEnd reports whether a closing marker after body ends the call. Each body continues the one before.
	MayEnd(body string) bool
}

// dialects lists the more specific first, since a template may suit several.
var dialects = []Dialect{XML{}, JSON{}}

// Detect returns the dialect that a chat template teaches, or nil.
func Detect(template string) Dialect {
	for _, dialect := range dialects {
		if dialect.Detect(template) {
			return dialect
		}
	}
	return nil
}
