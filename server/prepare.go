package server

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sort"
	"strings"

	"prism/chat"
	"prism/model"
	"prism/server/internal/wire"
	"prism/tokenize"
)

// replyRoom is how many tokens are kept free when turns are dropped, up to a quarter of the context.
const replyRoom = 2048

// prepare renders, tokenizes and checks each prompt of a request.
func (s *Server) prepare(x *exchange, served *servedModel, r *wire.Request) ([]*chat.Request, error) {
	if r.Fallback != nil && served.model.Info().ChatTemplate == "" {
		r.Raw = []wire.Prompt{*r.Fallback}
	}
	p := preparation{
		ctx:       x.ctx,
		assistant: s.assistantFor(served, x.key, r),
		tokenizer: served.model.Tokenizer(),
		options:   r.OptionsOver(s.options.Defaults),
	}
	if r.Raw == nil {
		prepared, err := p.assistant.Prepare(x.ctx, r.Messages, p.options)
		if r.DropTurns && p.isTooLong(prepared, err) {
			kept := p.dropTurns(r.Messages)
			x.notes = append(x.notes, "dropped_messages", len(r.Messages)-len(kept))
			prepared, err = p.assistant.Prepare(x.ctx, kept, p.options)
		}
		return []*chat.Request{prepared}, err
	}
	var prompts []*chat.Request
	for _, prompt := range r.Raw {
		prepared, err := p.raw(prompt)
		if err != nil {
			return nil, err
		}
		prompts = append(prompts, prepared)
	}
	return prompts, nil
}

// A preparation is what all prompts of a request have in common.
type preparation struct {
	ctx       context.Context
	assistant *chat.Assistant
	tokenizer *tokenize.Tokenizer
	options   chat.Options
}

func (p *preparation) raw(prompt wire.Prompt) (*chat.Request, error) {
	if prompt.Tokens != nil {
		return p.assistant.PrepareRaw(prompt.Tokens, p.options)
	}
	tokens, err := p.assistant.EncodeRaw(prompt.Text)
	if err != nil {
		return nil, err
	}
	if !prompt.NoBOS {
		tokens = p.tokenizer.WithBOS(tokens)
	}
	return p.assistant.PrepareRaw(tokens, p.options)
}

// isTooLong reports whether an outcome of Prepare leaves too little room for a reply.
func (p *preparation) isTooLong(prepared *chat.Request, err error) bool {
	if err != nil {
		_, overflows := errors.AsType[*model.ContextError](err)
		return overflows
	}
	size := p.assistant.Context()
	room := min(cmp.Or(p.options.MaxTokens, replyRoom), replyRoom, size/4)
	return prepared.Len() > size-room
}

// dropTurns returns the messages without as many of their oldest turns as it takes. What precedes the first
// turn stays, such as the system prompt, and so does the last turn.
func (p *preparation) dropTurns(messages []chat.Message) []chat.Message {
	cuts := p.cuts(messages)
	if len(cuts) == 0 {
		return messages
	}
	opening := messages[:slices.IndexFunc(messages, isUsers)]
	from := func(i int) []chat.Message { return slices.Concat(opening, messages[cuts[i]:]) }
	fits := func(i int) bool { return !p.isTooLong(p.assistant.Prepare(p.ctx, from(i), p.options)) }
	return from(sort.Search(len(cuts)-1, fits))
}

// cuts returns the turns with which a shortened conversation may begin: one after each quarter of a context,
// and the last. They stay the same as the client resends its growing history, so that most requests begin
// like the one before and need not be read anew.
func (p *preparation) cuts(messages []chat.Message) []int {
	first := slices.IndexFunc(messages, isUsers)
	if first < 0 {
		return nil
	}
	var cuts []int
	last := first
	tokens := 0 // since the latest cut
	for i := first; i < len(messages); i++ {
		if isUsers(messages[i]) {
			last = i
			if tokens > p.assistant.Context()/4 {
				cuts = append(cuts, i)
				tokens = 0
			}
		}
		tokens += p.estimate(messages[i])
	}
	if last > first && !slices.Contains(cuts, last) {
		cuts = append(cuts, last)
	}
	return cuts
}

// estimate returns about how many tokens a message takes, and stops counting at a whole context.
func (p *preparation) estimate(m chat.Message) int {
	const framingTokens = 5
	texts := []string{m.Content}
	for _, call := range m.ToolCalls {
		texts = append(texts, call.Arguments)
	}
	tokens, err := p.tokenizer.EncodeUpTo(strings.Join(texts, " "), nil, p.assistant.Context())
	if err != nil {
		return p.assistant.Context()
	}
	return framingTokens + len(tokens)
}

func isUsers(m chat.Message) bool { return m.Role == chat.RoleUser }
