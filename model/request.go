package model

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"prism/sample"
)

const (
	mostBoundaries  = 64
	mostTopLogProbs = 1024
	// reservedReply is the part of a reply that memory is set aside for at once. Reserving for all that a generous
	// MaxTokens allows would turn other sessions away for the sake of memory that is hardly ever used.
	reservedReply = 2048
)

// Request is a prompt and how to continue it.
type Request struct {
	// Prompt is the whole sequence to continue. It replaces the session's tokens, and only the part after the longest
	// prefix that the session or the model's prefix cache holds is computed.
	Prompt []int32
	// Append adds Prompt, which may then be empty, to the session's tokens instead.
	Append bool
	// Boundaries are lengths of Prompt that later prompts are likely to share and then depart from, such as the end of
	// a system message. A hybrid model can resume only where it has a snapshot, and takes one at each of these.
	Boundaries []int
	// CutPoints are further lengths of Prompt at which a [Scope] with AtCutPoints allows reuse: the ends of messages.
	CutPoints []int
	// Progress, if set, is called around each step of the prompt with the number of tokens that are done, reused ones included.
	Progress func(done, total int)

	// MaxTokens limits the reply. With 0 only the context does.
	MaxTokens int
	// Sampling is by default [Info.Sampling] with thinking. Without a seed, the session's random generator carries on.
	Sampling *sample.Options
	// Stop lists strings that end the reply. No part of one is delivered.
	Stop []string
	// StopTokens end the reply as the model's own end tokens do. They stay in the session but add no text.
	StopTokens []int32
	// IgnoreEnd carries on past the model's own end tokens.
	IgnoreEnd bool
	// ControlText spells control tokens in the text, which otherwise leaves them out.
	ControlText bool
	// LogProbs fills in [Piece.LogProb], and TopLogProbs lists that many of the most probable tokens beside it.
	LogProbs    bool
	TopLogProbs int
	// KeepPartial keeps the prompt and exactly the tokens delivered so far when the caller stops reading or the
	// context ends. If none was delivered, or on any other error, the session still rolls back.
	KeepPartial bool
}

// Usage is the work that a request took.
type Usage struct {
	PromptTokens    int // all that precede the reply
	CachedTokens    int // the part of those that needed no computing
	GeneratedTokens int
	// DraftedTokens were computed on speculation, and AcceptedTokens of them turned out right.
	DraftedTokens, AcceptedTokens int
	// PrefillTime ends when the first token can be sampled. DecodeTime, which follows, covers one step fewer than there
	// are generated tokens, and includes the time that the caller takes between pieces.
	PrefillTime, DecodeTime time.Duration
}

// Prefill computes a request's prompt without generating anything. Only the fields up to Progress matter.
func (s *Session) Prefill(ctx context.Context, r Request) (usage Usage, err error) {
	err = s.transact(ctx, func(t *transaction) (err error) {
		if err = t.openPrompt(&r, 0); err == nil {
			usage, err = t.readPrompt(&r, 0)
		}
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
		if err := cmp.Or(t.requireHead(), t.requireInput(&Request{Append: true})); err != nil {
			return err
		}
		err := t.finishHistory()
		if err == nil {
			logits = slices.Clone(t.logits)
		}
		return err
	})
	return logits, err
}

// finishHistory computes what a generation, a rewind or a change of adapters has left pending.
func (t *transaction) finishHistory() error {
	r := Request{Append: true}
	if err := t.openPrompt(&r, 0); err != nil {
		return err
	}
	_, err := t.readPrompt(&r, 0)
	return err
}

// promptStart returns the position of a request's first token.
func (t *transaction) promptStart(r *Request) int {
	if r.Append {
		return t.history.len()
	}
	return 0
}

func (t *transaction) requireInput(r *Request) error {
	if t.promptStart(r)+len(r.Prompt) == 0 {
		return invalid("there is no token to continue from")
	}
	return nil
}

// openPrompt checks a prompt, which must leave room for some more tokens, and moves the session to it.
func (t *transaction) openPrompt(r *Request, room int) error {
	start := t.promptStart(r)
	if err := cmp.Or(t.checkRoom(start+len(r.Prompt)+room), t.checkTokens(r.Prompt), checkBoundaries(r)); err != nil {
		return err
	}
	t.begin()
	next, common := t.history.withTokens(r.Prompt...), start
	if !r.Append {
		next, common = history{tokens: slices.Clone(r.Prompt)}, commonPrefix(t.history.tokens, r.Prompt)
	}
	if t.options.Scope.AtCutPoints {
		next = next.withCuts(start, slices.Concat(r.Boundaries, r.CutPoints, []int{len(r.Prompt)})...)
		if !r.Append {
			common = lastCut(t.history.cuts, common)
		}
	}
	t.seek(next, common)
	for _, boundary := range r.Boundaries {
		t.mark(start + boundary)
	}
	return nil
}

func checkBoundaries(r *Request) error {
	if len(r.Boundaries) > mostBoundaries {
		return invalid("%d boundaries are more than %d", len(r.Boundaries), mostBoundaries)
	}
	for _, length := range slices.Concat(r.Boundaries, r.CutPoints) {
		if length < 0 || length > len(r.Prompt) {
			return invalid("the boundary or cut point %d is outside a prompt of %d tokens", length, len(r.Prompt))
		}
	}
	return nil
}

// mark asks for a snapshot at a length. Pages alone can be cut anywhere, so only recurrent state needs one.
func (t *transaction) mark(length int) {
	at, known := slices.BinarySearch(t.marks, length)
	switch {
	case known || length < t.state.length || !t.layout.hybrid() || !t.reuses():
	case length == t.state.length:
		t.share(true)
	default:
		t.marks = slices.Insert(t.marks, at, length)
	}
}

// readPrompt computes an opened prompt, with memory reserved for a reply of some length.
func (t *transaction) readPrompt(r *Request, reply int) (Usage, error) {
	began := time.Now()
	usage := Usage{PromptTokens: t.history.len(), CachedTokens: t.state.length}
	err := t.reserve(t.history.len() + reply)
	if err == nil {
		err = t.prefill(r.Progress)
	}
	usage.PrefillTime = time.Since(began)
	return usage, err
}

// CheckRequest returns the error with which an empty session of that context would refuse to generate for r.
// It is a [*ContextError] or wraps [ErrInvalid].
func (m *Model) CheckRequest(r Request, context int) error { return m.checkRequest(&r, 0, context) }

// checkRequest checks a request whose prompt follows start tokens.
func (m *Model) checkRequest(r *Request, start, context int) error {
	length := start + len(r.Prompt)
	switch {
	case length == 0:
		return invalid("the prompt is empty")
	case length >= context:
		return &ContextError{Needed: length + 1, Context: context}
	case r.MaxTokens < 0:
		return invalid("MaxTokens is %d, which is negative", r.MaxTokens)
	case r.TopLogProbs < 0 || r.TopLogProbs > mostTopLogProbs:
		return invalid("TopLogProbs is %d, not between 0 and %d", r.TopLogProbs, mostTopLogProbs)
	}
	if err := cmp.Or(m.checkTokens(r.Prompt), checkBoundaries(r)); err != nil {
		return err
	}
	_, err := sample.NewStops(r.Stop)
	if err == nil && r.Sampling != nil {
		err = sample.New(m.vocabulary).Start(*r.Sampling, nil)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return nil
}
