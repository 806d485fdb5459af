package chat

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"

	"prism/chat/internal/parse"
)

// continues reports whether the reply carries on the last message.
func (o Options) continues(messages []Message) bool {
	return o.Continue && len(messages) > 0 && messages[len(messages)-1].Role == RoleAssistant
}

// continuation returns the prompt that ends inside the last message, which is the assistant's.
func (f *format) continuation(ctx context.Context, messages []Message, o Options) (prompt, error) {
	earlier := slices.Clip(messages[:len(messages)-1])
	last := withOpenReasoning(messages[len(earlier)])
	switch {
	case len(last.ToolCalls) > 0:
		return prompt{}, invalid("a message with tool calls cannot be continued")
	case last.Content == "":
		return f.continueReasoning(ctx, earlier, last, o)
	case o.Grammar != nil:
		return prompt{}, invalid("an answer that is continued cannot be confined by a schema or grammar")
	}
	// The template is left to lay out the message, and is cut off at a word that occurs nowhere else.
	cut := rand.Text()
	last.Content += cut
	r, err := f.render(ctx, append(earlier, last), o)
	if err != nil {
		return prompt{}, err
	}
	masked, _, found := strings.Cut(r.masked, cut)
	if !found {
		return prompt{}, invalid("the model's chat template leaves out the message that is to be continued")
	}
	r.masked = masked
	return r.prompt(parse.InAnswer, true), nil
}

// withOpenReasoning takes content that opens a reasoning block, and never closes it, for reasoning.
func withOpenReasoning(m Message) Message {
	reasoning, opens := strings.CutPrefix(m.Content, parse.ThinkOpenText)
	if opens && !strings.Contains(reasoning, parse.ThinkCloseText) {
		m.Reasoning += strings.TrimPrefix(reasoning, "\n")
		m.Content = ""
	}
	return m
}

// continueReasoning returns the prompt for a last message whose answer has not begun. Templates have no form
// for an open block, so it follows the ordinary start of a reply.
func (f *format) continueReasoning(
	ctx context.Context, earlier []Message, last Message, o Options,
) (prompt, error) {
	if last.Reasoning == "" {
		return f.newTurn(ctx, earlier, o)
	}
	if err := last.check(); err != nil {
		return prompt{}, invalid("message %d: %w", len(earlier), err)
	}
	o.Thinking = ThinkingOn
	r, err := f.render(ctx, earlier, o)
	if err != nil {
		return prompt{}, err
	}
	if !r.endsWith(parse.ThinkOpenText) {
		r.masked += parse.ThinkOpenText + "\n"
	}
	r.masked += f.maskAll.apply(last.Reasoning)
	return r.prompt(parse.InReasoning, true), nil
}

// withReply returns the messages and their reply, which is either one more or the rest of the last.
func withReply(messages []Message, reply Message, o Options) []Message {
	if !o.continues(messages) {
		return append(messages, reply)
	}
	earlier := slices.Clip(messages[:len(messages)-1])
	whole := withOpenReasoning(messages[len(earlier)])
	whole.Reasoning += reply.Reasoning
	whole.Content += reply.Content
	whole.ToolCalls = reply.ToolCalls
	return append(earlier, whole)
}
