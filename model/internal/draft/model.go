package draft

import (
	"context"
	"errors"
	"time"

	"prism/model/internal/forward"
	"prism/model/internal/state"
)

const (
	// batchRows is the most rows in a step of a small model that is catching up.
	batchRows = 256
	// rowsForAStep is about how many rows of a large step cost as much as a step of one.
	rowsForAStep = 8
)

var errUnknownToken = errors.New("the small model lacks the token")

// Model drafts with a small model, which has a sequence in a pool of its own. It learns what has become of
// the history only when it is next asked, so whatever happens to a session in between needs no help from it.
//
// Its sequence is in a call only during a round. So it never holds the one pool's memory against others while
// it waits for the other's, which could deadlock.
type Model struct {
	stack    *forward.Stack
	sequence *state.Sequence
	context  int

	// The sequence has computed the start of text followed by guessed.
	text      text
	guessFrom int // the length of the round's whole history
	guessed   []int32
	logits    []float32
}

// NewModel returns a drafter that takes over a sequence, which can reach the length of context.
func NewModel(stack *forward.Stack, sequence *state.Sequence, context int) *Model {
	return &Model{stack: stack, sequence: sequence, context: context}
}

// Begin implements [Drafter].
func (m *Model) Begin(ctx context.Context, r *Round, catchUp float64) (bool, error) {
	m.sequence.Acquire()
	m.guessFrom = r.History.Len()
	known := m.follow(r.History, m.guessFrom-1) // the last token is computed for its logits
	length := m.text.Len()
	if length+r.Limit > m.context || m.lacks(r.History.Tokens[m.guessFrom-1]) {
		return false, nil
	}
	if length-known > state.RecentTokens {
		m.sequence.Seek(length, known) // another request may have computed more
	}
	goal := state.Goal{
		History:     m.text.Prefix(length - 1),
		Length:      length + r.Limit,
		SnapshotsAt: m.text.lengths(r.SnapshotsAt),
		MaxRows:     batchRows,
	}
	for {
		end, err := m.sequence.Prepare(ctx, goal)
		if err != nil {
			return false, err
		}
		behind := length - 1 - m.sequence.Len()
		if behind < state.MaxDecodeRows && end >= length {
			return true, nil // the first prediction takes those along
		}
		if float64(behind)/rowsForAStep > catchUp {
			return false, nil
		}
		segment := m.segment(goal.History)
		if _, err := r.StepDrafter(segment, min(end, length-1)-m.sequence.Len()); err != nil {
			return false, err
		}
	}
}

// lacks also covers images and hidden rows.
func (m *Model) lacks(token int32) bool {
	return state.IsRow(token) || int(token) >= m.stack.Weights.Config.Vocabulary
}

// follow turns to the text of another history. It keeps what applies to up to limit of the history's
// positions, and returns how much of the text that is.
func (m *Model) follow(h state.History, limit int) int {
	next := textOf(h, m.lacks)
	common := m.text.Match(next.History, false)
	if common == m.text.Len() {
		common += state.History{Tokens: m.guessed}.Match(state.History{Tokens: next.Tokens[common:]}, false)
	}
	m.sequence.Cut(min(common, next.length(limit)))
	m.text = next
	m.guessed = m.guessed[:0]
	return m.sequence.Len()
}

func (m *Model) segment(input state.History) forward.Segment {
	return forward.Segment{Stack: m.stack, State: m.sequence, Input: input, ReadFrom: input.Len() - 1}
}

// Predict implements [Drafter].
func (m *Model) Predict(r *Round, input state.History, count int) ([]float32, time.Duration, error) {
	if m.lacks(input.Tokens[input.Len()-1]) {
		return nil, 0, errUnknownToken
	}
	if m.logits == nil {
		m.logits = make([]float32, m.stack.Weights.Config.Vocabulary)
	}
	m.guessed = append(m.guessed[:0], input.Tokens[m.guessFrom:]...)
	segment := m.segment(m.text.WithTokens(m.guessed...))
	segment.Logits = m.logits
	segment.LogitCount = count
	took, err := r.StepDrafter(segment, segment.Input.Len()-m.sequence.Len())
	return m.logits[:count], took, err
}

// End implements [Drafter].
func (m *Model) End() { m.sequence.Release() }

// Keep forgets all but the first n positions, which a scope with cut points may demand of those that match.
func (m *Model) Keep(n int) { m.sequence.Cut(m.text.length(n)) }

// Share offers what it has computed of a history to later requests.
func (m *Model) Share(h state.History) {
	m.sequence.Acquire()
	defer m.sequence.Release()
	m.follow(h, h.Len())
	m.sequence.Share(m.text.History, false)
}

// Close frees the sequence. No round may be in progress.
func (m *Model) Close() { m.sequence.Close() }
