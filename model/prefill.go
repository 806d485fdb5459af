package model

import (
	"context"
	"slices"
	"time"

	"prism"
	"prism/model/internal/state"
)

// Prefill computes a request's prompt without generating anything. Only the fields up to ImageProgress
// matter.
func (s *Session) Prefill(ctx context.Context, r Request) (usage Usage, err error) {
	err = s.transact(ctx, func(t *transaction) error {
		if err := t.openPrompt(&r); err != nil {
			return err
		}
		usage, err = t.readPrompt(r.Progress)
		return err
	})
	return usage, err
}

// Feed appends tokens to the session and computes them.
func (s *Session) Feed(ctx context.Context, tokens ...int32) error {
	_, err := s.Prefill(ctx, Request{Prompt: tokens, Append: true})
	return err
}

// Logits returns a copy of the logits that follow the session's last token.
func (s *Session) Logits(ctx context.Context) (logits []float32, err error) {
	err = s.transact(ctx, func(t *transaction) error {
		if err := t.requireHead(); err != nil {
			return err
		}
		if t.history.Len() == 0 {
			return invalid("there is no token to continue from")
		}
		if err := t.finishHistory(); err != nil {
			return err
		}
		logits = slices.Clone(t.logits)
		return nil
	})
	return logits, err
}

// FillForTiming replaces the session's tokens with n that were never computed, so that a benchmark can time
// steps at that depth. Results mean nothing afterwards, and the session never shares state with a real one.
func (s *Session) FillForTiming(ctx context.Context, n int) error {
	if n < 0 {
		return invalid("cannot fill a session with %d tokens", n)
	}
	return s.transact(ctx, func(t *transaction) error {
		if err := t.checkRoom(n); err != nil {
			return err
		}
		tokens := make([]int32, n)
		for i := range tokens {
			tokens[i] = int32(i % t.model.info.Vocabulary)
		}
		// One page is real, so that the kernels meet realistic values.
		firstPage := tokens[:min(n, prism.PageTokens)]
		t.begin(state.History{Tokens: firstPage}, 0)
		t.room = n
		if _, err := t.computeHistory(nil); err != nil || n == len(firstPage) {
			return err
		}
		t.history = state.History{Tokens: tokens}
		t.logits = nil
		return t.state.Stretch()
	})
}

// finishHistory computes what a generation, a rewind, a pause or a change of adapters has left pending.
func (t *transaction) finishHistory() error {
	t.begin(t.history, t.history.Len())
	_, err := t.readPrompt(nil)
	return err
}

// promptStart returns the position of a request's first token.
func (t *transaction) promptStart(r *Request) int {
	if r.Append {
		return t.history.Len()
	}
	return 0
}

// openPrompt checks a prompt and begins the transaction with it.
func (t *transaction) openPrompt(r *Request) error {
	if err := r.checkLengths(); err != nil {
		return err
	}
	var earlier state.History
	if r.Append {
		earlier = t.history
	}
	placed, err := t.place(earlier, r.Prompt, r.Images, 0)
	if err != nil {
		return err
	}
	common := earlier.Len()
	if !r.Append {
		common = t.history.Match(placed.history, t.options.Scope.AtCutPoints)
	}
	t.begin(placed.history, common)
	t.imageProgress = r.ImageProgress

	boundaries := r.Boundaries
	if len(placed.images) > 0 && !t.options.Scope.AtCutPoints {
		// Another question about the same images departs soon after the last of them.
		boundaries = append(slices.Clip(boundaries), slices.Max(placed.images)+1)
	}
	t.snapshotsAt = placed.positions(boundaries)
	t.addCuts(slices.Concat(t.snapshotsAt, placed.positions(r.CutPoints), []int{t.history.Len()})...)
	return nil
}

// readPrompt computes the history.
func (t *transaction) readPrompt(progress func(done, total int)) (Usage, error) {
	began := time.Now()
	total := t.history.Len()
	reused, err := t.computeHistory(progress)
	if err != nil {
		t.state.Share(t.history, false) // so that a retry starts from the finished part
		return Usage{}, err
	}
	if progress != nil {
		t.outside(func() { progress(total, total) })
	}
	return Usage{PromptTokens: total, CachedTokens: reused, PrefillTime: time.Since(began)}, t.interrupted()
}
