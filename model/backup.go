package model

import "slices"

// A backup is a state for its own session to roll back to. Unlike a snapshot it can still go back a little, and taking
// one never needs a replay: it holds the anchor and the log in place of the recurrent state.
type backup struct {
	shared    snapshot // the pages, and the anchor
	anchorAt  int
	log       *block
	final     []float32 // a copy of the ring, whose memory serves every backup
	finalFrom int
}

// backUp must be followed by dropBackup.
func (s *state) backUp() {
	s.backup = backup{
		shared:   snapshot{length: s.length, pages: slices.Clone(s.pages), recurrent: s.anchor},
		anchorAt: s.anchorAt, log: s.log,
		final: append(s.backup.final, s.final...), finalFrom: s.finalFrom,
	}
	s.backup.shared.retain(&s.model.store, bySession)
	s.model.store.retain(bySession, s.log)
}

// restoreBackup empties the state if the backup was dropped.
func (s *state) restoreBackup() {
	b := &s.backup
	s.adopt(&b.shared)
	s.setRecurrent(nil)
	s.anchorAt, s.finalFrom = b.anchorAt, b.finalFrom
	s.log, b.log = b.log, s.log
	copy(s.final, b.final)
}

func (s *state) dropBackup() {
	s.backup.shared.release(&s.model.store, bySession)
	s.model.store.release(bySession, s.backup.log)
	s.backup = backup{final: s.backup.final[:0]}
}
