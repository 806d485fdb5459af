// Package wire is what the server's protocols have in common: a request and an error that belong to none of
// them, and the reading and writing of HTTP bodies.
//
// A protocol is a package beside this one that offers some [Endpoint] values. It translates JSON and does
// nothing else: access, defaults, the queue and generation are the server's. No protocol imports another.
package wire

import (
	"time"

	"prism/chat"
)

// An Endpoint is one route that generates a reply.
type Endpoint struct {
	// Pattern is the path to which requests are posted.
	Pattern string
	// Decode translates a body that ReadBody has accepted, and returns what will word the reply.
	Decode func(body []byte) (Request, Reply, error)
	// Error words a failure in the protocol's shape.
	Error ErrorBody
}

// A Reply words the events of one generation. Its methods are never called at the same time.
type Reply interface {
	// Begin comes when the request has passed all checks, before it waits for its turn. A stream opens here.
	Begin(w *Writer, model Model) error
	// KeepAlive comes at intervals once a stream is open, so that clients and proxies go on waiting.
	KeepAlive(w *Writer)
	// Write comes for each event. Unless the generation fails, the last is a chat.Done.
	Write(w *Writer, event chat.Event) error
}

// Model is what a reply may say of the model that answers.
type Model struct {
	Name       string
	Context    int // in tokens
	Loaded     time.Time
	Vocabulary Vocabulary
}

// Vocabulary gives the text of tokens, as a *tokenize.Tokenizer does.
type Vocabulary interface {
	Bytes(id int32) []byte
	Spelling(id int32) string
}
