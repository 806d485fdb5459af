package model

import (
	"cmp"
	"fmt"
	"sync"

	"prism/model/internal/state"
)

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
