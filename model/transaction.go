package model

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"prism"
	"prism/sample"
)

// errAbandoned ends a transaction whose consumer stopped reading. Callers never see it.
var errAbandoned = errors.New("the stream was abandoned")

// A moment is what a session needs to return to besides its state.
type moment struct {
	history history
	sampler sample.State
}

func (s *Session) capture() *moment {
	m := &moment{history: s.history.prefix(s.history.len())}
	s.sampler.Snapshot(&m.sampler)
	return m
}

func (s *Session) returnTo(m *moment) {
	s.history, s.logits = m.history, nil
	s.sampler.Restore(&m.sampler)
}

// A transaction is a call that computes. It rolls back unless it commits.
type transaction struct {
	*Session
	ctx    context.Context
	before *moment // nil until begin, and again after commit
	marks  []int
}

// transact runs body and commits if that returns nil.
func (s *Session) transact(ctx context.Context, body func(*transaction) error) error {
	return s.use(func() error {
		ctx, stop := s.watch(ctx)
		defer stop()
		t := &transaction{Session: s, ctx: ctx}
		defer t.rollBack()
		if err := t.interrupted(); err != nil {
			return err
		}
		err := body(t)
		if err == nil {
			t.commit()
		}
		return err
	})
}

// watch derives a context that also ends when the session or the model closes, and whose end interrupts a step.
func (s *Session) watch(parent context.Context) (ctx context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(parent)
	s.mu.Lock()
	s.cancel = cancel
	if s.closed {
		cancel(errSessionClosed)
	}
	s.mu.Unlock()
	stopClosing := context.AfterFunc(s.model.open, func() { cancel(errModelClosed) })
	stopWaking := context.AfterFunc(ctx, s.model.scheduler.wake)
	s.model.scheduler.addCalls(1)
	return ctx, func() {
		s.model.scheduler.addCalls(-1)
		stopWaking()
		stopClosing()
		cancel(nil)
	}
}

func (t *transaction) interrupted() error {
	if t.model.open.Err() != nil {
		return errModelClosed
	}
	err := t.ctx.Err()
	if err != nil && errors.Is(context.Cause(t.ctx), errSessionClosed) {
		return errSessionClosed
	}
	return err
}

// outside runs a caller's code, which may do anything, including close the model.
func (t *transaction) outside(call func()) {
	t.model.lifetime.pause()
	defer t.model.lifetime.resume()
	call()
}

// begin notes where to roll back to. Nothing may change before it, and arguments are best checked before it too.
func (t *transaction) begin() {
	t.before = t.capture()
	t.state.backUp()
}

func (t *transaction) commit() {
	if t.before != nil {
		t.state.dropBackup()
		t.before = nil
		t.share(false)
	}
}

func (t *transaction) rollBack() {
	if t.before != nil {
		t.returnTo(t.before)
		t.state.restoreBackup()
		t.state.dropBackup()
	}
}

// reserve sets memory aside for reaching a length. When that is short it gives up, in turn, the snapshots at marks and
// the state to roll back to, since both can be computed again from tokens.
func (t *transaction) reserve(length int) error {
	if length == t.state.length || t.reserveWithMarks(length) == nil {
		return nil
	}
	if kept := t.state.backup.shared.pages; commonPrefix(kept, t.state.pages) < len(kept) {
		t.state.dropBackup()
	}
	return t.reserveWithMarks(length)
}

// reserveWithMarks keeps as many of the last marks as fit: the next prompt most likely continues from one of those.
func (t *transaction) reserveWithMarks(length int) (err error) {
	for dropped := range len(t.marks) + 1 {
		if err = t.state.reserve(length, len(t.marks)-dropped); err == nil {
			t.marks = t.marks[dropped:]
			break
		}
	}
	return err
}

// work describes the computation of input, which begins with the history.
func (t *transaction) work(input history) work {
	return work{
		ctx: t.ctx, layout: t.layout, adapters: t.adapters, state: &t.state, input: input,
		batch: t.options.BatchSize, marks: t.marks, readFrom: input.len() - recentTokens - 1,
	}
}

// step does some of the work, in a forward pass that other sessions may share.
func (t *transaction) step(w work) error {
	t.segment.work, t.logits = w, nil
	err := t.model.scheduler.run(&t.segment)
	for _, frozen := range t.state.marked {
		t.shareSnapshot(frozen, true)
	}
	clear(t.state.marked)
	t.state.marked = t.state.marked[:0]
	return cmp.Or(t.interrupted(), err)
}

// prefill computes the rest of the history and, if the session has a head, the logits that follow it.
func (t *transaction) prefill(progress func(done, total int)) error {
	w := t.work(t.history)
	if t.hasHead() {
		w.logits = t.logitRows(1)
	}
	for w.remaining() > 0 {
		if progress != nil {
			t.outside(func() { progress(t.state.length, t.history.len()) })
		}
		if err := t.step(w); err != nil {
			t.share(false) // so that a retry starts from the finished part
			return err
		}
		t.logits = w.logits
	}
	if progress != nil {
		t.outside(func() { progress(t.history.len(), t.history.len()) })
	}
	if t.logits == nil && t.hasHead() && t.history.len() > 0 {
		if err := t.head(w.logits, t.state.finalRow(t.history.len()-1), nil); err != nil {
			return err
		}
		t.logits = w.logits
	}
	return t.interrupted()
}

// head turns final hidden rows into logits.
func (t *transaction) head(logits, final []float32, observe func([]string, []float32)) error {
	width := t.model.info.Width
	rows := prism.NewRows(final, len(final)/width, width)
	return t.step(work{ctx: t.ctx, layout: t.layout, adapters: t.adapters, observe: observe, final: rows, batch: rows.Count(), logits: logits})
}

// logitRows returns room for the logits of n positions.
func (s *Session) logitRows(n int) []float32 {
	size := n * s.model.info.Vocabulary
	s.buffer = slices.Grow(s.buffer[:0], size)
	return s.buffer[:size]
}
