// Package ollama translates Ollama's /api routes.
//
// Fields and options that it does not know are ignored. So is num_ctx: the context is the server's, and
// front ends send one whether or not their user has chosen it.
package ollama

import (
	"fmt"

	"prism/server/internal/wire"
)

// Endpoints returns the routes that generate.
func Endpoints() []wire.Endpoint {
	return []wire.Endpoint{
		{Pattern: "/api/chat", Decode: decodeChat, Error: Error},
		{Pattern: "/api/generate", Decode: decodeGenerate, Error: Error},
	}
}

type object = map[string]any

// Error is the [wire.ErrorBody] of this protocol.
func Error(e *wire.Error) any {
	if e.Overflow == nil {
		return object{"error": e.Message}
	}
	excess := e.Overflow.Needed - e.Overflow.Context
	return object{"error": fmt.Sprintf("prompt too long; exceeded max context length by %d tokens", excess)}
}

// Version answers GET /api/version. Clients choose features by it, so it is a release of Ollama whose routes
// these are, and not prism's own.
func Version() any { return object{"version": "0.13.4"} }
