package state

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"prism"
)

// stallTime is how long a call may stay in its caller's code before others stop waiting for it.
const stallTime = time.Second

// A status is what a sequence is doing. The pool may take the state of one that is not working.
type status int

const (
	idle           status = iota // between calls
	working                      // computing, or about to
	outside                      // in its caller's code
	awaitingReader               // until an older call has computed a prefix that they have in common
	awaitingMemory               // until an older call ends
	awaitingPause                // until a younger call finishes its step, to take its memory
)

// A call is a sequence's dealings with the pool from Acquire to Release.
//
// When memory is short the oldest call wins: it takes memory from younger ones, and they wait for it. So the
// oldest always finishes, and no call fails or ends early because of another.
type call struct {
	status status
	goal   Goal
	// ticket orders calls by their first Prepare, and is 0 before that. In an idle sequence it tells when the
	// last call ended.
	ticket   uint64
	leftAt   time.Time // for its caller's code
	reserved int64
	admitted bool // it has had its memory, and not lost it since
	search   bool // somebody else may have more of the goal's state
}

// Goal is what a call is working towards.
type Goal struct {
	// History is what the state is wanted for. Any of it may come from the cache or from another call.
	History History
	// Length is how many positions to set memory aside for.
	Length int
	// SnapshotsAt lists lengths, in rising order, at which the cache should get a lasting snapshot.
	SnapshotsAt []int
	// MaxRows is the most rows that the next step takes.
	MaxRows int
}

// ShortError reports memory that no waiting would free.
type ShortError struct{ Needed, Available int64 }

func (e *ShortError) Error() string {
	return fmt.Sprintf("state needs %d bytes and %d are available", e.Needed, e.Available)
}

// Acquire begins a call.
func (s *Sequence) Acquire() {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.pool.sequences[s] = struct{}{}
	s.call = call{status: working}
}

// Release ends a call.
func (s *Sequence) Release() {
	p := s.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	s.reserve(0)
	s.setRecent(nil, 0)
	p.forget(s)
	s.call = call{status: idle, ticket: p.tick()}
	if s.length == 0 {
		delete(p.sequences, s)
	}
	p.wake()
}

// Leave says that the call goes into its caller's code, for who knows how long, until Return. The state may
// be shorter by then.
func (s *Sequence) Leave() {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.call.status = outside
	s.call.leftAt = time.Now()
	s.pool.wakeFor(awaitingPause)
}

// Return undoes Leave.
func (s *Sequence) Return() {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.call.status = working
}

// Prepare precedes every step. It takes up whatever state others have for the goal and sets memory aside for
// the rest, waiting for either if need be. The state may be longer or shorter afterwards. The step must not
// go past the length that Prepare returns.
//
// It fails with ctx's error, or with a [*ShortError] if checkpoints hold the memory.
func (s *Sequence) Prepare(ctx context.Context, goal Goal) (end int, err error) {
	s.pool.mu.Lock()
	searching := s.call.search && s.Shares
	s.pool.mu.Unlock()
	end, err = s.prepare(ctx, goal)
	if disk := s.pool.disk; err == nil && searching && disk != nil && disk.recall(ctx, s, goal) {
		return s.prepare(ctx, goal)
	}
	return end, err
}

// prepare is Prepare without the disk. It takes the lock.
func (s *Sequence) prepare(ctx context.Context, goal Goal) (end int, err error) {
	p := s.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if !s.Shares || !s.Layout.Hybrid() { // pages alone can be cut anywhere, and need no snapshot
		goal.SnapshotsAt = nil
	}
	s.call.goal = goal
	defer s.setStatus(working)
	for {
		if s.call.ticket == 0 {
			s.call.ticket = p.tick()
		}
		next, err := s.tryToStart()
		if err != nil {
			return 0, err
		}
		if next == working {
			return s.reserveSnapshots(), nil
		}
		s.setStatus(next)
		if err := p.sleep(ctx); err != nil {
			return 0, err
		}
	}
}

