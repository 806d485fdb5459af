package server

import (
	"errors"
	"fmt"
	"net/http"

	"prism/chat"
	"prism/model"
)

// statusClientLeft is nginx's status for a request that was abandoned. It appears only in logs and metrics.
const statusClientLeft = 499

// An apiError is an error with its place in OpenAI's API.
type apiError struct {
	status               int
	code, param, message string
}

func (e *apiError) Error() string { return e.message }

func badRequest(param, format string, args ...any) error {
	return &apiError{status: http.StatusBadRequest, param: param, message: fmt.Sprintf(format, args...)}
}

func classify(err error) *apiError {
	if known, ok := errors.AsType[*apiError](err); ok {
		return known
	}
	e := &apiError{status: http.StatusInternalServerError, message: err.Error()}
	if _, ok := errors.AsType[*model.ContextError](err); ok {
		e.status, e.code = http.StatusBadRequest, "context_length_exceeded"
	} else if _, ok := errors.AsType[*model.MemoryError](err); ok {
		e.status, e.code = http.StatusServiceUnavailable, "out_of_memory"
	} else if errors.Is(err, chat.ErrInvalid) || errors.Is(err, chat.ErrNoTemplate) {
		e.status = http.StatusBadRequest
	}
	return e
}

// body returns the error in OpenAI's shape.
func (e *apiError) body() any {
	kind := "invalid_request_error"
	if e.status >= http.StatusInternalServerError {
		kind = "server_error"
	}
	return object{"error": object{"message": e.message, "type": kind, "param": nullable(e.param), "code": nullable(e.code)}}
}

type object = map[string]any

// nullable is for the fields that OpenAI sends as null when they are empty.
func nullable(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
