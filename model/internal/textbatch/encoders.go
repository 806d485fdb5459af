package textbatch

import (
	"cmp"
	"context"

	"prism"
	"prism/model/internal/forward"
)

// These bound the tokens at which a step of BERT is full: enough for fast products, and few enough for the
// activations to stay in a core's cache and for other calls to get their turn soon.
const minStepTokens, maxStepTokens = 16, 64

// Encoders runs the steps of BERT. Its matrices are small, and threads that shared a product would spend much
// of their time handing rows to each other. So each thread takes whole steps, whenever there are enough.
type Encoders struct {
	Alone    Queue // with one thread each
	Together Queue // with all of the model's threads
	pools    []*prism.Pool
}

// A Queue holds encoders that are idle. Steps get them in the order in which they came.
type Queue chan *forward.Encoder

// ownMemory keeps a pool from being shared with those that have the same options. A query would otherwise
// wait, at each operation, for one of another model that is reading a prompt.
type ownMemory struct{ prism.Memory }

// Start makes the encoders. Close must follow, even after an error.
func (e *Encoders) Start(weights *forward.Weights, threads *prism.Pool) error {
	e.Together = make(Queue, 1)
	e.Alone = make(Queue, threads.Threads())
	for range threads.Threads() {
		if err := e.add(e.Alone, weights, threads.ISA(), 1); err != nil {
			return err
		}
	}
	return e.add(e.Together, weights, threads.ISA(), threads.Threads())
}

func (e *Encoders) add(idle Queue, weights *forward.Weights, isa prism.ISA, threads int) error {
	options := prism.PoolOptions{Threads: threads, ISA: isa, Memory: ownMemory{prism.System}}
	pool, err := prism.OpenPool(options)
	if err != nil {
		return err
	}
	e.pools = append(e.pools, pool)
	idle <- weights.NewEncoder(pool.NewRunner())
	return nil
}

// Close needs all of them to be idle.
func (e *Encoders) Close() {
	for _, idle := range []Queue{e.Alone, e.Together} {
		for range len(idle) {
			(<-idle).Close()
		}
	}
	for _, pool := range e.pools {
		pool.Close()
	}
}

// Plan groups texts, which have so many tokens in all, and chooses the encoders for their steps.
func (e *Encoders) Plan(texts []forward.Text, tokens int) ([][]forward.Text, Queue) {
	threads := cap(e.Alone)
	steps := Group(texts, min(max(tokens/threads, minStepTokens), maxStepTokens), maxStepTokens)
	// Callers who come while others are at work keep the threads busy without sharing a step.
	allIdle := len(e.Together) == 1 && len(e.Alone) == threads
	if 2*len(steps) <= threads && allIdle {
		return steps, e.Together
	}
	return steps, e.Alone
}

// Encode runs one step on the next idle encoder, unless by then ctx has ended, or open, which is the model's.
func (q Queue) Encode(ctx, open context.Context, texts []forward.Text) ([][]float32, error) {
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case encoder := <-q:
		defer func() { q <- encoder }()
		if err := cmp.Or(context.Cause(ctx), context.Cause(open)); err != nil {
			return nil, err
		}
		return encoder.Run(texts)
	}
}
