package toolcall

import (
	"cmp"
	"encoding/json"
	"strings"
	"sync"

	"prism/internal/jsonvalue"
	"prism/sample"
)

// JSON is the dialect of Hermes, Qwen2.5 and Qwen3:
//
//	<tool_call>
//	{"name": "NAME", "arguments": {"KEY": VALUE}}
//	</tool_call>
type JSON struct{}

// Detect implements [Dialect].
func (JSON) Detect(template string) bool { return strings.Contains(template, tagOpen) }

// Markers implements [Dialect].
func (JSON) Markers() (opening, closing string) { return tagOpen, tagClose }

// Prefix implements [Dialect].
func (JSON) Prefix() string { return "{" }

// NewScanner implements [Dialect].
func (JSON) NewScanner() Scanner { return &jsonScanner{} }

// A jsonScanner lets a call end anywhere but inside a string.
type jsonScanner struct {
	scanned  int
	inString bool
	escaped  bool // the last byte was a backslash that escapes the next
}

func (s *jsonScanner) MayEnd(body string) bool {
	for _, char := range []byte(body[s.scanned:]) {
		switch {
		case s.escaped:
			s.escaped = false
		case char == '\\':
			s.escaped = s.inString
		case char == '"':
			s.inString = !s.inString
		}
	}
	s.scanned = len(body)
	return !s.inString
}

// Parse implements [Dialect].
func (JSON) Parse(body string, _ []Tool) (Call, bool) {
	var call struct {
		Name       string
		Arguments  json.RawMessage
		Parameters json.RawMessage // Models sometimes copy this key from the tool's description.
	}
	if json.Unmarshal([]byte(body), &call) != nil {
		return Call{}, false
	}
	arguments := cmp.Or(string(call.Arguments), string(call.Parameters))
	// They also put the arguments inside a string, as the API does.
	var unquoted string
	if json.Unmarshal([]byte(arguments), &unquoted) == nil {
		arguments = unquoted
	}
	if arguments == "" || arguments == "null" {
		arguments = "{}"
	}
	return Call{Name: call.Name, Arguments: arguments}, true
}

// anyObject is made once, since it is large and a request may need it for every tool.
var anyObject = sync.OnceValue(sample.JSONObject)

// Grammar implements [Dialect].
func (JSON) Grammar(tool Tool, schemas *Schemas) (*sample.Grammar, error) {
	arguments, err := schemas.part(tool, "")
	if err != nil && tool.Strict {
		return nil, err
	}
	// The empty schema would allow any value, but arguments are an object.
	if err != nil || string(tool.Parameters) == "{}" {
		arguments = anyObject()
	}
	head := "\n" + `{"name": ` + jsonvalue.Quote(tool.Name) + `, "arguments": `
	return sample.Sequence(sample.Text(head), arguments, sample.Text("}\n")), nil
}
