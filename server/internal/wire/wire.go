// Package wire is what the server's protocols have in common: a request and an error that belong to none of
// them, and the reading and writing of HTTP bodies.
//
// A protocol is a package beside this one that offers some [Endpoint] values. It translates JSON and does
// nothing else: access, defaults, the queue and generation are the server's. No protocol imports another.
package wire

import (
	"crypto/sha256"
	"time"

	"prism/chat"
	"prism/model"
)

// A Client tells apart the holders of different API keys. Nothing that one has stored may show to another.
type Client [sha256.Size]byte

// An Endpoint is one route that generates a reply.
type Endpoint struct {
	// Pattern is the path to which requests are posted.
	Pattern string
	// Decode translates a body that ReadBody has accepted, and returns what will word the reply.
	Decode func(body []byte, client Client) (Request, Reply, error)
	// Error words a failure in the protocol's shape.
	Error ErrorBody
}

// A Reply words the events of one request. Its methods are never called at the same time.
type Reply interface {
	// Begin comes when the request has passed all checks, before it waits for its turn. A stream opens here.
	Begin(w *Writer, model Model) error
	// KeepAlive comes at intervals once a stream is open, so that clients and proxies go on waiting.
	KeepAlive(w *Writer)
	// Write comes for each event of each of the request's choices, of which most requests have one. Unless
	// the request fails, the last event of a choice is a chat.Done.
	Write(w *Writer, choice int, event chat.Event) error
}

// A Reporter is a Reply that tells its client what the request is waiting for, if Request.Progress asks.
type Reporter interface {
	// Loading comes before Begin if the model is not in memory yet.
	Loading(w *Writer, model Model)
	// Queued comes whenever the place in the queue changes. The request at position 1 is next.
	Queued(w *Writer, position int)
}

// A Failer is a Reply whose failures depend on what it has sent, and so take the place of Endpoint.Error.
type Failer interface {
	// Failure returns the last thing to send. It may open the stream for it.
	Failure(w *Writer, e *Error) any
}

// Model is what a reply may say of a model.
type Model struct {
	Name       string
	Context    int // in tokens
	Info       model.Info
	SeesImages bool
	Modified   time.Time // when its file was, if that is known

	// These are zero unless the model is in memory.
	Loaded     time.Time
	Expires    time.Time // when it is unloaded unless it is used; zero for never
	Vocabulary Vocabulary
}

// Vocabulary gives the text of tokens, as a *tokenize.Tokenizer does.
type Vocabulary interface {
	Bytes(id int32) []byte
	Spelling(id int32) string
}
