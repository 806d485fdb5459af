// Package chat holds conversations with a model: it renders the model's own template, and streams replies as
// reasoning, text and tool calls.
//
// Make an [Assistant] for a model. Then either keep a [Conversation], or pass all the messages to
// [Assistant.Reply] each time. Both reuse what the model has already read.
package chat

import (
	"cmp"
	"context"
	"iter"

	"prism/model"
)

// Assistant answers for one model. It is safe for concurrent use, and replies that run at the same time
// share the model's forward steps.
type Assistant struct {
	model    *model.Model
	sessions model.SessionOptions
	// A file may have a second template, for requests with tools. A fault in either is kept for later, since
	// raw prompts need none.
	format, toolFormat       *format
	formatErr, toolFormatErr error
}

// New returns an assistant whose sessions have the given options.
func New(m *model.Model, sessions model.SessionOptions) (*Assistant, error) {
	if err := m.Info().Require(model.ForText); err != nil {
		return nil, err
	}
	// A trial session checks the options and settles the context.
	trial, err := m.NewSession(sessions)
	if err != nil {
		return nil, err
	}
	sessions.Context = trial.Context()
	if err := trial.Close(); err != nil {
		return nil, err
	}
	a := &Assistant{model: m, sessions: sessions}
	info := m.Info()
	a.format, a.formatErr = newFormat(info, m.Tokenizer())
	a.toolFormat, a.toolFormatErr = a.format, a.formatErr
	if info.ToolTemplate != "" {
		info.ChatTemplate = info.ToolTemplate
		a.toolFormat, a.toolFormatErr = newFormat(info, m.Tokenizer())
	}
	return a, nil
}

// formatFor returns the format of a request, or why this model cannot answer any messages with its options.
func (a *Assistant) formatFor(o Options) (*format, error) {
	if len(o.Tools) > 0 {
		return a.toolFormat, cmp.Or(a.toolFormatErr, o.Validate())
	}
	return a.format, cmp.Or(a.formatErr, o.Validate())
}

// InScope returns an assistant like a that shares what it has read only within a scope, such as one
// customer's. It is cheap enough to call for every request.
func (a *Assistant) InScope(scope model.Scope) *Assistant {
	scoped := *a
	scoped.sessions.Scope = scope
	return &scoped
}

// WithoutReuse returns an assistant like a that neither reads the model's prefix cache nor adds to it.
func (a *Assistant) WithoutReuse() *Assistant {
	alone := *a
	alone.sessions.NoReuse = true
	return &alone
}

// Context returns the most tokens that a prompt and its reply can have together.
func (a *Assistant) Context() int { return a.model.FitContext(a.sessions.Context) }

// Reply streams the answer to a list of messages. The last element is a [Done] or an error.
func (a *Assistant) Reply(ctx context.Context, messages []Message, o Options) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		request, err := a.Prepare(ctx, messages, o)
		if err != nil {
			yield(nil, err)
			return
		}
		request.Stream(ctx)(yield)
	}
}

// Collect reads a reply to its end.
func Collect(events iter.Seq2[Event, error]) (done Done, err error) {
	for event, err := range events {
		if err != nil {
			return Done{}, err
		}
		done, _ = event.(Done)
	}
	return done, nil
}
