// Package draft guesses a sequence's next tokens, so that one step can compute several, and judges how much
// guessing pays. Guesses come from the history, or from a [Drafter]: the MTP block or a small model.
//
// Nothing here can change a reply. The caller samples every token from the model's own logits, and a guess
// only decides whether the logits of the next position are at hand already.
package draft

import (
	"context"
	"math"
	"slices"
	"time"

	"prism/model/internal/forward"
	"prism/model/internal/state"
)

// MaxTokens is the length of the longest draft. It shares its step with the token before it.
const MaxTokens = state.MaxDecodeRows - 1

// Round is a request for a draft.
type Round struct {
	Caller
	// History ends with the one token that the model has yet to compute.
	History state.History
	// Limit is the most tokens to guess.
	Limit int
	// Company is the number of sequences that are likely to share the step, this one included.
	Company int
	// Outlook is how many tokens the reply may be expected to have in all.
	Outlook int
	// SnapshotsAt is as in [state.Goal].
	SnapshotsAt []int
}

// Caller is the call that wants a draft.
type Caller interface {
	// StepDrafter computes at least one of the next rows of a segment, and returns how long that took.
	StepDrafter(segment forward.Segment, rows int) (time.Duration, error)
	// BeginGuessing makes Guess start from where the reply's sampler is.
	BeginGuessing()
	// Guess returns the token that the reply's sampler would choose next if these were the model's logits.
	Guess(logits []float32) (int32, error)
}

// Drafter is a network that predicts tokens for one sequence, far more cheaply than the model.
type Drafter interface {
	// Begin readies it for a round, and reports whether it can predict. It may spend the time of catchUp
	// predictions on that. End must follow in any case.
	Begin(ctx context.Context, r *Round, catchUp float64) (bool, error)
	// Predict returns logits for the token after input, which is the round's history and the guesses so far.
	// Only the first count are computed. It also returns how long that took.
	Predict(r *Round, input state.History, count int) ([]float32, time.Duration, error)
	End()
}

// A guess is a token, and how sure its source is of it, from 0 to 1.
type guess struct {
	token      int32
	confidence float64
}

// A proposal is one source's guesses, as far as the reply has not reached or refuted them.
type proposal struct {
	guesses []guess
	record  *record
	store   [MaxTokens]guess
}

// Guesser makes the drafts of one sequence.
type Guesser struct {
	policy   *Policy
	drafters []Drafter // one for each of the policy's

	repeated, predicted proposal
	draft               []int32 // the guesses that the last step computed, and the reply has not reached
	draftStore          [MaxTokens]int32
	logits              []float32

	lastStep   step
	prediction time.Duration // the mean of this round's, or 0

	fixed     int // see Fix
	fixedHead float64
}

// NewGuesser returns a guesser for one sequence. Its drafters are the policy's, in order, or none.
func (p *Policy) NewGuesser(drafters ...Drafter) *Guesser {
	g := &Guesser{policy: p, drafters: drafters}
	g.repeated.record = &p.history
	return g
}

// Fix makes every round take n guesses from the last drafter, with a share of its head, whether or not that
// pays.
func (g *Guesser) Fix(n int, headShare float64) {
	g.fixed = n
	g.fixedHead = headShare
}

// Propose returns the tokens, perhaps none, that the next step should compute after the history. A drafter
// that fails merely proposes less, so the caller must check for itself whether it may go on.
func (g *Guesser) Propose(ctx context.Context, r *Round) []int32 {
	g.Forget()
	r.Limit = min(r.Limit, MaxTokens)
	if r.Limit <= 0 {
		return nil
	}
	if g.fixed > 0 {
		r.Limit = min(r.Limit, g.fixed)
		g.predict(ctx, r, len(g.drafters)-1, math.Inf(1), func() bool { return true })
		return g.settleOn(g.predicted.guesses)
	}

	g.repeated.guesses = repeat(g.repeated.store[:0], r.History, r.Limit)
	plan := g.policy.plan(r, g.repeated.guesses, len(g.drafters))
	for plan.drafter != noDrafter {
		wantsMore := func() bool { return plan.wantsMore(g.predicted.guesses) }
		g.predict(ctx, r, plan.drafter, plan.catchUp, wantsMore)
		if len(g.predicted.guesses) > 0 {
			break
		}
		plan = g.policy.plan(r, g.repeated.guesses, plan.drafter) // with only the drafters before it
	}
	repeated, repeatedGain := plan.worthComputing(plan.history, g.repeated.guesses)
	predicted, predictedGain := plan.worthComputing(plan.record, g.predicted.guesses)
	if repeatedGain > predictedGain {
		return g.settleOn(repeated)
	}
	return g.settleOn(predicted)
}

