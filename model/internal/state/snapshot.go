package state

import (
	"slices"

	"prism"
)

// A snapshot is a state at one length. It shares its blocks, which keep their contents while it is held.
type snapshot struct {
	length    int
	pages     []*block
	recurrent *block
	final     []float32 // the last position's row, if it was computed
}

// hold returns a copy that stays valid until drop. A snapshot that is not held is a view, which is valid only
// as long as its source does not change.
func (p *Pool) hold(by holder, view snapshot) snapshot {
	p.retain(by, view.pages...)
	p.retain(by, view.recurrent)
	view.pages = slices.Clone(view.pages)
	view.final = slices.Clone(view.final)
	return view
}

func (p *Pool) drop(by holder, held snapshot) {
	p.release(by, held.pages...)
	p.release(by, held.recurrent)
}

// head returns a view of the first n positions. Only a snapshot with no recurrent state can be shortened.
func (s snapshot) head(n int) snapshot {
	if n == s.length {
		return s
	}
	pages := (n + prism.PageTokens - 1) / prism.PageTokens
	return snapshot{length: n, pages: s.pages[:min(pages, len(s.pages))]}
}

func (s *Sequence) viewAt(length int, recurrent *block) snapshot {
	return snapshot{
		length:    length,
		pages:     s.pages[:s.Layout.pages(length)],
		recurrent: recurrent,
		final:     s.finalRow(length - 1),
	}
}

// viewUpTo returns as much of the state, up to a length, as can be had without a replay.
func (s *Sequence) viewUpTo(length int) snapshot {
	switch {
	case !s.Layout.Hybrid():
		return s.viewAt(min(length, s.length), nil)
	case s.log.current != nil && s.length <= length:
		return s.viewAt(s.length, s.log.current)
	case s.log.baseAt <= length:
		return s.viewAt(s.log.baseAt, s.log.base)
	}
	return snapshot{}
}

// view returns the whole state, or nearly all of it if there is no room for a replay that is due.
func (s *Sequence) view() snapshot {
	if s.needsReplay() && s.available() >= int64(s.Layout.recurrentBytes()) {
		_ = s.catchUp() // a shorter state is as valid
	}
	return s.viewUpTo(s.length)
}

// adopt replaces the state with a snapshot that somebody else holds.
func (s *Sequence) adopt(from snapshot) {
	s.cut(0)
	s.pool.retain(bySequence, from.pages...)
	for _, page := range from.pages {
		s.appendPage(page)
	}
	s.setBase(from.recurrent, from.length)
	s.length = from.length
	s.finalFrom = from.length
	if from.final != nil {
		s.finalFrom--
		copy(s.finalRow(s.finalFrom), from.final)
	}
}

// Checkpoint is a state that stays pinned until it is closed.
type Checkpoint struct {
	pool     *Pool
	snapshot snapshot
}

// Checkpoint freezes the state. It copies no block.
func (s *Sequence) Checkpoint() *Checkpoint {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	return &Checkpoint{pool: s.pool, snapshot: s.pool.hold(bySequence, s.view())}
}

// Restore replaces the state with that of an open checkpoint of the same pool and identity.
func (s *Sequence) Restore(c *Checkpoint) {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.adopt(c.snapshot)
}

// Close releases the checkpoint's blocks.
func (c *Checkpoint) Close() {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	c.pool.drop(bySequence, c.snapshot)
	c.snapshot = snapshot{}
	c.pool.wake()
}

// A backup is a state for its own sequence to roll back to. Unlike a snapshot it can still go back a little,
// and taking one never needs a replay: it holds the base and the log in place of the current state.
type backup struct {
	held      bool
	base      snapshot // all the pages, and the recurrent state at baseAt
	baseAt    int
	inputs    *block
	final     []float32 // a copy of the ring, whose memory serves every backup
	finalFrom int
}

// BackUp notes the state, until RollBack or DropBackup. It is the first thing to go when memory is short.
func (s *Sequence) BackUp() {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.pool.retain(bySequence, s.log.inputs)
	s.backup = backup{
		held:      true,
		base:      s.pool.hold(bySequence, snapshot{length: s.length, pages: s.pages, recurrent: s.log.base}),
		baseAt:    s.log.baseAt,
		inputs:    s.log.inputs,
		final:     append(s.backup.final, s.final...),
		finalFrom: s.finalFrom,
	}
}

// RollBack returns to the backup. If that has had to go, it keeps what it can of the first common positions,
// which the history to roll back to has in common with the present one.
func (s *Sequence) RollBack(common int) {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.call.goal = Goal{}
	b := &s.backup
	if !b.held {
		s.cut(s.reach(common))
		return
	}
	s.adopt(b.base)
	s.log.baseAt = b.baseAt
	s.pool.retain(bySequence, b.inputs)
	s.setInputs(b.inputs)
	copy(s.final, b.final)
	s.finalFrom = b.finalFrom
	s.dropBackup()
}

// DropBackup gives up the state to roll back to.
func (s *Sequence) DropBackup() {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.dropBackup()
}

func (s *Sequence) dropBackup() {
	s.pool.drop(bySequence, s.backup.base)
	s.pool.release(bySequence, s.backup.inputs)
	s.backup = backup{final: s.backup.final[:0]}
}
