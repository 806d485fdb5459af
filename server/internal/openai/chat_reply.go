package openai

import (
	"prism/chat"
	"prism/server/internal/wire"
)

var chatNames = names{idPrefix: "chatcmpl-", whole: "chat.completion", chunk: "chat.completion.chunk"}

// chatWording words one choice of a chat completion.
type chatWording struct {
	stream   bool
	logProbs bool

	begun bool // whether the role has been sent
	calls int  // how many have been begun
}

func (c *chatWording) word(d delta, vocabulary wire.Vocabulary) object {
	message := c.message(d.Message)
	if d.arguments != "" {
		message["tool_calls"] = []object{{"index": c.calls - 1, "function": object{"arguments": d.arguments}}}
	}
	choice := object{"logprobs": nil}
	if c.stream {
		choice["delta"] = message
	} else {
		choice["message"] = message
	}
	if c.logProbs {
		choice["logprobs"] = object{"content": wire.LogProbs(d.tokens, vocabulary), "refusal": nil}
	}
	return choice
}

func (c *chatWording) message(m chat.Message) object {
	message := object{}
	if !c.begun {
		c.begun = true
		message["role"] = chat.RoleAssistant
		message["content"] = ""
	}
	if m.Content != "" {
		message["content"] = m.Content
	} else if len(m.ToolCalls) > 0 && !c.stream {
		message["content"] = nil
	}
	if m.Reasoning != "" {
		message["reasoning_content"] = m.Reasoning
	}
	if len(m.ToolCalls) > 0 {
		message["tool_calls"] = c.toolCalls(m.ToolCalls)
	}
	return message
}

func (c *chatWording) toolCalls(calls []chat.ToolCall) []object {
	worded := make([]object, len(calls))
	for i, call := range calls {
		function := object{"name": call.Name, "arguments": call.Arguments}
		worded[i] = object{"id": call.ID, "type": "function", "function": function}
		if c.stream {
			worded[i]["index"] = c.calls
		}
		c.calls++
	}
	return worded
}