func (g *Guesser) settleOn(guesses []guess) []int32 {
	g.policy.noteDraft(len(guesses))
	g.draft = g.draftStore[:0]
	for _, next := range guesses {
		g.draft = append(g.draft, next.token)
	}
	return g.draft
}

// predict takes one guess from a drafter, and then others for as long as more are wanted.
func (g *Guesser) predict(ctx context.Context, r *Round, index int, catchUp float64, wantsMore func() bool) {
	drafter := g.drafters[index]
	p := &g.predicted
	p.record = &g.policy.drafters[index].record
	p.guesses = p.store[:0]
	profile := g.policy.drafters[index].Profile
	count := profile.commonTokens(r.History, g.policy.vocabulary)
	if g.fixed > 0 {
		count = int(g.fixedHead * float64(min(profile.Vocabulary, g.policy.vocabulary)))
	}
	ready, err := drafter.Begin(ctx, r, catchUp)
	defer drafter.End()
	if !ready || err != nil {
		return
	}
	r.BeginGuessing()
	input := r.History
	var total time.Duration
	for len(p.guesses) == 0 || len(p.guesses) < r.Limit && wantsMore() {
		logits, took, err := drafter.Predict(r, input, count)
		if err != nil {
			break
		}
		token, err := r.Guess(g.padded(logits))
		if err != nil {
			break
		}
		p.guesses = append(p.guesses, guess{token: token, confidence: probability(logits, token)})
		input = input.WithTokens(token)
		total += took
	}
	g.prediction = total / time.Duration(max(len(p.guesses), 1))
}

// padded returns logits for the model's whole vocabulary, in which the tokens that were left out come last.
func (g *Guesser) padded(logits []float32) []float32 {
	const hopeless = -1e30
	g.logits = slices.Grow(g.logits[:0], g.policy.vocabulary)[:g.policy.vocabulary]
	rest := g.logits[copy(g.logits, logits):]
	for i := range rest {
		rest[i] = hopeless
	}
	return g.logits
}

// probability returns roughly the softmax of logits at a token.
func probability(logits []float32, token int32) float64 {
	const negligible = 7 // tokens that far below add little, and are nearly all of them
	if int(token) >= len(logits) {
		return 0
	}
	own := logits[token]
	total := 0.0
	for _, logit := range logits {
		if logit > own-negligible {
			total += math.Exp(float64(logit - own))
		}
	}
	return 1 / max(total, 1)
}

// Stepped learns from the step that followed Propose: it had so many rows, of all sequences, and took so
// long.
func (g *Guesser) Stepped(rows int, took time.Duration) {
	latest := step{rows: rows, took: took}
	g.policy.learnCosts(g.lastStep, latest, g.predicted.record, g.prediction)
	g.lastStep = latest
}

// Expected returns the next token of the draft, if there is one.
func (g *Guesser) Expected() (token int32, ok bool) {
	if len(g.draft) == 0 {
		return 0, false
	}
	return g.draft[0], true
}

// Check learns from the reply's next token, and reports whether the draft had it too. Guesses that were left
// out of the draft are judged as well, which costs nothing.
func (g *Guesser) Check(token int32) bool {
	for _, p := range []*proposal{&g.repeated, &g.predicted} {
		if len(p.guesses) == 0 {
			continue
		}
		right := p.guesses[0].token == token
		g.policy.learnOutcome(p.record, p.guesses[0], right)
		p.guesses = p.guesses[1:]
		if !right {
			p.guesses = nil
		}
	}
	if expected, ok := g.Expected(); !ok || expected != token {
		g.draft = nil
		return false
	}
	g.draft = g.draft[1:]
	return true
}

// Forget drops what is left of the last round.
func (g *Guesser) Forget() {
	g.repeated.guesses = nil
	g.predicted.guesses = nil
	g.draft = nil
	g.prediction = 0
}
