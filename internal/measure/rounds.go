package measure

import (
	"context"
	"errors"
	"math"

	"gonum.org/v1/gonum/stat"

	"prism/model"
	"prism/sample"
)

// A timed round is the one for which acceptance has been reported of real MTP blocks.
const (
	roundDrafts = 3
	roundChance = 0.75
)

// Rounds is what decoding costs with a drafter. Whether a draft counts as right is drawn at random, so the
// times hold for any weights, and SpeedUp is a projection.
type Rounds struct {
	Drafts     int     `json:"drafts"`
	Acceptance float64 `json:"assumed_acceptance"`
	// RoundSeconds covers drafting, the model's step, sampling and going back. StepSeconds is a plain step's.
	RoundSeconds float64 `json:"round_seconds"`
	StepSeconds  float64 `json:"step_seconds"`
	SpeedUp      float64 `json:"projected_speed_up"`
}

// timeRounds alternates replies with and without drafts.
func timeRounds(ctx context.Context, m *model.Model, options SpeedOptions) (*Rounds, error) {
	drafting, err := newTimer(ctx, m, options)
	if err != nil {
		return nil, err
	}
	defer drafting.close()
	if err := drafting.session.DraftForTiming(roundDrafts, roundChance); err != nil {
		return nil, err
	}
	options.Session.NoSpeculation = true
	plain, err := newTimer(ctx, m, options)
	if err != nil {
		return nil, err
	}
	defer plain.close()

	var rounds, steps []float64
	for run := range options.Runs {
		options.Progress("timing drafts", run, options.Runs)
		moreRounds, roundErr := drafting.timeReply(ctx, roundDrafts)
		moreSteps, stepErr := plain.timeReply(ctx, 0)
		if err := errors.Join(roundErr, stepErr); err != nil {
			return nil, err
		}
		rounds = append(rounds, moreRounds...)
		steps = append(steps, moreSteps...)
	}
	if len(rounds) == 0 {
		return nil, errors.New("no round of drafts was whole: generate more tokens, or allow more memory")
	}
	r := &Rounds{
		Drafts:       roundDrafts,
		Acceptance:   roundChance,
		RoundSeconds: max(stat.Mean(rounds, nil), 1e-9), // a coarse clock may not have moved
		StepSeconds:  max(stat.Mean(steps, nil), 1e-9),
	}
	tokensPerRound := (1 - math.Pow(roundChance, roundDrafts+1)) / (1 - roundChance)
	r.SpeedUp = tokensPerRound * r.StepSeconds / r.RoundSeconds
	return r, nil
}

// timeReply returns the seconds that each step with so many drafts took. It leaves out the first, in which a
// draft model catches up and the state is copied from the checkpoint's.
func (t *timer) timeReply(ctx context.Context, drafts int) ([]float64, error) {
	if err := t.session.Restore(t.start); err != nil {
		return nil, err
	}
	request := model.Request{
		Prompt:    t.tokens(1),
		Append:    true,
		MaxTokens: t.Generate,
		IgnoreEnd: true,
		Sampling:  &sample.Options{},
	}
	var seconds []float64
	var last model.Usage
	for piece, err := range t.session.Generate(ctx, request) {
		if err != nil {
			return nil, err
		}
		usage := piece.Usage
		if usage.AcceptedTokens > last.AcceptedTokens { // it needed no step
			last.AcceptedTokens = usage.AcceptedTokens
			continue
		}
		if last.GeneratedTokens > 1 && usage.DraftedTokens-last.DraftedTokens == drafts {
			seconds = append(seconds, (usage.DecodeTime - last.DecodeTime).Seconds())
		}
		last = usage
	}
	return seconds, nil
}
