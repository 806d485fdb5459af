package wire

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"prism/chat"
	"prism/model"
)

// StatusClientLeft is nginx's status for a request that was abandoned. It appears only in logs and metrics.
const StatusClientLeft = 499

// Error is a failure with its HTTP status.
type Error struct {
	Status  int
	Code    string // names the kind of failure for programs; may be empty
	Field   string // of the request, if one is at fault
	Message string
	// Overflow is set for a prompt that is too long. Clients know that by each protocol's own wording.
	Overflow *model.ContextError
	// LongText is set as well if what overflows is a text to embed.
	LongText *model.TextLengthError
}

func (e *Error) Error() string { return e.Message }

// PromptTokens returns the length of a prompt that overflows, or with Overflow.AtLeast a lower bound of it.
func (e *Error) PromptTokens() int {
	if e.LongText != nil {
		return e.Overflow.Needed
	}
	return e.Overflow.Needed - 1 // Needed counts the first token of the reply.
}

// ErrorBody returns the JSON value with which a protocol reports a failure.
type ErrorBody func(*Error) any

// BadRequest returns an error about a field of the request, or with an empty field about all of it.
func BadRequest(field, format string, args ...any) error {
	return &Error{Status: http.StatusBadRequest, Field: field, Message: fmt.Sprintf(format, args...)}
}

// Unavailable returns an error that is no fault of the request.
func Unavailable(code, message string) error {
	return &Error{Status: http.StatusServiceUnavailable, Code: code, Message: message}
}

// Classify gives any error its status.
func Classify(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	overflow, isOverflow := errors.AsType[*model.ContextError](err)
	_, lacksMemory := errors.AsType[*model.MemoryError](err)
	e := &Error{Status: http.StatusInternalServerError, Message: err.Error()}
	switch {
	case errors.Is(err, context.Canceled):
		e.Status = StatusClientLeft
	case isOverflow:
		e.Status = http.StatusBadRequest
		e.Code = "context_length_exceeded"
		e.Overflow = overflow
		e.LongText, _ = errors.AsType[*model.TextLengthError](err)
	case lacksMemory:
		e.Status = http.StatusServiceUnavailable
		e.Code = "out_of_memory"
	case errors.Is(err, model.ErrNoProjector):
		e.Status = http.StatusBadRequest
		e.Message += "; start the server with --vision or --mmproj"
	case errors.Is(err, chat.ErrInvalid),
		errors.Is(err, chat.ErrNoTemplate),
		errors.Is(err, model.ErrInvalid):
		e.Status = http.StatusBadRequest
	}
	return e
}
