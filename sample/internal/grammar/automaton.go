package grammar

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"
)

const (
	// maxWork bounds the items touched between two calls of Begin.
	maxWork = 1 << 21
	// maxBytes bounds the cached states, and again those that a position depends on.
	maxBytes = 16 << 20

	itemBytes  = 24 + 20 // itself, and its part of the key
	stateBytes = 128
	tableBytes = 256 * 8

	// wholeText is the rule of the items whose end is the end of the text.
	wholeText = -1
)

// ErrTooComplex reports a grammar that leaves too many parses open at once.
var ErrTooComplex = errors.New("it is too ambiguous or too deeply nested to follow")

// item is an Earley item: a place in an alternative, and whom to tell at its end.
type item struct {
	slot   int32
	count  int32  // repetitions of the slot so far
	rule   int32  // the rule that the alternative completes
	origin *State // where that rule began; nil for the state that holds the item
}

// State stands for all the prefixes that can go on in the same ways.
type State struct {
	id       uint64
	items    []item
	complete bool
	next     *[256]*State
}

// Dead is the state of a text that nothing can complete.
var Dead = &State{}

// Complete reports whether the text may end here.
func (s *State) Complete() bool { return s.complete }

// Automaton is an Earley recogniser whose item sets are interned and whose
// steps are cached, so that it runs as a lazily built DFA. Unlike a set of
// stacks it stays polynomial on ambiguous and left-recursive grammars.
// It is not safe for concurrent use.
type Automaton struct {
	*program
	start  *State
	states map[string]*State
	tabled []*State // the states that have a next table
	bytes  int
	lastID uint64
	work   int

	agenda []item
	seen   map[item]struct{}
	kept   []item
	key    []byte
}

// New compiles a grammar.
func New(root *Expr) (*Automaton, error) {
	p, err := compile(root)
	if err != nil {
		return nil, err
	}
	a := &Automaton{program: p, states: map[string]*State{}, seen: map[item]struct{}{}}
	a.agenda = append(a.agenda, item{rule: wholeText})
	a.start = a.close()
	return a, a.Err()
}

// Start returns the state of the empty text.
func (a *Automaton) Start() *State { return a.start }

// Begin renews the work budget for exploring from s, and drops the cache if it
// is full. States stay valid.
func (a *Automaton) Begin(s *State) {
	a.work = 0
	if a.bytes <= maxBytes {
		return
	}
	for _, tabled := range a.tabled {
		tabled.next = nil
	}
	a.states, a.tabled = map[string]*State{}, nil
	if retainedBytes(s) > maxBytes {
		a.work = maxWork + 1
		return
	}
	a.bytes = 0
}

// Err reports whether the steps since Begin ran out of budget. Their results
// then mean nothing.
func (a *Automaton) Err() error {
	if a.work > maxWork {
		return ErrTooComplex
	}
	return nil
}

func retainedBytes(s *State) (total int) {
	seen := map[*State]bool{nil: true, s: true}
	for queue := []*State{s}; len(queue) > 0; queue = queue[1:] {
		total += stateBytes + itemBytes*len(queue[0].items)
		for _, it := range queue[0].items {
			if !seen[it.origin] {
				seen[it.origin], queue = true, append(queue, it.origin)
			}
		}
	}
	return total
}

// Step returns the state after one more byte. s must not be Dead.
func (a *Automaton) Step(s *State, b byte) *State {
	if s.next != nil && s.next[b] != nil {
		return s.next[b]
	}
	return a.learnStep(s, b)
}

// Read returns the state after more text.
func (a *Automaton) Read(s *State, text []byte) *State {
	for i := 0; i < len(text) && s != Dead; i++ {
		s = a.Step(s, text[i])
	}
	return s
}

// Tokens appends the ids that the grammar names as able to follow s.
func (a *Automaton) Tokens(ids []int32, s *State) []int32 {
	for _, it := range s.items {
		if slot := a.slots[it.slot]; slot.op == opToken {
			ids = append(ids, slot.arg)
		}
	}
	return ids
}

// StepToken returns the state after one of the ids that Tokens gives.
func (a *Automaton) StepToken(s *State, id int32) *State {
	a.advance(s, opToken, id)
	return a.close()
}

