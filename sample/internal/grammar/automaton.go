package grammar

import (
	"errors"
	"slices"
)

const (
	// maxWork bounds the frames touched between two calls of Begin.
	maxWork = 1 << 21
	// maxBytes bounds the cached states, and again the stacks that a position depends on.
	maxBytes = 16 << 20

	stateBytes = 64
	tableBytes = 256 * 8
)

// ErrTooComplex reports a grammar that leaves too many parses open at once.
var ErrTooComplex = errors.New("it is too ambiguous or too deeply nested to follow")

// State stands for all the prefixes that can go on in the same ways.
type State struct {
	stacks   *stacks // each has a byte, a token or the end of the text on top
	complete bool
	next     *[256]*State // by byte; nil where the step has not been made yet
}

// Dead is the state of a text that nothing can complete.
var Dead = &State{stacks: nothing}

// Complete reports whether the text may end here.
func (s *State) Complete() bool { return s.complete }

// Automaton recognises the prefixes of a grammar's texts. A state is the set of call stacks that a text
// leaves open, and a step is computed once and then looked up. Where rules do not nest without bound, there
// are finitely many states, so this is a DFA, built as far as it is used.
// It is not safe for concurrent use.
type Automaton struct {
	*program
	store   store
	closure closure
	start   *State
	states  map[*stacks]*State // by their stacks, and by any set whose closure those are
	tabled  []*State           // the states that have a next table
	matched []*stacks          // scratch: what remains of the stacks that take a byte or token
}

// New compiles a grammar.
func New(root *Expr) (*Automaton, error) {
	p, err := compile(root)
	if err != nil {
		return nil, err
	}
	a := &Automaton{program: p, store: store{slots: p.slots}}
	a.closure = closure{program: p, store: &a.store}
	a.dropCache()
	bottom := a.store.push(frame{slot: acceptSlot, below: nothing})
	a.start = a.stateOf(a.store.push(frame{slot: rootSlot, below: bottom}))
	return a, a.Err()
}

// Start returns the state of the empty text.
func (a *Automaton) Start() *State { return a.start }

// Begin renews the work budget for exploring from s, and drops the cache if it
// is full. States stay valid.
func (a *Automaton) Begin(s *State) {
	a.store.work = 0
	if a.store.bytes <= maxBytes {
		return
	}
	a.dropCache()
	if s.stacks.retainedBytes() > maxBytes {
		a.store.work = maxWork + 1 // the bytes stay counted, so that the next call checks again
		return
	}
	a.store.bytes = 0
}

func (a *Automaton) dropCache() {
	for _, s := range a.tabled {
		s.next = nil
	}
	a.tabled = nil
	a.states = map[*stacks]*State{}
	a.store.forget()
}

// Err reports whether the steps since Begin ran out of budget. Their results
// then mean nothing.
func (a *Automaton) Err() error {
	if a.store.exhausted() {
		return ErrTooComplex
	}
	return nil
}

// Step returns the state after one more byte.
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

// Breadth returns how many different bytes can follow s.
func (a *Automaton) Breadth(s *State) int {
	var all byteSet
	for _, top := range s.stacks.tops {
		if term := a.slots[top.slot]; term.op == opBytes {
			all = all.union(a.sets[term.arg])
		}
	}
	return all.size()
}

// Tokens appends the ids that the grammar names as able to follow s.
func (a *Automaton) Tokens(ids []int32, s *State) []int32 {
	for _, top := range s.stacks.tops {
		if term := a.slots[top.slot]; term.op == opToken {
			ids = append(ids, term.arg)
		}
	}
	return ids
}

// NamedTokens returns all the ids that the grammar names.
func (a *Automaton) NamedTokens() (ids []int32) {
	for _, term := range a.slots {
		if term.op == opToken && term.arg != noToken {
			ids = append(ids, term.arg)
		}
	}
	return ids
}

// StepToken returns the state after one of the ids that Tokens gives.
func (a *Automaton) StepToken(s *State, id int32) *State {
	a.matched = a.matched[:0]
	for _, top := range s.stacks.tops {
		if term := a.slots[top.slot]; term.op == opToken && term.arg == id {
			a.matched = append(a.matched, a.store.afterMatch(top))
		}
	}
	return a.stateOfMatched()
}

// learnStep computes a step and records it for every byte that s cannot tell from b.
func (a *Automaton) learnStep(s *State, b byte) *State {
	a.store.work += len(s.stacks.tops)
	if s == Dead || a.store.exhausted() {
		return Dead
	}
	a.matched = a.matched[:0]
	alike := byteSet{}.complement()
	for _, top := range s.stacks.tops {
		term := a.slots[top.slot]
		if term.op != opBytes {
			continue
		}
		if set := &a.sets[term.arg]; set.has(b) {
			alike = alike.intersection(*set)
			a.matched = append(a.matched, a.store.afterMatch(top))
		} else {
			alike = alike.intersection(set.complement())
		}
	}
	next := a.stateOfMatched()
	if a.store.exhausted() {
		return Dead
	}
	if s.next == nil {
		s.next = new([256]*State)
		a.tabled = append(a.tabled, s)
		a.store.bytes += tableBytes
		a.store.work += tableBytes / frameBytes
	}
	for other := range alike.all() {
		s.next[other] = next
	}
	return next
}

func (a *Automaton) stateOfMatched() *State {
	if len(a.matched) == 0 {
		return Dead
	}
	return a.stateOf(a.store.union(a.matched))
}

// stateOf returns the state for the closure of a set.
func (a *Automaton) stateOf(set *stacks) *State {
	if known := a.states[set]; known != nil {
		return known
	}
	closed := a.closure.of(set)
	if a.store.exhausted() {
		return Dead
	}
	s := a.states[closed]
	if s == nil {
		accepts := func(top frame) bool { return top.slot == acceptSlot }
		s = &State{stacks: closed, complete: slices.ContainsFunc(closed.tops, accepts)}
		a.states[closed] = s
	}
	a.states[set] = s
	a.store.bytes += stateBytes
	return s
}
