// Package textbatch computes many whole texts at once, for embedding and reranking. It groups them into steps
// and shares those among workers. It knows no tokenizer or session.
package textbatch

import (
	"cmp"
	"context"
	"runtime"
	"sync"

	"prism/model/internal/forward"
)

// Group divides texts into steps. A step ends with the text that brings it to one of the limits.
func Group(texts []forward.Text, maxTokens, maxTexts int) (steps [][]forward.Text) {
	first, tokens := 0, 0
	for i, text := range texts {
		tokens += len(text.Tokens)
		end := i + 1
		if tokens >= maxTokens || end-first == maxTexts || end == len(texts) {
			steps = append(steps, texts[first:end])
			first = end
			tokens = 0
		}
	}
	return steps
}

// A StepFunc returns the pooled row of each of some texts.
type StepFunc func(context.Context, []forward.Text) ([][]float32, error)

// A step is some texts and, once done is closed, their result.
type step struct {
	texts []forward.Text
	rows  [][]float32
	err   error
	done  chan struct{}
}

// Run shares steps among some workers, and delivers their rows in order on the caller's goroutine.
func Run(
	ctx context.Context,
	steps [][]forward.Text,
	workers int,
	run StepFunc,
	deliver func(int, []float32) error,
) error {
	if len(steps) == 1 { // a lone query should not wait for another thread to wake
		rows, err := run(ctx, steps[0])
		return cmp.Or(err, deliverRows(0, rows, deliver))
	}
	// Workers may run well ahead of the delivery, since one that has slept often wakes on a busy core.
	window := 16 * workers
	waiting := make(chan *step, window)
	var running sync.WaitGroup
	defer running.Wait()
	defer close(waiting)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for range min(workers, len(steps)) {
		running.Go(func() {
			runtime.LockOSThread() // or the work would move from core to core, away from its cached rows
			defer runtime.UnlockOSThread()
			for s := range waiting {
				s.rows, s.err = run(ctx, s.texts)
				close(s.done)
			}
		})
	}
	var pending []*step
	for delivered := 0; len(steps)+len(pending) > 0; pending = pending[1:] {
		for ; len(steps) > 0 && len(pending) < window; steps = steps[1:] {
			next := &step{texts: steps[0], done: make(chan struct{})}
			pending = append(pending, next)
			waiting <- next
		}
		oldest := pending[0]
		<-oldest.done
		if err := cmp.Or(oldest.err, deliverRows(delivered, oldest.rows, deliver)); err != nil {
			return err
		}
		delivered += len(oldest.rows)
	}
	return nil
}

func deliverRows(first int, rows [][]float32, deliver func(int, []float32) error) error {
	for i, row := range rows {
		if err := deliver(first+i, row); err != nil {
			return err
		}
	}
	return nil
}