// tryToStart returns working once the call has its memory, or else what it has to wait for.
func (s *Sequence) tryToStart() (status, error) {
	if s.mustGiveWay() {
		return awaitingMemory, nil
	}
	adopted := false
	if s.call.search {
		found, await := s.pool.findState(s)
		if await {
			return awaitingReader, nil
		}
		adopted = found.length > s.length
		if adopted {
			s.adopt(found)
		}
	}
	next, err := s.makeRoom()
	if next != working || err != nil {
		if adopted {
			s.cut(0) // there is no room to keep it pinned
		}
		return next, err
	}
	s.reserve(s.bytesNeeded())
	s.call.admitted = true
	if s.call.search {
		s.call.search = false
		s.pool.forget(s)
		if s.wantsSnapshotAt(s.length) { // no step will pass it
			s.share(s.call.goal.History, s.view(), true)
		}
	}
	return working, nil
}

// mustGiveWay reports whether an older call is waiting for memory that this one should not take or keep.
func (s *Sequence) mustGiveWay() bool {
	for _, other := range s.pool.waiters {
		switch {
		case !other.olderThan(s):
		case other.call.status == awaitingPause:
			return true
		case other.call.status == awaitingMemory && !s.call.admitted:
			return true
		}
	}
	return false
}

// makeRoom gives up the backup, and then other sequences' state, until the call's needs fit.
func (s *Sequence) makeRoom() (status, error) {
	for s.bytesNeeded() > s.available() {
		if s.backup.held {
			s.dropBackup()
			continue
		}
		victims, anyOlder := s.victims()
		if anyOlder && s.bytesNeeded() > s.available()+bytesHeldBy(victims) {
			return awaitingMemory, nil // pausing them would not be enough
		}
		switch {
		case len(victims) == 0:
			return working, &ShortError{Needed: s.bytesNeeded(), Available: s.available()}
		case victims[0].call.status == working:
			return awaitingPause, nil
		}
		victims[0].giveUpMemory()
	}
	return working, nil
}

// victims lists the sequences whose memory the call may take, in the order in which to take it: idle ones,
// longest idle first, then stalled calls, then younger calls, youngest first. anyOlder says whether there is
// also a call that it can only wait for.
func (s *Sequence) victims() (victims []*Sequence, anyOlder bool) {
	for other := range s.pool.sequences {
		switch {
		case other == s:
		case other.olderThan(s) && !other.stalled():
			anyOlder = true
		case other.call.reserved > 0 || len(other.holds()) > 0:
			victims = append(victims, other)
		}
	}
	rank := func(v *Sequence) (group int, order uint64) {
		switch {
		case v.call.status == idle:
			return 0, v.call.ticket
		case v.stalled():
			return 1, v.call.ticket
		case v.call.ticket == 0:
			return 2, 0
		}
		return 2, math.MaxUint64 - v.call.ticket
	}
	slices.SortFunc(victims, func(a, b *Sequence) int {
		groupA, orderA := rank(a)
		groupB, orderB := rank(b)
		return cmp.Or(cmp.Compare(groupA, groupB), cmp.Compare(orderA, orderB))
	})
	return victims, anyOlder
}

// bytesHeldBy returns the room that there would be more of without these sequences.
func bytesHeldBy(sequences []*Sequence) int64 {
	var total int64
	holds := map[*block]int{}
	for _, s := range sequences {
		total += s.call.reserved
		for _, b := range s.holds() {
			holds[b]++
			if holds[b] == b.holders[bySequence] {
				total += int64(len(b.data))
			}
		}
	}
	return total
}

// giveUpMemory takes the backup from a sequence that is not working, or if it has none, everything.
func (s *Sequence) giveUpMemory() {
	if s.backup.held {
		s.dropBackup()
		return
	}
	s.setAside()
	s.cut(0)
	s.reserve(0)
	s.call.admitted = false
	s.call.search = true
	switch {
	case s.call.status == idle:
		delete(s.pool.sequences, s)
	case s.stalled():
		s.call.ticket = 0 // or a slow reader would take the memory back for every token
	}
}

