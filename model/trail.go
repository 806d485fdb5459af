package model

import (
	"slices"

	"prism"
)

const (
	// recentTokens is how far a step leaves the state able to go back: 8 positions, after a rejected draft too.
	recentTokens = 8 + decodeRows
	logTokens    = 2 * recentTokens
)

// A trail lets a recurrent state, which every token overwrites, go back a little. It keeps an older state, the
// anchor, and a log of each layer's recurrence inputs since then. Replaying those reads no weight matrix.
type trail struct {
	recurrent *block // nil while it awaits a replay
	anchor    *block // nil at position 0
	anchorAt  int
	log       *block // a ring of logTokens rows for each layer, then room for a replay's results
	legs      []leg  // of the step in progress
	chunkwise bool
}

// A leg is a stretch of positions after which the recurrent state is wanted in a block of its own.
type leg struct {
	from, to      int
	before, after *block
	chunkwise     bool
	marked        bool
}

// setRecurrent takes over the caller's hold on b.
func (s *state) setRecurrent(b *block) {
	s.model.store.release(bySession, s.recurrent)
	s.recurrent = b
}

// moveAnchor adds a hold on b.
func (s *state) moveAnchor(b *block, position int) {
	if s.layout.hybrid() {
		s.model.store.retain(bySession, b)
		s.model.store.release(bySession, s.anchor)
		s.anchor, s.anchorAt = b, position
	}
}

// successor returns a held block for what follows b: b itself if nobody else needs it.
func (s *state) successor(b *block) (*block, error) {
	if s.model.store.exclusive(b) {
		s.model.store.retain(bySession, b)
		return b, nil
	}
	return s.take(s.layout.recurrentBytes)
}

// catchUp rebuilds the recurrent state after a cut or an abandoned step.
func (s *state) catchUp() (err error) {
	switch {
	case s.recurrent != nil || !s.layout.hybrid():
	case s.length == s.anchorAt:
		s.model.store.retain(bySession, s.anchor)
		s.recurrent = s.anchor
	default:
		if s.recurrent, err = s.take(s.layout.recurrentBytes); err == nil {
			err = s.replay(s.recurrent, s.length)
		}
	}
	return err
}

// replay runs the log from the anchor up to a length. If it fails, which only a lack of memory causes, the state is empty.
func (s *state) replay(into *block, length int) error {
	d := s.model.info.DeltaNet
	spare := prism.Floats(s.log.data)
	spare = spare[len(spare)-logTokens*(d.channels()+d.valueWidth()):]
	rows := recurrenceRows{
		convolved: prism.NewRows(spare, logTokens, d.channels()),
		outputs:   prism.NewRows(spare[logTokens*d.channels():], logTokens, d.valueWidth()),
	}
	s.runner.Reset()
	for i, layer := range s.model.weights.layers[s.layout.From:s.layout.To] {
		if layer.deltaNet == nil {
			continue
		}
		rows.inputs = s.logOf(s.layout.slots[i])
		for l := (leg{from: s.anchorAt, before: s.anchor, after: into}); l.from < length; l.from, l.before = l.to, into {
			l.to = min(length, l.from+logTokens-l.from%logTokens) // where the ring wraps
			layer.deltaNet.recur(s.runner, rows, s.layout.slots[i], l, l.from%logTokens)
		}
	}
	if s.runner.Err() != nil {
		s.cut(0)
	}
	return s.runner.Err()
}

func (s *state) logOf(slot int) prism.Rows {
	width := s.model.info.DeltaNet.inputWidth()
	return prism.NewRows(prism.Floats(s.log.data)[slot*logTokens*width:], logTokens, width)
}

// ownLog makes the log fit to be written: if a backup shares it, the rows in use move to a new one.
func (s *state) ownLog() error {
	if s.model.store.exclusive(s.log) {
		return nil
	}
	private, err := s.take(s.layout.logBytes)
	if err != nil {
		return err
	}
	size := 4 * s.model.info.DeltaNet.inputWidth()
	for slot := range len(s.layout.slots) - s.layout.cache.Layers {
		for position := s.anchorAt; position < s.length; position++ {
			at := (slot*logTokens + position%logTokens) * size
			copy(private.data[at:at+size], s.log.data[at:])
		}
	}
	s.model.store.release(bySession, s.log)
	s.log = private
	return nil
}

// logInputs records the last of a step's rows for one layer.
func (s *state) logInputs(slot int, inputs prism.Rows) {
	log := s.logOf(slot)
	for i := max(inputs.Count()-recentTokens, 0); i < inputs.Count(); i++ {
		copy(log.Row((s.length+i)%logTokens), inputs.Row(i))
	}
}

// prepareLegs plans a step's recurrence. Whatever becomes of the step, the anchor and the log can restore its start.
func (s *state) prepareLegs(marks []int) (err error) {
	if err := s.catchUp(); err != nil {
		return err
	}
	long, nextAnchor := s.target-s.length > recentTokens, s.target-recentTokens
	if long {
		s.moveAnchor(s.recurrent, s.length)
	} else if s.target-s.anchorAt > logTokens {
		if err := s.replayAnchor(nextAnchor); err != nil {
			return err
		}
	}
	if err := s.ownLog(); err != nil {
		return err
	}
	l := leg{from: s.length, before: s.recurrent}
	for l.to = l.from + 1; l.to <= s.target; l.to++ {
		if _, l.marked = slices.BinarySearch(marks, l.to); !l.marked && l.to != s.target && l.to != nextAnchor {
			continue
		}
		if l.from == s.length && l.to == s.target {
			l.after, err = s.successor(s.recurrent)
		} else {
			l.after, err = s.take(s.layout.recurrentBytes)
		}
		if err != nil {
			return err
		}
		l.chunkwise = s.chunkwise && l.to <= nextAnchor // logged rows must replay to the same bits
		s.legs = append(s.legs, l)
		l.from, l.before = l.to, l.after
	}
	return nil
}

func (s *state) replayAnchor(position int) error {
	next, err := s.successor(s.anchor)
	if err != nil {
		return err
	}
	defer s.model.store.release(bySession, next)
	if err := s.replay(next, position); err != nil {
		return err
	}
	s.moveAnchor(next, position)
	return nil
}

func (s *state) acceptLegs() {
	for _, l := range s.legs {
		if l.marked {
			s.marked = append(s.marked, s.snapshotAt(l.to, l.after))
		}
		if l.to == s.length-recentTokens {
			s.moveAnchor(l.after, l.to)
		}
		s.setRecurrent(l.after)
	}
	s.legs = s.legs[:0]
}

// dropLegs undoes prepareLegs. A state that was being overwritten in place is lost until the next replay.
func (s *state) dropLegs() {
	for _, l := range s.legs {
		if l.after == s.recurrent {
			s.setRecurrent(nil)
		}
		s.model.store.release(bySession, l.after)
	}
	s.legs = s.legs[:0]
}
