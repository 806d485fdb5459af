package chat

import (
	"cmp"
	"slices"
	"strings"

	"prism/chat/internal/toolcall"
	"prism/internal/jsonvalue"
)

// toolSupport is how much of the work with tools a template does. The rest is written into the messages.
type toolSupport struct {
	dialect *toolcall.Dialect
	// listed says that it tells the model of the tools, and calls and results that it shows earlier ones.
	listed, calls, results bool
}

// describedTools is the support of a template that knows no tools.
var describedTools = toolSupport{dialect: toolcall.Hermes}

// supply writes into the messages what the template would leave out.
func (t toolSupport) supply(s script) script {
	if !t.results { // first, since it needs the calls
		s.messages = resultsAsText(s.messages, len(s.tools))
	}
	if !t.calls {
		s.messages = callsAsText(s.messages, t.dialect)
	}
	if !t.listed && len(s.tools) > 0 {
		s.messages = withInstruction(s.messages, describe(s.tools))
		s.tools = nil
	}
	return s
}

// describe tells a model what tools it has, and how to call them in the dialect of describedTools.
func describe(tools []*jsonvalue.Value) string {
	var text strings.Builder
	text.WriteString("You can use these functions:\n")
	for _, tool := range tools {
		text.WriteString(tool.Get("function").String() + "\n")
	}
	example := toolcall.Call{Name: "function_name", Arguments: `{"argument_name": "value"}`}
	text.WriteString("\nTo call one, write:\n")
	text.WriteString(describedTools.dialect.Write([]toolcall.Call{example}))
	text.WriteString("\nCall one function at a time, and wait for its result. When the results answer the " +
		"question, reply to the user in plain words, without a call.")
	return text.String()
}

// withInstruction adds a paragraph to the first system message, or makes one of it.
func withInstruction(messages []Message, text string) []Message {
	if messages[0].Role != RoleSystem {
		return slices.Concat([]Message{System(text)}, messages)
	}
	messages = slices.Clone(messages)
	messages[0].Content = paragraphs(messages[0].Content, text)
	return messages
}

func callsAsText(messages []Message, dialect *toolcall.Dialect) []Message {
	messages = slices.Clone(messages)
	for i, m := range messages {
		if len(m.ToolCalls) == 0 {
			continue
		}
		var calls []toolcall.Call
		for _, call := range m.ToolCalls {
			calls = append(calls, toolcall.Call{Name: call.Name, Arguments: call.Arguments})
		}
		messages[i].Content = paragraphs(m.Content, dialect.Write(calls))
		messages[i].ToolCalls = nil
	}
	return messages
}

// A small model that is reminded of calls after a result tends to make one, and one that is not tends to
// answer. So only the first results of a question have the reminder, which lets a loop both go on and end.
const (
	afterFirstResults = "Call another function if something is still missing. Otherwise tell me the answer."
	afterLaterResults = "If that is enough, now tell me the answer in plain words."
)

// resultsAsText makes one user's turn of each run of results. They have no tags, which models would copy.
func resultsAsText(messages []Message, toolsOffered int) []Message {
	isResult := func(i int) bool { return i < len(messages) && messages[i].Role == RoleTool }
	written := slices.Clone(messages)
	names := map[string]string{} // of the calls, by id
	firstResults := true
	for i, m := range messages {
		for _, call := range m.ToolCalls {
			names[call.ID] = call.Name
		}
		firstResults = firstResults || m.Role == RoleUser
		if !isResult(i) {
			continue
		}
		written[i] = User("Result of " + cmp.Or(m.Name, names[m.ToolCallID], "the call") + ": " + m.Content)
		if isResult(i + 1) {
			continue
		}
		reminder := afterLaterResults
		if firstResults && toolsOffered > 1 {
			reminder = afterFirstResults
		}
		written[i].Content = paragraphs(written[i].Content, reminder)
		firstResults = false
	}
	return joinRuns(written, func(i int) bool { return isResult(i) && isResult(i-1) })
}
