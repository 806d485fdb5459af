package server

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"prism/chat"
	"prism/model"
	"prism/server/internal/wire"
)

// generate is the path of every request for a reply, whatever its protocol.
func (s *Server) generate(x *exchange, endpoint wire.Endpoint) error {
	request, reply, err := endpoint.Decode(x.body, x.key)
	if err != nil {
		return err
	}
	x.body = nil // It may be large, and the wait long.
	if failer, ok := reply.(wire.Failer); ok {
		x.errorBody = func(e *wire.Error) any { return failer.Failure(x.writer, e) }
	}
	out := newOutput(x.writer, &request, reply)
	stop := out.keepAlive(s.options.KeepAlive)
	defer stop()

	found, err := s.findModel(request.Model)
	if err != nil {
		return err
	}
	if err := found.describe().Info.Require(model.ForText); err != nil && request.Task != wire.LoadModel {
		return err
	}
	if description := found.describe(); description.Loaded.IsZero() {
		if request.Unloads() { // It need not be loaded for that.
			return out.writeAll(description, chat.Done{})
		}
		out.reportLoading(description)
	}
	served, release, err := found.acquire(x.ctx, request.KeepLoaded)
	if err != nil {
		return err
	}
	defer release()
	if request.Task == wire.LoadModel {
		return out.writeAll(served.description, chat.Done{})
	}

	prompts, err := s.prepare(x, served, &request)
	if request.Task == wire.CountTokens {
		return writeCount(out, served.description, prompts, err)
	}
	if err != nil {
		return err
	}
	// Nothing can refuse the request from here on, so a stream may send its 200.
	if err := out.begin(served.description); err != nil {
		return err
	}
	return s.runAll(x, served, &request, prompts, out)
}

// writeCount answers with the length of a prompt, even of one that was refused as too long.
func writeCount(out *output, model wire.Model, prompts []*chat.Request, refusal error) error {
	var done chat.Done
	if refusal == nil {
		done.Usage.PromptTokens = prompts[0].Len()
		return out.writeAll(model, done)
	}
	e := wire.Classify(refusal)
	if e.Overflow == nil || e.Overflow.AtLeast {
		return refusal
	}
	done.Usage.PromptTokens = e.PromptTokens()
	return out.writeAll(model, done)
}

// A choiceJob generates one choice of a request.
type choiceJob struct {
	choice     int
	prompt     *chat.Request
	options    chat.RunOptions
	promptRead func() // called, perhaps again, once others can reuse the prompt
}

// runAll generates the choices of a request side by side. Each takes a place like a request of its own.
func (s *Server) runAll(
	x *exchange, served *servedModel, r *wire.Request, prompts []*chat.Request, out *output,
) error {
	group, ctx := errgroup.WithContext(x.ctx)
	group.SetLimit(s.options.Parallel) // Other requests get their turns in between.
	variants := max(r.Variants, 1)
	results := make([]chat.Done, r.Choices())
	for choice := range results {
		read := make(chan struct{})
		j := choiceJob{
			choice: choice,
			prompt: prompts[choice/variants],
			options: chat.RunOptions{
				Echo:    r.Echo,
				NoReply: r.Task == wire.ReadPrompt,
				Variant: choice % variants,
			},
			promptRead: sync.OnceFunc(func() { close(read) }),
		}
		group.Go(func() (err error) {
			defer j.promptRead()
			results[choice], err = s.run(ctx, j, out)
			if err != nil {
				return err
			}
			public := results[choice].Usage
			if !s.trusts(r) {
				public.CachedTokens = cachedInWholeMessages(served.model, j.prompt, public.CachedTokens)
			}
			s.metrics.countReply(public)
			return out.write(choice, results[choice])
		})
		if variants > 1 && j.options.Variant == 0 {
			<-read // so that the other replies to this prompt find it in the cache
		}
	}
	if err := group.Wait(); err != nil {
		// Only these errors are logged: those about a request may quote it.
		x.notes = append(x.notes, "error", err)
		return err
	}
	x.notes = append(x.notes, logNotes(results)...)
	return nil
}

// run waits for a place and writes the events of a choice, except the last. That may be the whole reply, so
// it is returned, to be written when the place and the session are free again.
func (s *Server) run(ctx context.Context, j choiceJob, out *output) (chat.Done, error) {
	start := time.Now()
	leave, err := s.queue.awaitTurn(ctx, func(position int) {
		if j.choice == 0 {
			out.reportPosition(position)
		}
	})
	if err != nil {
		return chat.Done{}, err
	}
	defer leave()
	s.metrics.queued.Observe(time.Since(start).Seconds())

	var done chat.Done
	for event, err := range j.prompt.Run(ctx, j.options) {
		if err != nil {
			return chat.Done{}, err
		}
		switch event := event.(type) {
		case chat.Done:
			done = event
			continue
		case chat.Progress, chat.Echo:
		default:
			j.promptRead()
		}
		if err := out.write(j.choice, event); err != nil {
			return chat.Done{}, err
		}
	}
	return done, nil
}

// logNotes returns what the log says of a request's choices.
func logNotes(results []chat.Done) []any {
	var sum chat.Usage
	for _, done := range results {
		sum.PromptTokens += done.Usage.PromptTokens
		sum.CachedTokens += done.Usage.CachedTokens
		sum.CompletionTokens += done.Usage.CompletionTokens
	}
	return []any{
		"prompt", sum.PromptTokens,
		"cached", sum.CachedTokens,
		"generated", sum.CompletionTokens,
		"finish", results[0].Finish,
	}
}
