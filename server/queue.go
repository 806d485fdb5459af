package server

import (
	"context"

	"prism/server/internal/wire"
)

// A queue bounds the requests whose bodies are in memory, and among them those that generate. Each channel
// holds one element for each request that it counts.
type queue struct {
	admitted chan struct{} // being read, waiting or running
	running  chan struct{}
}

func newQueue(running, waiting int) *queue {
	return &queue{admitted: make(chan struct{}, running+waiting), running: make(chan struct{}, running)}
}

// admit lets a request in, or refuses it at once.
func (q *queue) admit() (leave func(), err error) {
	select {
	case q.admitted <- struct{}{}:
		return func() { <-q.admitted }, nil
	default:
		return nil, wire.Unavailable("queue_full", "the server is busy and its queue is full")
	}
}

// awaitTurn waits for a place among the running replies.
func (q *queue) awaitTurn(ctx context.Context) (leave func(), err error) {
	select {
	case q.running <- struct{}{}:
		return func() { <-q.running }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
