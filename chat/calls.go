package chat

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
)

// Between <tool_call> and </tool_call>, Qwen3 writes {"name": …, "arguments": {…}}, and Qwen3.5 writes
//
//	<function=NAME>
//	<parameter=KEY>
//	VALUE
//	</parameter>
//	</function>
//
// which only looks like XML: nothing in it is escaped.
const (
	callOpen       = "<tool_call>"
	callClose      = "</tool_call>"
	functionOpen   = "<function="
	functionClose  = "</function>"
	parameterOpen  = "<parameter="
	parameterClose = "</parameter>"
)

// A callForm is the way in which a template teaches the model to call tools.
type callForm int

const (
	noCalls callForm = iota
	jsonCalls
	xmlCalls
)

func callFormOf(template string) callForm {
	switch {
	case !strings.Contains(template, callOpen):
		return noCalls
	case strings.Contains(template, functionOpen):
		return xmlCalls
	}
	return jsonCalls
}

// mayBeCall reports whether body, the text after <tool_call>, starts like a call of either form.
func mayBeCall(body []byte) bool {
	body = bytes.TrimLeft(body, blanks)
	return mayStart(body, "{") || mayStart(body, functionOpen)
}

// A callScanner finds the end of a call as its body grows. A value may itself contain </tool_call>.
type callScanner struct {
	start             int    // of the body, in the parser's text
	closer            string // the marker that ends it
	form              callForm
	scanned           int
	inString, escaped bool
}

// scan returns the length of the body once it has ended, which is 0 if it is no call after all.
func (s *callScanner) scan(body []byte) (n int, ended bool) {
	if s.form == noCalls {
		rest := bytes.TrimLeft(body[s.scanned:], blanks)
		s.scanned = len(body) - len(rest)
		switch {
		case !mayBeCall(rest):
			return 0, true
		case bytes.HasPrefix(rest, []byte("{")):
			s.form = jsonCalls
		case len(rest) >= len(functionOpen):
			s.form = xmlCalls
		default:
			return 0, false
		}
	}
	for s.scanned < len(body) {
		char := body[s.scanned]
		s.scanned++
		if s.form == jsonCalls {
			s.inString = s.inString != (char == '"' && !s.escaped)
			s.escaped = s.inString && char == '\\' && !s.escaped
		}
		if before, closed := bytes.CutSuffix(body[:s.scanned], []byte(s.closer)); closed && s.mayEnd(before) {
			return s.scanned, true
		}
	}
	return 0, false
}

func (s *callScanner) mayEnd(body []byte) bool {
	if s.form == jsonCalls {
		return !s.inString
	}
	body = bytes.TrimRight(body, blanks)
	return bytes.HasSuffix(body, []byte(functionClose)) || bytes.HasSuffix(body, []byte(parameterClose))
}

// parseCall reads the text after <tool_call>. The closing tags may be missing.
func parseCall(body string, tools []Tool) (call ToolCall, ok bool) {
	body = strings.TrimSpace(strings.TrimSuffix(strings.TrimSpace(body), callClose))
	if function, isXML := strings.CutPrefix(body, functionOpen); isXML {
		call = parseXMLCall(function, tools)
	} else {
		call = parseJSONCall(body)
	}
	call.ID = "call_" + rand.Text()
	return call, call.Name != "" && isObject(call.Arguments)
}

func parseJSONCall(body string) ToolCall {
	var call struct {
		Name                  string
		Arguments, Parameters json.RawMessage
	}
	if json.Unmarshal([]byte(body), &call) != nil {
		return ToolCall{}
	}
	// Models sometimes copy the schema's key, or give the arguments as a string, as the API does.
	arguments := cmp.Or(string(call.Arguments), string(call.Parameters), "null")
	if json.Unmarshal([]byte(arguments), &arguments) == nil && (arguments == "" || arguments == "null") {
		arguments = "{}"
	}
	return ToolCall{Name: call.Name, Arguments: arguments}
}

var parameterTag = regexp.MustCompile(parameterOpen + `([^<>\n]*)>`)

func parseXMLCall(function string, tools []Tool) ToolCall {
	name, body, ok := strings.Cut(strings.TrimSuffix(function, functionClose), ">")
	if !ok || strings.ContainsAny(name, "<\n") {
		return ToolCall{}
	}
	name = strings.TrimSpace(name)
	var parameters *schema
	if i := slices.IndexFunc(tools, func(t Tool) bool { return t.Name == name }); i >= 0 {
		parameters = parseSchema(tools[i].Parameters)
	}

	var members []string
	seen := map[string]bool{}
	key, start := "", -1
	add := func(end int) {
		if start >= 0 {
			members = append(members, quote(key)+": "+typedValue(parameterValue(body[start:end]), parameters.typesOf(key)))
		}
	}
	for _, tag := range parameterTag.FindAllStringSubmatchIndex(body, -1) {
		next, before := strings.TrimSpace(body[tag[2]:tag[3]]), body[:tag[0]]
		// After an unclosed value, a tag is part of that value unless it plausibly starts another parameter.
		closed := start < 0 || strings.HasSuffix(strings.TrimSpace(before), parameterClose)
		if closed || strings.HasSuffix(before, "\n") && !seen[next] && parameters.mayHave(next) {
			add(tag[0])
			key, start, seen[next] = next, tag[1], true
		}
	}
	add(len(body))
	return ToolCall{Name: name, Arguments: "{" + strings.Join(members, ", ") + "}"}
}

// parameterValue strips the closing tag, and the one newline that sets the value off on each side.
func parameterValue(text string) string {
	if value, closed := strings.CutSuffix(strings.TrimRight(text, blanks), parameterClose); closed {
		text = value
	}
	return strings.TrimSuffix(strings.TrimPrefix(text, "\n"), "\n")
}
