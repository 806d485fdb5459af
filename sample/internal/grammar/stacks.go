package grammar

import (
	"cmp"
	"encoding/binary"
	"slices"
)

// What the store's entries take, roughly.
const (
	setBytes   = 96      // a set and its entry in a map
	frameBytes = 16 + 12 // a frame and its part of the key
)

// frame is a place in an alternative, and the ways to go on when that alternative ends.
type frame struct {
	slot  int32
	count int32 // matches of the slot so far
	below *stacks
}

// stacks is an immutable set of call stacks, listed by their top frames. Stacks with the same top share one
// frame, and equal sets are one object. So a set says only how a text can go on, and not how many parses
// led there: where a grammar has finitely many stacks, an ambiguous text soon returns to a known set.
type stacks struct {
	id      uint64
	tops    []frame // sorted by slot and count
	visited uint64  // the last round of closure that followed the tops
}

// nothing lies below the bottom frame of every stack.
var nothing = &stacks{}

// store makes sets of stacks, each of them once, and keeps the account of work and memory.
type store struct {
	slots   []slot
	singles map[frame]*stacks  // the sets with one top
	sets    map[string]*stacks // the others, by their tops
	unions  map[string]*stacks // by the ids of their parts
	key     []byte
	lastID  uint64

	work  int // since Automaton.Begin
	bytes int // since forget
}

// forget empties the store. Sets made earlier stay valid, though equal ones may be made again.
func (s *store) forget() {
	s.singles = map[frame]*stacks{}
	s.sets = map[string]*stacks{}
	s.unions = map[string]*stacks{}
}

func (s *store) exhausted() bool { return s.work > maxWork }

// push returns the stacks that have the given top. A frame at the end of its alternative has nothing left
// to do and is left out, so that right recursion runs as a loop.
func (s *store) push(top frame) *stacks {
	if s.slots[top.slot].op == opEnd {
		return top.below
	}
	set := s.singles[top]
	if set == nil {
		set = s.newSet([]frame{top})
		s.singles[top] = set
	}
	return set
}

// afterMatch returns the stacks that remain when the slot of top has matched once more.
func (s *store) afterMatch(top frame) *stacks {
	switch term := s.slots[top.slot]; {
	case top.count+1 == term.max:
		return s.push(frame{slot: top.slot + 1, below: top.below})
	case term.max != Unbounded || top.count < term.min:
		top.count++ // only while it matters, so that loops return to a known frame
	}
	return s.push(top)
}

// union returns the stacks that are in any of the sets, of which there is at least one. It reorders sets.
func (s *store) union(sets []*stacks) *stacks {
	slices.SortFunc(sets, func(a, b *stacks) int { return cmp.Compare(a.id, b.id) })
	sets = slices.Compact(sets)
	if len(sets) == 1 || s.exhausted() {
		return sets[0]
	}
	s.key = s.key[:0]
	for _, set := range sets {
		s.key = binary.AppendUvarint(s.key, set.id)
	}
	if known := s.unions[string(s.key)]; known != nil {
		return known
	}
	key := string(s.key) // merge overwrites s.key
	var tops []frame
	for _, set := range sets {
		tops = append(tops, set.tops...)
	}
	merged := s.merge(tops)
	if !s.exhausted() {
		s.unions[key] = merged
		s.bytes += setBytes + len(key)
	}
	return merged
}

// merge returns the stacks that have any of the tops, of which there is at least one. It overwrites tops.
func (s *store) merge(tops []frame) *stacks {
	s.work += len(tops)
	slices.SortFunc(tops, comparePlaces)
	distinct := tops[:0]
	var belows []*stacks
	for len(tops) > 0 {
		top := tops[0]
		belows = belows[:0]
		for len(tops) > 0 && comparePlaces(tops[0], top) == 0 {
			belows = append(belows, tops[0].below)
			tops = tops[1:]
		}
		top.below = s.union(belows)
		if len(distinct) == 0 || !s.covers(distinct[len(distinct)-1], top) {
			distinct = append(distinct, top)
		}
	}
	return s.intern(distinct)
}

func comparePlaces(a, b frame) int {
	if a.slot != b.slot {
		return int(a.slot - b.slot)
	}
	return int(a.count - b.count)
}

// covers reports whether a frame allows all that one with a higher count does. Once a repetition has its
// minimum, the parse that has used up fewer matches is the only one worth following.
func (s *store) covers(lower, higher frame) bool {
	return lower.slot == higher.slot && lower.below == higher.below && lower.count >= s.slots[lower.slot].min
}

func (s *store) intern(tops []frame) *stacks {
	if len(tops) == 1 {
		return s.push(tops[0])
	}
	s.key = s.key[:0]
	for _, top := range tops {
		s.key = binary.AppendUvarint(s.key, uint64(top.slot))
		s.key = binary.AppendUvarint(s.key, uint64(top.count))
		s.key = binary.AppendUvarint(s.key, top.below.id)
	}
	set := s.sets[string(s.key)]
	if set == nil {
		set = s.newSet(slices.Clone(tops))
		s.sets[string(s.key)] = set
	}
	return set
}

func (s *store) newSet(tops []frame) *stacks {
	s.lastID++
	set := &stacks{id: s.lastID, tops: tops}
	s.bytes += set.ownBytes()
	s.work += setBytes / frameBytes
	return set
}

func (set *stacks) ownBytes() int { return setBytes + frameBytes*len(set.tops) }

// retainedBytes is the memory of a set and of all those below it.
func (set *stacks) retainedBytes() (total int) {
	seen := map[*stacks]bool{set: true}
	for queue := []*stacks{set}; len(queue) > 0; queue = queue[1:] {
		total += queue[0].ownBytes()
		for _, top := range queue[0].tops {
			if !seen[top.below] {
				seen[top.below] = true
				queue = append(queue, top.below)
			}
		}
	}
	return total
}
