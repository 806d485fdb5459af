package model

import (
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"

	"prism/internal/arch"
	"prism/model/internal/forward"
	"prism/model/internal/state"
)

var (
	// ErrClosed reports the use of a Model, Session or Checkpoint after Close, or a Close during the call.
	ErrClosed = errors.New("closed")
	// ErrBusy reports a call on a Session while another is in progress.
	ErrBusy = errors.New("the session is in use by another call")
	// ErrInvalid is wrapped by errors about a caller's arguments, such as a token outside the vocabulary.
	ErrInvalid = errors.New("invalid argument")
	// ErrUnsupported is wrapped by errors about well-formed files that this package cannot run.
	ErrUnsupported = arch.ErrUnsupported
	// ErrNonFinite is wrapped by errors about an infinite or NaN weight, activation or logit.
	ErrNonFinite = forward.ErrNonFinite
	// ErrMismatch is wrapped by errors about state that another model, adapter or scale produced.
	ErrMismatch = state.ErrMismatch
	// ErrDamaged is wrapped by errors about files that are not intact saved sessions.
	ErrDamaged = state.ErrDamaged
	// ErrFileChanged is wrapped by errors about a model file that was rewritten while open.
	ErrFileChanged = forward.ErrFileChanged
)

var (
	errModelClosed      = fmt.Errorf("the model is %w", ErrClosed)
	errSessionClosed    = fmt.Errorf("the session is %w", ErrClosed)
	errCheckpointClosed = fmt.Errorf("the checkpoint is %w", ErrClosed)
)

// ContextError reports tokens that do not fit in a session's context.
type ContextError struct {
	Needed, Context int // in tokens
	// AtLeast says that Needed is only a lower bound, because counting stopped early.
	AtLeast bool
}

func (e *ContextError) Error() string {
	needed := fmt.Sprint(e.Needed)
	if e.AtLeast {
		needed = "at least " + needed
	}
	return fmt.Sprintf("the context is full: %s tokens are needed and it holds %d", needed, e.Context)
}

// MemoryError reports work that was refused, before allocating, for lack of memory.
type MemoryError struct {
	What              string // what the memory is for
	Needed, Available int64  // in bytes
	// Total is the [Options.MemoryBytes] with which the work would fit, or 0 if that is not the remedy.
	Total int64
}

func (e *MemoryError) Error() string {
	return fmt.Sprintf("not enough memory: %s needs %s and %s is available",
		e.What, humanize.Bytes(uint64(e.Needed)), humanize.Bytes(uint64(max(e.Available, 0))))
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}
