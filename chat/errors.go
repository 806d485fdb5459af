package chat

import (
	"errors"
	"fmt"
)

var (
	// ErrInvalid is wrapped by errors about messages or options, including a template's refusal of them.
	// A prompt that is too long is a [*model.ContextError] instead.
	ErrInvalid = errors.New("invalid request")
	// ErrNoTemplate reports a model that can continue text but not chat.
	ErrNoTemplate = errors.New("the model has no chat template, so it can only continue raw text")
)

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrInvalid, fmt.Errorf(format, args...))
}

// A modelRefusal makes one of the model's errors an ErrInvalid, without saying "invalid" twice.
type modelRefusal struct{ error }

func (e modelRefusal) Unwrap() []error { return []error{ErrInvalid, e.error} }
