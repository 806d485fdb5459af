package state

import (
	"iter"
	"slices"

	"prism"
)

// A replayLog lets a recurrent state, which every token overwrites, go back a little. It keeps an older
// state, the base, and each layer's recurrence inputs since then. Replaying those reads no weight matrix.
type replayLog struct {
	current *block // the state at the sequence's length; nil while it awaits a replay
	// recent, if not nil, is the state before the last step. A step that may hold a draft keeps it until the
	// next one, so that dropping the draft's end replays only the rows that stay.
	recent   *block
	recentAt int
	base     *block // nil at position 0
	baseAt   int
	inputs   *block // a ring of LogTokens rows for each layer, then a replay's scratch space
}

// Span is a stretch of positions that carries the recurrent state from one block to another, or in place.
type Span struct {
	From, To int
	// Chunkwise allows the faster solution, whose bits depend on where spans begin.
	Chunkwise bool

	before, after *block
	stateLen      int
}

// States returns one recurrent layer's state before and after the span. A nil before is the zero state.
func (s Span) States(slot int) (before, after []float32) {
	if s.before != nil {
		before = prism.Floats(s.before.data)[slot*s.stateLen:][:s.stateLen]
	}
	return before, prism.Floats(s.after.data)[slot*s.stateLen:][:s.stateLen]
}

// Replay runs the recurrence of the slot-th recurrent layer over a span, given a row of inputs for each of
// its positions and [Layout.ScratchWidth] floats of scratch space for each.
type Replay func(slot int, inputs prism.Rows, span Span, scratch []float32) error

// LogInputs records the last of a step's inputs to one recurrent layer. It takes no lock, since nobody else
// touches a sequence between Begin and Commit.
func (s *Sequence) LogInputs(slot int, inputs prism.Rows) {
	ring := s.ring(s.log.inputs, slot)
	for i := max(inputs.Count()-RecentTokens, 0); i < inputs.Count(); i++ {
		copy(ring.Row((s.length+i)%LogTokens), inputs.Row(i))
	}
}

func (s *Sequence) ring(inputs *block, slot int) prism.Rows {
	width := s.Layout.InputWidth
	return prism.NewRows(prism.Floats(inputs.data)[slot*LogTokens*width:], LogTokens, width)
}

// setCurrent takes over the caller's hold on b.
func (s *Sequence) setCurrent(b *block) {
	s.pool.release(bySequence, s.log.current)
	s.log.current = b
}

// setInputs takes over the caller's hold on b.
func (s *Sequence) setInputs(b *block) {
	s.pool.release(bySequence, s.log.inputs)
	s.log.inputs = b
}

// setRecent adds a hold on b.
func (s *Sequence) setRecent(b *block, position int) {
	s.pool.retain(bySequence, b)
	s.pool.release(bySequence, s.log.recent)
	s.log.recent = b
	s.log.recentAt = position
}

// setBase adds a hold on b.
func (s *Sequence) setBase(b *block, position int) {
	if !s.Layout.Hybrid() { // pages alone can go back to anywhere
		return
	}
	s.pool.retain(bySequence, b)
	s.pool.release(bySequence, s.log.base)
	s.log.base = b
	s.log.baseAt = position
}

// successor returns a held block for the state that follows b: b itself if nobody else needs it.
func (s *Sequence) successor(b *block) (*block, error) {
	if b.exclusive() {
		s.pool.retain(bySequence, b)
		return b, nil
	}
	return s.take(s.Layout.recurrentBytes())
}

// needsReplay reports whether catchUp would take a block.
func (s *Sequence) needsReplay() bool {
	return s.Layout.Hybrid() && s.log.current == nil && s.length > s.log.baseAt
}

// catchUp rebuilds the current state after a cut or an abandoned step.
func (s *Sequence) catchUp() error {
	defer s.setRecent(nil, 0)
	if s.log.current != nil {
		return nil
	}
	way := Span{From: s.log.baseAt, To: s.length, before: s.log.base}
	if s.log.recent != nil {
		way.From = s.log.recentAt
		way.before = s.log.recent
	}
	if !s.needsReplay() || way.From == way.To {
		s.pool.retain(bySequence, way.before)
		s.setCurrent(way.before)
		return nil
	}
	current, err := s.successor(s.log.recent)
	if err != nil {
		return err
	}
	s.setCurrent(current)
	way.after = current
	return s.replay(way)
}

// replay runs the log along a span. If it fails, which only a lack of memory causes, the sequence is empty.
func (s *Sequence) replay(way Span) error {
	scratch := prism.Floats(s.log.inputs.data)
	scratch = scratch[len(scratch)-LogTokens*s.Layout.ScratchWidth:]
	for slot := range s.Layout.RecurrentLayers {
		ring := s.ring(s.log.inputs, slot)
		for span := range s.loggedSpans(way) {
			first := span.From % LogTokens
			inputs := ring.Slice(first, first+span.To-span.From)
			if err := s.Replay(slot, inputs, span, scratch); err != nil {
				s.cut(0)
				return err
			}
		}
	}
	return nil
}

