package model

import (
	"cmp"
	"context"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"

	"prism/model/internal/forward"
)

const (
	// These bound the tokens at which a step of BERT is full: enough for fast products, and few enough for
	// the activations to stay in a core's cache and for other calls to get their turn soon.
	minStepTokens, maxStepTokens = 16, 64
	// stepSessions is how many texts a language model reads at once. Each takes a page of the cache at least.
	stepSessions = 32
)

// A stepFunc returns the pooled row of each of some texts.
type stepFunc func(context.Context, []forward.Text) ([][]float32, error)

// pool computes the texts, and delivers the pooled row of each in turn.
func (b *textBatch) pool(ctx context.Context, deliver func(index int, pooled []float32) error) error {
	m := b.model
	if !m.info.IsEncoder() {
		defer b.closeSessions()
		return runSteps(ctx, b.steps(defaultBatch, stepSessions), 1, b.decode, deliver)
	}
	threads := m.info.Threads
	steps := b.steps(min(max(b.tokens/threads, minStepTokens), maxStepTokens), maxStepTokens)
	idle := m.encoders.alone
	if 2*len(steps) <= threads && b.tokens*m.info.Width*m.info.Width >= minSharedWork {
		idle = m.encoders.together
	}
	encode := func(ctx context.Context, texts []forward.Text) ([][]float32, error) {
		return m.encode(ctx, idle, texts)
	}
	return runSteps(ctx, steps, threads, encode, deliver)
}

// steps groups the texts. A step ends with the text that brings it to one of the limits.
func (b *textBatch) steps(maxTokens, maxTexts int) (steps [][]forward.Text) {
	first, tokens := 0, 0
	for i, text := range b.texts {
		tokens += len(text.Tokens)
		end := i + 1
		if tokens >= maxTokens || end-first == maxTexts || end == len(b.texts) {
			steps = append(steps, b.texts[first:end])
			first = end
			tokens = 0
		}
	}
	return steps
}

// A step is some texts and, once done is closed, their result.
type step struct {
	texts []forward.Text
	rows  [][]float32
	err   error
	done  chan struct{}
}

// runSteps shares steps among some workers, and delivers their rows in order on the caller's goroutine.
func runSteps(
	ctx context.Context,
	steps [][]forward.Text,
	workers int,
	run stepFunc,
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

// decode reads each text in a session of its own. Those share forward steps by themselves.
func (b *textBatch) decode(ctx context.Context, texts []forward.Text) ([][]float32, error) {
	for len(b.sessions) < len(texts) {
		// The prefix cache is left alone: these texts would only push out conversations.
		session, err := b.model.NewSession(SessionOptions{Context: b.maxTokens, NoReuse: true})
		if err != nil {
			return nil, err
		}
		b.sessions = append(b.sessions, session)
	}
	pooled := make([][]float32, len(texts))
	group, ctx := errgroup.WithContext(ctx)
	for i, text := range texts {
		group.Go(func() (err error) {
			pooled[i], err = b.sessions[i].pool(ctx, text.Tokens)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return pooled, nil
}

func (b *textBatch) closeSessions() {
	for _, session := range b.sessions {
		_ = session.Close()
	}
}

// pool replaces the session's tokens and returns their pooled row.
func (s *Session) pool(ctx context.Context, tokens []int32) ([]float32, error) {
	m := s.model
	// A reranker's prompts begin alike up to the document, and only their last row counts.
	kept := 0
	if m.info.Purpose == ForReranking {
		earlier := s.committedTokens()
		for kept < min(len(earlier), len(tokens)-1) && earlier[kept] == tokens[kept] {
			kept++
		}
	}
	if err := s.Rewind(kept); err != nil {
		return nil, err
	}
	pooled := make([]float32, m.info.Width)
	for output, err := range s.Evaluate(ctx, Pass{Tokens: tokens[kept:]}) {
		if err != nil {
			return nil, err
		}
		m.weights.Pool(pooled, output.Hidden, output.Position, len(tokens))
	}
	if m.ranksByHead() {
		return s.answerLogits(ctx)
	}
	return pooled, nil
}