// olderThan reports whether s is in a call that began before other's.
func (s *Sequence) olderThan(other *Sequence) bool {
	return s.call.status != idle && s.call.ticket != 0 && s.call.ticket < other.call.ticket
}

func (s *Sequence) stalled() bool {
	return s.call.status == outside && time.Since(s.call.leftAt) >= stallTime
}

// bytesNeeded returns the most memory that reaching the goal takes beyond what the sequence has pinned.
func (s *Sequence) bytesNeeded() int64 {
	l := s.Layout
	if s.call.goal.Length <= s.length {
		if s.needsReplay() {
			return int64(l.recurrentBytes())
		}
		return 0
	}
	pages := l.pages(s.call.goal.Length) - len(s.pages)
	if s.length > l.firstWritten(s.length)*prism.PageTokens {
		pages++ // the last one may have to be copied
	}
	needed := int64(pages) * int64(l.PageBytes)
	needed += int64(workingStates-s.ownStates()) * int64(l.recurrentBytes())
	if s.log.inputs == nil || s.log.inputs.holders[bySequence] > 1 {
		needed += int64(l.logBytes())
	}
	return needed
}

// ownStates counts the recurrent states that nobody else pins, whose memory the sequence can use again.
func (s *Sequence) ownStates() int {
	states := []*block{s.log.current, s.log.recent, s.log.base}
	own := 0
	for i, b := range states {
		holds := 0
		for _, other := range states[i:] {
			if other == b {
				holds++
			}
		}
		// A block that has several roles can match only at the first.
		if b != nil && b.holders[bySequence] == holds {
			own++
		}
	}
	return own
}

// reserveSnapshots returns the length at which the next step must end. A snapshot inside a step needs a block
// of its own and one at its end does not, so the step ends at the first for which there is no room.
func (s *Sequence) reserveSnapshots() (end int) {
	goal := &s.call.goal
	size := int64(s.Layout.recurrentBytes())
	for _, length := range beyond(goal.SnapshotsAt, s.length) {
		if length >= s.length+goal.MaxRows {
			break
		}
		if s.pool.room() < size {
			return length
		}
		s.reserve(s.call.reserved + size)
	}
	return goal.Length
}

// available returns what the call may use: its own reservation and the pool's room.
func (s *Sequence) available() int64 { return s.call.reserved + s.pool.room() }

// reserve sets the call's reservation.
func (s *Sequence) reserve(bytes int64) {
	s.pool.reserved += bytes - s.call.reserved
	s.call.reserved = bytes
}

// take returns a pinned block, drawing on the reservation.
func (s *Sequence) take(size int) (*block, error) {
	s.reserve(max(s.call.reserved-int64(size), 0))
	return s.pool.take(size)
}

// setStatus switches between working and the kinds of waiting, and tells the other waiters.
func (s *Sequence) setStatus(next status) {
	if next == s.call.status {
		return
	}
	p := s.pool
	s.call.status = next
	p.waiters = slices.DeleteFunc(p.waiters, func(other *Sequence) bool { return other == s })
	if next != working {
		p.waiters = append(p.waiters, s)
	}
	p.wake()
}

func (p *Pool) tick() uint64 {
	p.clock++
	return p.clock
}

// sleep gives up the lock until something may have changed.
func (p *Pool) sleep(ctx context.Context) error {
	if p.changed == nil {
		p.changed = make(chan struct{})
	}
	changed := p.changed
	p.mu.Unlock()
	defer p.mu.Lock()
	select {
	case <-changed:
	case <-time.After(stallTime / 4): // nobody announces that a call has stalled
	case <-ctx.Done():
	}
	return ctx.Err()
}

func (p *Pool) wake() {
	if p.changed != nil {
		close(p.changed)
		p.changed = nil
	}
}

// wakeFor is wake for frequent events, which only one kind of waiter cares about.
func (p *Pool) wakeFor(kind status) {
	if slices.ContainsFunc(p.waiters, func(s *Sequence) bool { return s.call.status == kind }) {
		p.wake()
	}
}