// loggedSpans splits a span where the log, which is a ring, wraps.
func (s *Sequence) loggedSpans(way Span) iter.Seq[Span] {
	return func(yield func(Span) bool) {
		span := way
		span.stateLen = s.Layout.StateLen
		for span.From < way.To {
			wrap := (span.From/LogTokens + 1) * LogTokens
			span.To = min(way.To, wrap)
			if !yield(span) {
				return
			}
			span.From = span.To
			span.before = way.after
		}
	}
}

// planSpans plans a step's recurrence. Whatever becomes of the step, the base and the log can restore its
// start. A span ends wherever the state is wanted in a block of its own.
func (s *Sequence) planSpans() error {
	if err := s.readyLog(); err != nil {
		return err
	}
	rows := s.target - s.length
	mayHoldDraft := rows > 1 && rows <= MaxDecodeRows
	// In a pool that has no room to spare, the block would be that of a snapshot that the next request wants.
	if mayHoldDraft && s.pool.room() >= int64(s.Layout.recurrentBytes()) {
		s.setRecent(s.log.current, s.length)
	}
	nextBase := s.target - RecentTokens
	span := Span{From: s.length, before: s.log.current, stateLen: s.Layout.StateLen}
	for to := s.length + 1; to <= s.target; to++ {
		if to != s.target && to != nextBase && !s.wantsSnapshotAt(to) {
			continue
		}
		var err error
		if wholeStep := span.From == s.length && to == s.target; wholeStep {
			span.after, err = s.successor(s.log.current)
		} else {
			span.after, err = s.take(s.Layout.recurrentBytes())
		}
		if err != nil {
			return err
		}
		span.To = to
		// Logged rows must replay to the same bits, and a replay is never chunkwise.
		span.Chunkwise = s.Key.Identity.Arithmetic.Chunkwise && to <= nextBase
		s.spans = append(s.spans, span)
		span.From = to
		span.before = span.after
	}
	return nil
}

// readyLog moves the base up until the step's last rows can be logged without overwriting any that the way
// back to its start needs.
func (s *Sequence) readyLog() error {
	if err := s.catchUp(); err != nil {
		return err
	}
	switch {
	case s.target-s.length > RecentTokens:
		s.setBase(s.log.current, s.length)
	case s.target-s.log.baseAt > LogTokens:
		if err := s.replayBase(s.target - RecentTokens); err != nil {
			return err
		}
	}
	return s.ownInputs()
}

func (s *Sequence) replayBase(position int) error {
	next, err := s.successor(s.log.base)
	if err != nil {
		return err
	}
	defer s.pool.release(bySequence, next)
	way := Span{From: s.log.baseAt, To: position, before: s.log.base, after: next}
	if err := s.replay(way); err != nil {
		return err
	}
	s.setBase(next, position)
	return nil
}

// ownInputs makes the log fit to be written: if the backup shares it, the rows in use move to a new one.
func (s *Sequence) ownInputs() error {
	if s.log.inputs.exclusive() {
		return nil
	}
	private, err := s.take(s.Layout.logBytes())
	if err != nil {
		return err
	}
	for slot := range s.Layout.RecurrentLayers {
		for position := s.log.baseAt; position < s.length; position++ {
			row := position % LogTokens
			copy(s.ring(private, slot).Row(row), s.ring(s.log.inputs, slot).Row(row))
		}
	}
	s.setInputs(private)
	return nil
}

func (s *Sequence) wantsSnapshotAt(length int) bool {
	_, wanted := slices.BinarySearch(s.call.goal.SnapshotsAt, length)
	return wanted
}

// acceptSpans takes as many of the step's last rows as left the last layer.
func (s *Sequence) acceptSpans(final prism.Rows) {
	for _, span := range s.spans {
		if s.wantsSnapshotAt(span.To) {
			view := s.viewAt(span.To, span.after)
			if row := final.Count() - 1 - (s.length - span.To); row >= 0 { // perhaps too early for the ring
				view.final = final.Row(row)
			}
			s.share(s.call.goal.History, view, true)
		}
		if span.To == s.length-RecentTokens {
			s.setBase(span.after, span.To)
		}
		s.setCurrent(span.after)
	}
	s.spans = s.spans[:0]
}

// dropSpans undoes planSpans. A state that was being overwritten in place is lost until the next replay.
func (s *Sequence) dropSpans() {
	for _, span := range s.spans {
		if span.after == s.log.current {
			s.setCurrent(nil)
		}
		s.pool.release(bySequence, span.after)
	}
	s.spans = s.spans[:0]
}
