package server

import (
	"prism/chat"
	"prism/sample"
	"prism/tokenize"
)

func (s *Server) chatCompletions(x *exchange) error {
	var body chatRequest
	if err := x.decode(&body); err != nil {
		return err
	}
	options, err := body.options(s.options.Defaults)
	if err != nil {
		return err
	}
	request, err := s.assistant.Prepare(x.ctx, body.messages(), options)
	if err != nil {
		return err
	}
	return s.generate(x, request, &body.generation, &chatDialect{tokenizer: s.tokenizer, stream: body.Stream, logProbs: body.LogProbs})
}

type chatDialect struct {
	tokenizer        *tokenize.Tokenizer
	stream, logProbs bool
	begun            bool
	calls            int
}

func (*chatDialect) names() (idPrefix, whole, chunk string) {
	return "chatcmpl-", "chat.completion", "chat.completion.chunk"
}

func (c *chatDialect) choice(d delta, finish chat.Finish) any {
	choice := object{"index": 0, "finish_reason": nullable(string(finish)), "logprobs": nil}
	if c.stream {
		choice["delta"] = c.message(d)
	} else {
		choice["message"] = c.message(d)
	}
	if c.logProbs {
		content := make([]object, len(d.tokens))
		for i, token := range d.tokens {
			top := make([]object, len(token.Top))
			for j, alternative := range token.Top {
				top[j] = c.logProb(alternative)
			}
			content[i] = c.logProb(token.LogProb)
			content[i]["top_logprobs"] = top
		}
		choice["logprobs"] = object{"content": content, "refusal": nil}
	}
	return choice
}

func (c *chatDialect) message(d delta) object {
	message := object{}
	if !c.begun {
		c.begun, message["role"], message["content"] = true, chat.RoleAssistant, ""
	}
	if d.Content != "" || len(d.ToolCalls) > 0 && !c.stream {
		message["content"] = nullable(d.Content)
	}
	if d.Reasoning != "" {
		message["reasoning_content"] = d.Reasoning
	}
	calls := make([]object, len(d.ToolCalls))
	for i, call := range d.ToolCalls {
		calls[i] = object{"id": call.ID, "type": "function", "function": object{"name": call.Name, "arguments": call.Arguments}}
		if c.stream {
			calls[i]["index"] = c.calls
		}
		c.calls++
		message["tool_calls"] = calls
	}
	return message
}

func (c *chatDialect) logProb(p sample.LogProb) object {
	spelling := c.tokenizer.Spelling(p.Token)
	bytes := make([]int, len(spelling))
	for i := range bytes {
		bytes[i] = int(spelling[i])
	}
	return object{"token": spelling, "logprob": p.LogProb, "bytes": bytes}
}
