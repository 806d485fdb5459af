package server

import (
	"sync"
	"time"

	"prism/chat"
	"prism/server/internal/wire"
)

// An output lets the generations of a request, its keep-alive and the queue take turns at one reply.
type output struct {
	mu       sync.Mutex
	reply    wire.Reply
	reporter wire.Reporter // nil unless the client wants to hear of waits
	writer   *wire.Writer
	unended  int // choices; nothing may follow the end of the last
}

func newOutput(writer *wire.Writer, request *wire.Request, reply wire.Reply) *output {
	o := &output{reply: reply, writer: writer, unended: request.Choices()}
	if request.Progress {
		o.reporter, _ = reply.(wire.Reporter)
	}
	return o
}

func (o *output) begin(model wire.Model) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.reply.Begin(o.writer, model)
}

func (o *output) write(choice int, event chat.Event) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if _, isDone := event.(chat.Done); isDone {
		o.unended--
	}
	return o.reply.Write(o.writer, choice, event)
}

// writeAll is for a task whose only event is its end.
func (o *output) writeAll(model wire.Model, done chat.Done) error {
	if err := o.begin(model); err != nil {
		return err
	}
	return o.write(0, done)
}

func (o *output) reportLoading(model wire.Model) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.reporter != nil {
		o.reporter.Loading(o.writer, model)
	}
}

func (o *output) reportPosition(position int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.reporter != nil {
		o.reporter.Queued(o.writer, position)
	}
}

// keepAlive has an open stream say something at each interval until stop returns, so that clients and
// proxies wait through the queue and a long prefill.
func (o *output) keepAlive(interval time.Duration) (stop func()) {
	stopped := make(chan struct{})
	var ticking sync.WaitGroup
	ticking.Go(func() {
		ticks := time.Tick(interval)
		for {
			select {
			case <-ticks:
				o.sendSignOfLife()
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

func (o *output) sendSignOfLife() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.writer.IsStreaming() && o.unended > 0 {
		o.reply.KeepAlive(o.writer)
	}
}
