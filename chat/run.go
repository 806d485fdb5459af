package chat

import (
	"context"
	"iter"
	"time"

	"prism/model"
)

// RunOptions vary how a prepared request runs.
type RunOptions struct {
	// Echo sends the prompt as an [Echo] event first.
	Echo bool
	// NoReply only reads the prompt.
	NoReply bool
	// Variant is added to the seed, if there is one, so that several replies to one prompt differ.
	Variant int
}

// Echo is the prompt of a request, if RunOptions.Echo asks.
type Echo struct {
	Tokens []int32
	// Scores has the probability of each token but the first, if Options.LogProbs asks. To learn them, all
	// of the prompt is read anew.
	Scores []Token
}

func (Echo) event() {}

// Run is Stream with options.
func (r *Request) Run(ctx context.Context, o RunOptions) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		session, err := r.assistant.model.NewSession(r.assistant.sessions)
		if err != nil {
			yield(nil, err)
			return
		}
		defer func() { _ = session.Close() }() // It cannot fail.

		var echo Echo
		var scoring time.Duration
		if o.Echo {
			began := time.Now()
			echo, err = r.echo(ctx, session)
			if err != nil {
				yield(nil, err)
				return
			}
			scoring = time.Since(began)
			if !yield(echo, nil) {
				return
			}
		}
		events := r.variant(o.Variant).streamOn(ctx, session)
		if o.NoReply {
			events = r.readOn(ctx, session)
		}
		for event, err := range events {
			if done, isDone := event.(Done); isDone && echo.Scores != nil {
				done.Usage.CachedTokens = 0 // What the session held, it had just computed.
				done.Usage.Prefill += scoring
				event = done
			}
			if !yield(event, err) {
				return
			}
		}
	}
}

func (r *Request) variant(n int) *Request {
	sampling := *r.generation.Sampling
	if sampling.Seed != nil {
		sampling.Seed = new(*sampling.Seed + uint64(n))
	}
	varied := *r
	varied.generation.Sampling = &sampling
	return &varied
}

// echo scores the prompt if that is asked for, and then leaves all but its last token in the session.
func (r *Request) echo(ctx context.Context, session *model.Session) (Echo, error) {
	tokens := r.Tokens()
	if !r.options.LogProbs {
		return Echo{Tokens: tokens}, nil
	}
	if len(r.generation.Images) > 0 {
		return Echo{}, invalid("a prompt with images cannot be scored")
	}
	scores, err := rateFollowers(ctx, session, tokens, r.options.TopLogProbs)
	return Echo{Tokens: tokens, Scores: scores}, err
}

// readOn computes the prompt, and ends as a reply does that has no room for a token.
func (r *Request) readOn(ctx context.Context, session *model.Session) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		usage, err := session.Prefill(ctx, r.generation)
		if err != nil {
			yield(nil, err)
			return
		}
		done := Done{Message: Message{Role: RoleAssistant}, Finish: FinishLength}
		done.Usage.update(usage)
		yield(done, nil)
	}
}
