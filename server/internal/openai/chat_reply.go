package openai

import (
	"prism/chat"
	"prism/sample"
	"prism/server/internal/wire"
)

// chatChoices words the choices of a chat completion.
type chatChoices struct {
	stream   bool
	logProbs bool

	begun bool // whether the role has been sent
	calls int  // how many have been sent
}

func (*chatChoices) names() (idPrefix, whole, chunk string) {
	return "chatcmpl-", "chat.completion", "chat.completion.chunk"
}

func (c *chatChoices) choice(d delta, finish chat.Finish, vocabulary wire.Vocabulary) any {
	choice := object{"index": 0, "finish_reason": nullable(string(finish)), "logprobs": nil}
	if c.stream {
		choice["delta"] = c.message(d.Message)
	} else {
		choice["message"] = c.message(d.Message)
	}
	if c.logProbs {
		choice["logprobs"] = object{"content": chatLogProbs(d.tokens, vocabulary), "refusal": nil}
	}
	return choice
}

func (c *chatChoices) message(m chat.Message) object {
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

func (c *chatChoices) toolCalls(calls []chat.ToolCall) []object {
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

func chatLogProbs(tokens []chat.Token, vocabulary wire.Vocabulary) []object {
	entries := make([]object, len(tokens))
	for i, token := range tokens {
		top := make([]object, len(token.Top))
		for j, alternative := range token.Top {
			top[j] = chatLogProb(alternative, vocabulary)
		}
		entries[i] = chatLogProb(token.LogProb, vocabulary)
		entries[i]["top_logprobs"] = top
	}
	return entries
}

func chatLogProb(p sample.LogProb, vocabulary wire.Vocabulary) object {
	spelling := vocabulary.Spelling(p.Token)
	bytes := make([]int, len(spelling)) // A []byte would be written in base64.
	for i := range bytes {
		bytes[i] = int(spelling[i])
	}
	return object{"token": spelling, "logprob": p.LogProb, "bytes": bytes}
}
