package server

import (
	"context"
	"sync"
	"time"

	"prism/chat"
	"prism/server/internal/wire"
)

// generate is the path of every request for a reply, whatever its protocol.
func (s *Server) generate(x *exchange, endpoint wire.Endpoint) error {
	request, reply, err := endpoint.Decode(x.body)
	if err != nil {
		return err
	}
	x.body = nil // It may be large, and the wait long.
	served, err := s.pickModel()
	if err != nil {
		return err
	}
	prepared, err := s.prepare(x, served, &request)
	if err != nil {
		return err
	}
	// Nothing can refuse the request from here on, so a stream may send its 200.
	if err := reply.Begin(x.writer, served.description); err != nil {
		return err
	}
	out := &output{reply: reply, writer: x.writer}
	done, err := s.run(x.ctx, prepared, out)
	if err != nil {
		// Only these errors are logged: those about a request may quote it.
		x.notes = []any{"error", err}
		return err
	}
	s.metrics.countReply(done.Usage)
	x.notes = []any{
		"prompt", done.Usage.PromptTokens,
		"cached", done.Usage.CachedTokens,
		"generated", done.Usage.CompletionTokens,
		"finish", done.Finish,
	}
	return out.write(done)
}

// prepare renders, tokenizes and checks a request.
func (s *Server) prepare(x *exchange, served *servedModel, r *wire.Request) (*chat.Request, error) {
	assistant := s.assistantFor(served, x.key, r)
	options := r.OptionsOver(s.options.Defaults)
	if r.Raw == nil {
		return assistant.Prepare(x.ctx, r.Messages, options)
	}
	if r.Raw.Tokens != nil {
		return assistant.PrepareRaw(r.Raw.Tokens, options)
	}
	tokens, err := assistant.EncodeRaw(r.Raw.Text)
	if err != nil {
		return nil, err
	}
	if !r.Raw.NoBOS {
		tokens = served.model.Tokenizer().WithBOS(tokens)
	}
	return assistant.PrepareRaw(tokens, options)
}

// run waits for a place and writes the events of a reply, except the last. That may be the whole reply, so
// it is returned, to be written when the place and the session are free again.
func (s *Server) run(ctx context.Context, request *chat.Request, out *output) (chat.Done, error) {
	if out.writer.IsStreaming() {
		stop := out.keepAlive(s.options.KeepAlive)
		defer stop()
	}
	start := time.Now()
	leave, err := s.queue.awaitTurn(ctx)
	if err != nil {
		return chat.Done{}, err
	}
	defer leave()
	s.metrics.queued.Observe(time.Since(start).Seconds())

	var done chat.Done
	for event, err := range request.Stream(ctx) {
		if err != nil {
			return chat.Done{}, err
		}
		if last, isLast := event.(chat.Done); isLast {
			done = last
		} else if err := out.write(event); err != nil {
			return chat.Done{}, err
		}
	}
	return done, nil
}

// An output lets a generation and its keep-alive take turns at one reply.
type output struct {
	mu     sync.Mutex
	reply  wire.Reply
	writer *wire.Writer
}

func (o *output) write(event chat.Event) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.reply.Write(o.writer, event)
}

// keepAlive has the reply say something at each interval until stop returns, so that clients and proxies
// wait through the queue and a long prefill.
func (o *output) keepAlive(interval time.Duration) (stop func()) {
	stopped := make(chan struct{})
	var ticking sync.WaitGroup
	ticking.Go(func() {
		ticks := time.Tick(interval)
		for {
			select {
			case <-ticks:
				o.mu.Lock()
				o.reply.KeepAlive(o.writer)
				o.mu.Unlock()
			case <-stopped:
				return
			}
		}
	})
	return func() {
		close(stopped)
		ticking.Wait()
	}
}
