// Package chat holds conversations with a model: it renders the model's own template, and streams replies as
// reasoning, text and tool calls.
//
// Make an [Assistant] for a model. Then either keep a [Conversation], or pass all the messages to
// [Assistant.Reply] each time. Both reuse what the model has already read.
package chat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	"prism/model"
	"prism/sample"
)

var (
	// ErrInvalid is wrapped by errors about messages or options, including a template's refusal of them.
	// A prompt that is too long is a [*model.ContextError] instead.
	ErrInvalid = errors.New("invalid request")
	// ErrNoTemplate reports a model that can continue text but not chat.
	ErrNoTemplate = errors.New("the model has no chat template, so it can only continue raw text")
)

// Assistant answers for one model. It is safe for concurrent use, and replies that run at the same time
// share the model's forward steps.
type Assistant struct {
	model     *model.Model
	sessions  model.SessionOptions
	format    *format
	formatErr error // kept for later, since raw prompts need no template
}

// New returns an assistant whose sessions have the given options.
func New(m *model.Model, sessions model.SessionOptions) (*Assistant, error) {
	trial, err := m.NewSession(sessions)
	if err != nil {
		return nil, err
	}
	sessions.Context = trial.Context()
	a := &Assistant{model: m, sessions: sessions}
	a.format, a.formatErr = newFormat(m.Info().ChatTemplate, m.Tokenizer())
	return a, trial.Close()
}

// Context returns the most tokens that a prompt and its reply can have together.
func (a *Assistant) Context() int { return a.sessions.Context }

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

// Request is a checked prompt that is ready to run, any number of times.
type Request struct {
	assistant  *Assistant
	prompt     prompt
	boundaries []int
	options    Options
	sampling   sample.Options
}

// Prepare is the half of Reply that can refuse the messages or the options. It does not run the model.
func (a *Assistant) Prepare(ctx context.Context, messages []Message, o Options) (*Request, error) {
	if err := cmp.Or(a.formatErr, o.Validate()); err != nil {
		return nil, err
	}
	f := a.format
	if f.calls == noCalls && len(o.callable()) > 0 {
		return nil, fmt.Errorf("%w: tools need a model whose chat template uses %s", ErrInvalid, callOpen)
	}
	p, err := f.prompt(ctx, messages, o)
	if err != nil {
		return nil, err
	}
	if err := a.checkLength(p.tokens); err != nil {
		return nil, err
	}
	if o.Grammar, err = f.grammar(o); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	r := &Request{assistant: a, prompt: p, boundaries: f.boundaries(p.tokens), options: o}
	return r.check(f.reasoning(p.phase, o))
}

// PrepareRaw is like Prepare for tokens to continue as they are, with no template. The reply is all [Text].
func (a *Assistant) PrepareRaw(tokens []int32, o Options) (*Request, error) {
	o.Tools = nil
	if err := cmp.Or(o.Validate(), a.checkLength(tokens)); err != nil {
		return nil, err
	}
	r := &Request{assistant: a, prompt: prompt{tokens: tokens, phase: inAnswer}, options: o}
	return r.check(nil)
}

func (a *Assistant) checkLength(prompt []int32) error {
	if len(prompt) == 0 {
		return fmt.Errorf("%w: the prompt is empty", ErrInvalid)
	}
	if needed := len(prompt) + 1; needed > a.Context() {
		return &model.ContextError{Needed: needed, Context: a.Context()}
	}
	return nil
}

// check settles the sampling options, and refuses now what the model would refuse later.
func (r *Request) check(reasoning *sample.Reasoning) (*Request, error) {
	a, o := r.assistant, r.options
	r.sampling = a.model.Info().Sampling(r.prompt.phase != inAnswer)
	if o.Sampling != nil {
		o.Sampling(&r.sampling)
	}
	r.sampling.Grammar, r.sampling.Reasoning = cmp.Or(o.Grammar, r.sampling.Grammar), reasoning

	size := a.model.Tokenizer().Size()
	for _, id := range slices.AppendSeq(slices.Clip(r.prompt.tokens), maps.Keys(r.sampling.LogitBias)) {
		if id < 0 || int(id) >= size {
			return nil, fmt.Errorf("%w: token %d is outside the vocabulary of %d", ErrInvalid, id, size)
		}
	}
	_, err := sample.NewStops(o.Stop)
	if err = cmp.Or(err, r.sampling.Validate()); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return r, nil
}

// Tokens returns the prompt as the model will read it.
func (r *Request) Tokens() []int32 { return slices.Clone(r.prompt.tokens) }

// Stream runs the request in a session of its own. The last element is a [Done] or an error.
func (r *Request) Stream(ctx context.Context) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		session, err := r.assistant.model.NewSession(r.assistant.sessions)
		if err != nil {
			yield(nil, err)
			return
		}
		defer func() { _ = session.Close() }() // It cannot fail.
		r.streamOn(ctx, session)(yield)
	}
}
