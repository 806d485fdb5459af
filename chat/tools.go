package chat

import (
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
	if !t.listed && len(s.tools) > 0 {
		s.messages = withInstruction(s.messages, describe(s.tools))
		s.tools = nil
	}
	if !t.calls {
		s.messages = callsAsText(s.messages, t.dialect)
	}
	if !t.results {
		s.messages = resultsAsText(s.messages)
	}
	return s
}

// describe tells a model what tools it has, and how to call them in the dialect of describedTools.
func describe(tools []*jsonvalue.Value) string {
	var text strings.Builder
	text.WriteString("You have these functions:\n<tools>\n")
	for _, tool := range tools {
		text.WriteString(tool.Get("function").String() + "\n")
	}
	example := toolcall.Call{Name: "function_name", Arguments: `{"argument_name": "value"}`}
	text.WriteString("</tools>\n\nTo call a function, reply in exactly this form:\n")
	text.WriteString(describedTools.dialect.Write([]toolcall.Call{example}))
	text.WriteString("\nIts result comes back between <tool_response> tags. Never make a result up. " +
		"If you then need another function, call it. When you have all you need, answer in plain words.")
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

// resultsAsText makes one user's turn of each run of results.
func resultsAsText(messages []Message) []Message {
	written := slices.Clone(messages)
	for i, m := range messages {
		if m.Role == RoleTool {
			written[i] = User("<tool_response>\n" + m.Content + "\n</tool_response>")
		}
	}
	return joinRuns(written, func(i int) bool {
		return messages[i].Role == RoleTool && messages[i-1].Role == RoleTool
	})
}
