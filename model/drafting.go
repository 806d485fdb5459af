package model

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"prism/model/internal/draft"
	"prism/model/internal/forward"
	"prism/model/internal/state"
	"prism/sample"
)

const (
	// typicalReply is how many more tokens a reply is expected to have, for weighing a drafter's outlay.
	typicalReply = 64
	// typicalHead is about the share of a large vocabulary that drafts of English text or code choose from.
	typicalHead = 0.25
)

// drafting is a session's means to guess its next tokens.
type drafting struct {
	*draft.Guesser
	mtp   *draft.MTP   // or nil
	small *draft.Model // or nil
	round draft.Round

	// twin chooses among a drafter's logits. As a copy of the session's sampler it has the same penalties,
	// grammar and coming random numbers, so it mostly chooses what that will.
	twin      *sample.Sampler
	twinState sample.State

	pretence func() bool // says whether to take the next drafted token as right; see DraftForTiming
}

// startDrafting follows the making of the session's state.
func (s *Session) startDrafting() {
	m := s.model
	d := &s.drafting
	var drafters []draft.Drafter
	if s.stack.Layout.MTP {
		d.mtp = draft.NewMTP(s.stack, s.state)
		drafters = append(drafters, d.mtp)
	}
	if small := m.drafters.small; small != nil && s.stack.From == 0 && s.hasHead() {
		layout := &small.stack.Layout
		scope := s.options.Scope
		sequence := small.states.NewSequence(state.Options{
			Layout: layout,
			Key:    state.Key{Scope: scope.Name, AtCutPoints: scope.AtCutPoints},
			Shares: !s.options.NoReuse,
			Replay: small.stack.Replay(m.threads.NewRunner()),
		})
		context := layout.TokensWithin(small.stateBytes, small.weights.Config.Context)
		d.small = draft.NewModel(small.stack, sequence, context)
		drafters = append(drafters, d.small)
	}
	d.Guesser = m.drafters.policy.NewGuesser(drafters...)
}

// closeState frees the session's state and its drafter's.
func (s *Session) closeState() {
	s.state.Close()
	if s.drafting.small != nil {
		s.drafting.small.Close()
	}
}

// propose returns the tokens to compute after the latest one.
func (g *generation) propose() ([]int32, error) {
	if g.options.NoSpeculation {
		return nil, nil
	}
	length := g.history.Len()
	generated := g.usage.GeneratedTokens
	g.drafting.round = draft.Round{
		Caller:      g.transaction,
		History:     g.history,
		Limit:       min(g.options.BatchSize-1, g.room-length-1),
		Company:     g.model.scheduler.Company(&g.job),
		Outlook:     min(generated+typicalReply, g.limit-length),
		SnapshotsAt: g.snapshotsAt,
	}
	tokens := g.drafting.Propose(g.ctx, &g.drafting.round)
	return tokens, g.interrupted()
}

// StepDrafter implements [draft.Caller].
func (t *transaction) StepDrafter(segment forward.Segment, rows int) (time.Duration, error) {
	t.job.Max = defaultBatch
	t.job.Bulk = rows > state.MaxDecodeRows
	t.job.Preliminary = !t.job.Bulk
	err := t.submit(segment, rows)
	return t.job.Took, err
}

// BeginGuessing implements [draft.Caller].
func (t *transaction) BeginGuessing() {
	d := &t.drafting
	if d.twin == nil {
		d.twin = sample.New(t.model.vocabulary)
	}
	t.sampler.Snapshot(&d.twinState)
	d.twin.Restore(&d.twinState)
}

// Guess implements [draft.Caller].
func (t *transaction) Guess(logits []float32) (int32, error) { return t.drafting.twin.Sample(logits) }

// MTPLogits returns the logits with which the model's MTP block guesses the token after next, if next were to
// follow the session's tokens. It is for checking a block: a wrong one changes no reply, and only drafts
// badly.
func (s *Session) MTPLogits(ctx context.Context, next int32) (logits []float32, err error) {
	err = s.transact(ctx, func(t *transaction) error {
		length := t.history.Len()
		switch {
		case t.model.drafters.mtpFault != nil:
			return invalid("the model runs without an MTP block: %v", t.model.drafters.mtpFault)
		case t.drafting.mtp == nil:
			return invalid("a session that runs only some of the layers has no MTP block")
		case length == 0:
			return invalid("there is no token to continue from")
		}
		if err := cmp.Or(t.checkTokens([]int32{next}), t.checkRoom(length+1)); err != nil {
			return err
		}
		t.room = length + 1
		if err := t.finishHistory(); err != nil {
			return err
		}
		round := &draft.Round{Caller: t, History: t.history.Prefix(length).WithTokens(next)}
		mtp := t.drafting.mtp
		defer mtp.End()
		if _, err := mtp.Begin(t.ctx, round, 0); err != nil {
			return err
		}
		logits, _, err = mtp.Predict(round, round.History, t.model.info.Vocabulary)
		logits = slices.Clone(logits)
		return err
	})
	if err != nil {
		return nil, err
	}
	return logits, nil
}

// DraftForTiming makes each later step draft n tokens with the small model or else the MTP block, and take
// each of them as right with the given chance. A benchmark can thus time drafting whatever the weights. The
// session's replies mean nothing afterwards.
func (s *Session) DraftForTiming(n int, chance float64) error {
	return s.use(func() error {
		switch {
		case n < 1 || n > draft.MaxTokens:
			return invalid("a draft has 1 to %d tokens, not %d", draft.MaxTokens, n)
		case s.drafting.small == nil && s.drafting.mtp == nil:
			return invalid(
				"the model has neither a draft model nor an MTP block: %v",
				s.model.drafters.mtpFault,
			)
		}
		random := rand.New(rand.NewPCG(1, 1))
		s.drafting.Fix(n, typicalHead)
		s.drafting.pretence = func() bool { return random.Float64() < chance }
		return nil
	})
}

// pretend returns the sampled token, unless DraftForTiming calls for the drafted one.
func (d *drafting) pretend(sampled int32) int32 {
	if drafted, ok := d.Expected(); ok && d.pretence != nil && d.pretence() {
		return drafted
	}
	return sampled
}
