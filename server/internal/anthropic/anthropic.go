// Package anthropic translates Anthropic's Messages API.
//
// Fields and blocks that it does not know are ignored, since agents send many that only Anthropic acts on.
package anthropic

import (
	"fmt"
	"net/http"

	"prism/server/internal/wire"
)

// Endpoints returns the routes that take messages.
func Endpoints() []wire.Endpoint {
	return []wire.Endpoint{
		{Pattern: "/v1/messages", Decode: decodeMessages, Error: Error},
		{Pattern: "/v1/messages/count_tokens", Decode: decodeCount, Error: Error},
	}
}

type object = map[string]any

// event returns a value that has its kind both as its type and as its name in a stream.
func event(kind string, members object) wire.Event {
	members["type"] = kind
	return wire.Event{Name: kind, Data: members}
}

// Error is the [wire.ErrorBody] of this protocol.
func Error(e *wire.Error) any {
	message := e.Message
	if e.Overflow != nil {
		// Agents compact their history only when they read these words, and they parse both numbers.
		message = fmt.Sprintf(
			"prompt is too long: %d tokens > %d maximum",
			e.PromptTokens(),
			e.Overflow.Context-1,
		)
	}
	return event("error", object{"error": object{"type": errorType(e.Status), "message": message}})
}

func errorType(status int) string {
	switch status {
	case http.StatusUnauthorized:
		return "authentication_error"
	case http.StatusForbidden:
		return "permission_error"
	case http.StatusNotFound:
		return "not_found_error"
	case http.StatusRequestEntityTooLarge:
		return "request_too_large"
	case http.StatusServiceUnavailable:
		return "overloaded_error"
	case http.StatusInternalServerError:
		return "api_error"
	}
	return "invalid_request_error"
}
