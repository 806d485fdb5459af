package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"prism/model/internal/imaging"
	"prism/model/internal/state"
	"prism/sample"
)

// errAbandoned ends a transaction whose consumer stopped reading. Callers never see it.
var errAbandoned = errors.New("the stream was abandoned")

// An undoPoint is what a session needs, besides its state, to return to a moment.
type undoPoint struct {
	history state.History
	sampler sample.State
}

func (s *Session) undoPoint() *undoPoint {
	point := &undoPoint{history: s.history.Prefix(s.history.Len())}
	s.sampler.Snapshot(&point.sampler)
	return point
}

func (s *Session) returnTo(point *undoPoint) {
	s.history = point.history
	s.logits = nil
	s.sampler.Restore(&point.sampler)
}

// A transaction is a call that computes. It rolls back unless it commits.
type transaction struct {
	*Session
	ctx    context.Context
	before *undoPoint // nil until begin, and again after commit
	common int        // how many positions the history has in common with before's

	room        int   // the length to set memory aside for, if that is more than is being computed
	snapshotsAt []int // lengths at which later prompts may depart, in rising order

	image         imaging.Encoded // the one being read, by its key
	imageProgress func(image int, share float64)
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

// watch derives a context that also ends when the session or the model closes, and whose end interrupts a
// step.
func (s *Session) watch(parent context.Context) (ctx context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(parent)
	s.mu.Lock()
	s.cancel = cancel
	if s.closed {
		cancel(errSessionClosed)
	}
	s.mu.Unlock()
	stopClosing := context.AfterFunc(s.model.open, func() { cancel(errModelClosed) })
	stopWaking := context.AfterFunc(ctx, s.model.scheduler.Wake)
	return ctx, func() {
		s.model.scheduler.Leave(&s.job)
		stopWaking()
		stopClosing()
		cancel(nil)
	}
}

// interrupted says why the call must end, if it must.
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

// outside runs a caller's code, which may do anything, including close the model or never return. Meanwhile
// other calls may take the state's memory.
func (t *transaction) outside(call func()) {
	t.state.Leave()
	defer t.state.Return()
	t.model.lifetime.pause()
	defer t.model.lifetime.resume()
	call()
}

// begin notes where to roll back to, and turns to the next history, whose first common positions are those of
// the present one. Nothing may change before it, and arguments are best checked before it too.
func (t *transaction) begin(next state.History, common int) {
	t.before = t.undoPoint()
	t.common = common
	t.state.BackUp()
	t.seek(next, common)
}

func (t *transaction) commit() {
	if t.before == nil {
		return
	}
	t.before = nil
	t.state.DropBackup()
	t.state.Share(t.history, false)
}

func (t *transaction) rollBack() {
	if t.before == nil {
		return
	}
	t.returnTo(t.before)
	t.state.RollBack(t.common)
}

// Checkpoint is a session at one moment: its tokens, state and random generator. It shares memory with the
// session, and keeps that from any other use until it is closed. It is safe for concurrent use.
type Checkpoint struct {
	model    *Model
	identity state.Identity
	length   int

	mu    sync.Mutex
	point *undoPoint // nil once closed
	state *state.Checkpoint
}

// Checkpoint captures the session. It copies no state.
func (s *Session) Checkpoint() (c *Checkpoint, err error) {
	err = s.use(func() error {
		c = &Checkpoint{
			model:    s.model,
			identity: s.identity(),
			length:   s.history.Len(),
			point:    s.undoPoint(),
			state:    s.state.Checkpoint(),
		}
		return nil
	})
	return c, err
}

// Restore returns the session to a checkpoint of any session of the same Model, as often as wanted. One made
// with other adapters, scales or arithmetic is refused with [ErrMismatch].
func (s *Session) Restore(c *Checkpoint) error {
	if c == nil {
		return invalid("the checkpoint is nil")
	}
	return s.use(func() error {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.model != s.model {
			return fmt.Errorf("%w: it was computed by another Model", ErrMismatch)
		}
		if c.point == nil {
			return errCheckpointClosed
		}
		if err := cmp.Or(s.identity().Accept(c.identity), s.checkRoom(c.length)); err != nil {
			return err
		}
		s.returnTo(c.point)
		s.state.Restore(c.state)
		return nil
	})
}

// Len returns the number of tokens in the checkpoint.
func (c *Checkpoint) Len() int { return c.length }

// Close frees what only the checkpoint holds. The error is always nil.
func (c *Checkpoint) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.point != nil {
		c.state.Close()
		c.point = nil
	}
	return nil
}
