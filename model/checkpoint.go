package model

import (
	"cmp"
	"fmt"
	"sync"
)

// Checkpoint is a session at one moment: its tokens, state and random generator. It shares memory with the session
// and counts against [Options.StateBytes] until it is closed. It is safe for concurrent use.
type Checkpoint struct {
	model    *Model
	identity identity
	length   int

	mu     sync.Mutex
	moment *moment // nil once closed
	state  *snapshot
}

// Checkpoint captures the session. It copies no state, but a hybrid model that has just gone back must rebuild its
// recurrent state first, and returns a [*MemoryError] if there is no room for that.
func (s *Session) Checkpoint() (c *Checkpoint, err error) {
	err = s.use(func() error {
		state, err := s.state.snapshot()
		if err == nil {
			c = &Checkpoint{model: s.model, identity: s.identity, length: s.history.len(), moment: s.capture(), state: state}
		}
		return err
	})
	return c, err
}

// Restore returns the session to a checkpoint of any session of the same Model, as often as wanted. One made with
// other adapters, scales or arithmetic is refused with [ErrMismatch].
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
		if c.moment == nil {
			return errCheckpointClosed
		}
		if s.identity.Arithmetic != c.identity.Arithmetic {
			return fmt.Errorf("%w: it was computed with other arithmetic", ErrMismatch)
		}
		if err := cmp.Or(s.identity.accept(c.identity), s.checkRoom(c.length)); err != nil {
			return err
		}
		s.returnTo(c.moment)
		s.state.adopt(c.state)
		return nil
	})
}

// Len returns the number of tokens in the checkpoint.
func (c *Checkpoint) Len() int { return c.length }

// Close frees what only the checkpoint holds. The error is always nil.
func (c *Checkpoint) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.moment != nil {
		c.state.release(&c.model.store, bySession)
		c.moment, c.state = nil, nil
	}
	return nil
}
