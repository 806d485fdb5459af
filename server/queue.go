package server

import (
	"context"
	"slices"
	"sync"

	"prism/server/internal/wire"
)

// A queue bounds the requests whose bodies are in memory, and among them those that generate. Each channel
// holds one element for each request that it counts.
type queue struct {
	admitted chan struct{} // being read, waiting or running
	running  chan struct{}

	mu sync.Mutex
	// waiting has an element for each request that waits for a place, first come first. Each is signalled
	// when the request moves up.
	waiting []chan struct{}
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

// awaitTurn waits for a place among the running replies. Meanwhile it calls report, on another goroutine,
// with each position that the request has in the queue.
func (q *queue) awaitTurn(ctx context.Context, report func(position int)) (leave func(), err error) {
	leave = func() { <-q.running }
	select {
	case q.running <- struct{}{}:
		return leave, nil
	default:
	}

	// A channel serves its senders in order, so this goroutine must not leave its select to report.
	moved := q.join()
	var reporting sync.WaitGroup
	reporting.Go(func() {
		for range moved {
			if position := q.position(moved); position > 0 {
				report(position)
			}
		}
	})
	defer reporting.Wait()
	defer q.part(moved)
	select {
	case q.running <- struct{}{}:
		return leave, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (q *queue) join() (moved chan struct{}) {
	q.mu.Lock()
	defer q.mu.Unlock()
	moved = make(chan struct{}, 1)
	moved <- struct{}{}
	q.waiting = append(q.waiting, moved)
	return moved
}

// position counts from 1, and is 0 for a request that waits no more.
func (q *queue) position(moved chan struct{}) int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.Index(q.waiting, moved) + 1
}

func (q *queue) part(moved chan struct{}) {
	q.mu.Lock()
	defer q.mu.Unlock()
	i := slices.Index(q.waiting, moved)
	q.waiting = slices.Delete(q.waiting, i, i+1)
	close(moved)
	for _, behind := range q.waiting[i:] {
		select {
		case behind <- struct{}{}:
		default: // It has yet to see an earlier signal.
		}
	}
}
