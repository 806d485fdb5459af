package draft

import (
	"context"
	"time"

	"prism/model/internal/forward"
	"prism/model/internal/state"
)

// MTP drafts with a model's block for multi-token prediction. The block's state is part of the sequence's
// own, and every step of the model keeps it up to date.
type MTP struct {
	stack          *forward.Stack
	sequence       *state.Sequence
	hidden, logits []float32
}

// NewMTP returns a drafter for a sequence whose stack has the block.
func NewMTP(stack *forward.Stack, sequence *state.Sequence) *MTP {
	return &MTP{stack: stack, sequence: sequence}
}

// Begin implements [Drafter]. The sequence must have been prepared for the history and the guesses.
func (m *MTP) Begin(context.Context, *Round, float64) (bool, error) {
	if m.hidden == nil {
		m.hidden = make([]float32, m.stack.Weights.Config.Width)
		m.logits = make([]float32, m.stack.Weights.Config.Vocabulary)
	}
	return m.sequence.FinalRow() != nil, nil
}

// Predict implements [Drafter].
func (m *MTP) Predict(r *Round, input state.History, count int) ([]float32, time.Duration, error) {
	took, err := r.StepDrafter(forward.Segment{
		Stack:      m.stack,
		MTP:        true,
		State:      m.sequence,
		Input:      input,
		Hidden:     m.hidden,
		Logits:     m.logits,
		LogitCount: count,
	}, 1)
	return m.logits[:count], took, err
}

// End implements [Drafter].
func (m *MTP) End() { m.sequence.Abandon() }