// learnStep computes a step and records it for every byte that the items of s
// cannot tell from b.
func (a *Automaton) learnStep(s *State, b byte) *State {
	if a.work += len(s.items); a.Err() != nil {
		return Dead
	}
	alike := byteSet{^uint64(0), ^uint64(0), ^uint64(0), ^uint64(0)}
	for _, it := range s.items {
		slot := a.slots[it.slot]
		if slot.op != opBytes {
			continue
		}
		set, flip := &a.sets[slot.arg], ^uint64(0)
		if set.has(b) {
			flip = 0
			a.pass(s, it)
		}
		for i := range alike {
			alike[i] &= set[i] ^ flip
		}
	}
	next := a.close()
	if a.Err() != nil {
		return Dead
	}
	if s.next == nil {
		s.next, a.tabled = new([256]*State), append(a.tabled, s)
		a.bytes += tableBytes
		a.work += tableBytes / itemBytes
	}
	for other := range s.next {
		if alike.has(byte(other)) {
			s.next[other] = next
		}
	}
	return next
}

// advance passes the items of s that wait for the given token or rule.
func (a *Automaton) advance(s *State, op opcode, arg int32) {
	a.work += len(s.items)
	for _, it := range s.items {
		if slot := a.slots[it.slot]; slot.op == op && slot.arg == arg {
			a.pass(s, it)
		}
	}
}

// pass puts an item of s on the agenda with one more match of its slot.
func (a *Automaton) pass(s *State, it item) {
	switch slot := a.slots[it.slot]; {
	case it.count+1 == slot.max:
		it.slot, it.count = it.slot+1, 0
	case slot.max != Unbounded || it.count < slot.min:
		it.count++ // only while it matters, so that loops return to a known state
	}
	it.origin = cmp.Or(it.origin, s)
	a.agenda = append(a.agenda, it)
}

// close works off the agenda and returns the state that results.
func (a *Automaton) close() *State {
	complete := false
	for len(a.agenda) > 0 && a.Err() == nil {
		it := a.agenda[len(a.agenda)-1]
		a.agenda = a.agenda[:len(a.agenda)-1]
		a.work++
		if _, seen := a.seen[it]; seen {
			continue
		}
		a.seen[it] = struct{}{}
		switch {
		case a.slots[it.slot].op != opEnd:
			a.expand(it)
		case it.rule == wholeText:
			complete = true
		case it.origin != nil:
			a.advance(it.origin, opRule, it.rule)
		}
	}
	s := a.intern(complete)
	a.agenda, a.kept = a.agenda[:0], a.kept[:0]
	if len(a.seen) > 256 {
		a.seen = map[item]struct{}{} // clearing a map costs as much as its largest size
	}
	clear(a.seen)
	return s
}

func (a *Automaton) expand(it item) {
	slot := a.slots[it.slot]
	if it.count >= slot.min {
		a.agenda = append(a.agenda, item{slot: it.slot + 1, rule: it.rule, origin: it.origin})
	}
	if it.count == slot.max {
		return
	}
	callee := item{rule: slot.arg}
	if slot.op == opRule && slot.max == 1 && a.slots[it.slot+1].op == opEnd {
		// A tail call: right recursion then needs no chain of origins.
		callee.rule, callee.origin = it.rule, it.origin
	} else {
		a.kept = append(a.kept, it)
	}
	if slot.op == opRule {
		a.work += len(a.rules[slot.arg])
		for _, callee.slot = range a.rules[slot.arg] {
			a.agenda = append(a.agenda, callee)
		}
	}
}

func (a *Automaton) intern(complete bool) *State {
	if len(a.kept) == 0 && !complete || a.Err() != nil {
		return Dead
	}
	slices.SortFunc(a.kept, func(x, y item) int {
		return cmp.Or(int(x.slot-y.slot), int(x.count-y.count), int(x.rule-y.rule), cmp.Compare(x.originID(), y.originID()))
	})
	a.key = a.key[:0]
	for _, it := range a.kept {
		for _, field := range [...]uint64{uint64(it.slot), uint64(it.count), uint64(it.rule - wholeText), it.originID()} {
			a.key = binary.AppendUvarint(a.key, field)
		}
	}
	if complete {
		a.key = append(a.key, 0)
	}
	s := a.states[string(a.key)]
	if s == nil {
		a.lastID++
		s = &State{id: a.lastID, items: slices.Clone(a.kept), complete: complete}
		a.states[string(a.key)] = s
		a.bytes += stateBytes + itemBytes*len(s.items)
	}
	return s
}

func (it item) originID() uint64 {
	if it.origin == nil {
		return 0
	}
	return it.origin.id
}
