package model

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"prism"
	"prism/model/internal/state"
	"prism/sample"
)

const (
	maxBoundaries  = 64
	maxTopLogProbs = 1024
)

// Request is a prompt and how to continue it.
type Request struct {
	// Prompt is the whole sequence to continue. It replaces the session's tokens, and only the part after the
	// longest prefix that the session, the prefix cache or another request holds is computed.
	Prompt []int32
	// Images replace the prompt's [Model.ImagePlaceholder] tokens, in order; there must be one for each.
	Images []*Image
	// Append adds Prompt, which may then be empty, to the session's tokens instead.
	Append bool
	// Boundaries are lengths of Prompt that later prompts are likely to share and then depart from, such as
	// the end of a system message. A hybrid model can resume only where it has a snapshot, and takes one at
	// each of these.
	Boundaries []int
	// CutPoints are further lengths of Prompt up to which a [Scope] with AtCutPoints lets it be reused: the
	// ends of its messages. They cost nothing, and there may be any number.
	CutPoints []int
	// Progress, if set, is called around each step of the prompt with the number of tokens that are done,
	// reused ones included.
	Progress func(done, total int)
	// ImageProgress, if set, is called while an image is encoded, with its number among the session's images,
	// from 1, and the share that is done, from 0 to 1.
	ImageProgress func(image int, share float64)

	// MaxTokens limits the reply. With 0 only the context does.
	MaxTokens int
	// Sampling is by default [Info.Sampling] with thinking. Without a seed, the session's random generator
	// carries on.
	Sampling *sample.Options
	// Stop lists strings that end the reply. No part of one is delivered. Under a grammar, one counts only
	// where the text before it is complete.
	Stop []string
	// StopTokens end the reply as the model's own end tokens do. They stay in the session but add no text.
	StopTokens []int32
	// IgnoreEnd carries on past the model's own end tokens.
	IgnoreEnd bool
	// ControlText spells control tokens in the text, which otherwise leaves them out.
	ControlText bool
	// LogProbs fills in [Piece.LogProb], and TopLogProbs lists that many of the most probable tokens too.
	LogProbs    bool
	TopLogProbs int
	// KeepPartial keeps the prompt and exactly the tokens delivered so far when the caller stops reading or
	// the context ends. If none was delivered, or on any other error, the session still rolls back.
	KeepPartial bool
}

// Usage is the work that a request took.
type Usage struct {
	PromptTokens    int // all that precede the reply
	CachedTokens    int // the part of those that needed no computing
	GeneratedTokens int
	// DraftedTokens were computed on speculation, and AcceptedTokens of them turned out right.
	DraftedTokens, AcceptedTokens int
	// PrefillTime ends when the first token can be sampled. DecodeTime, which follows, covers one step fewer
	// than there are generated tokens, and includes the time that the caller takes between pieces. Both
	// include any wait for other requests.
	PrefillTime, DecodeTime time.Duration
}

// CheckRequest returns the error with which [Session.Generate] would refuse the request in an empty session
// of the given context. It is a [*ContextError] or wraps [ErrInvalid].
func (m *Model) CheckRequest(r Request, context int) error { return m.checkRequest(&r, 0, context) }

// checkRequest checks a request to generate, whose prompt follows start tokens.
func (m *Model) checkRequest(r *Request, start, context int) error {
	length, err := m.PromptLength(r.Prompt, r.Images)
	length += start
	switch {
	case err != nil:
		return err
	case m.info.Purpose != ForText:
		return m.info.Require(ForText)
	case length == 0:
		return invalid("the prompt is empty")
	case length >= context:
		return &ContextError{Needed: length + 1, Context: context}
	case r.MaxTokens < 0:
		return invalid("MaxTokens is %d, which is negative", r.MaxTokens)
	case r.TopLogProbs < 0 || r.TopLogProbs > maxTopLogProbs:
		return invalid("TopLogProbs is %d, not between 0 and %d", r.TopLogProbs, maxTopLogProbs)
	}
	if err := cmp.Or(m.checkTokens(r.Prompt), r.checkLengths()); err != nil {
		return err
	}
	_, err = sample.NewStops(r.Stop)
	if err == nil && r.Sampling != nil {
		err = sample.New(m.vocabulary).Start(*r.Sampling, nil)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return nil
}

func (r *Request) checkLengths() error {
	if len(r.Boundaries) > maxBoundaries {
		return invalid("%d boundaries are more than %d", len(r.Boundaries), maxBoundaries)
	}
	for _, length := range slices.Concat(r.Boundaries, r.CutPoints) {
		if length < 0 || length > len(r.Prompt) {
			return invalid("the boundary or cut point %d is outside a prompt of %d tokens",
				length, len(r.Prompt))
		}
	}
	return nil
}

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
