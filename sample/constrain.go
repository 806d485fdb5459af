package sample

import (
	"math"
	"slices"

	"prism/sample/internal/grammar"
)

// A grammar is applied in one of two ways, with the same result. Where it allows few tokens, a walk of the
// vocabulary's trie lists them quickly. Where it allows many, the check is deferred: the grammar is asked
// only about the few hundred tokens that top-k comes to consider.
const (
	// shortWalk is the number of nodes after which a walk gives up.
	shortWalk = 8192
	// maxWalkedBreadth is the number of possible next bytes above which no walk is tried. It is that of the
	// continuation bytes of UTF-8, with which few tokens begin.
	maxWalkedBreadth = 64
)

// allowGrammar allows the tokens that can come next in the answer.
func (s *Sampler) allowGrammar() {
	if listed := s.listTokens(); listed != nil {
		copy(s.allowed, listed)
	} else {
		s.allowed.fill()
		s.deferred = true
	}
	st := &s.state
	ends := s.vocabulary.end
	for _, id := range ends { // whatever their text
		s.allowed.remove(id)
	}

	s.named = st.options.Grammar.automaton.Tokens(s.named[:0], st.position)
	if st.position.Complete() {
		s.named = append(s.named, ends...)
	}
	if st.thinking.phase == undecided {
		s.named = append(s.named, st.options.Reasoning.Start)
	}
	for _, id := range s.named {
		if s.vocabulary.has(id) {
			s.allowed.add(id)
		}
	}
}

// listTokens returns the tokens whose text can come next, or nil if deferring the check is quicker.
func (s *Sampler) listTokens() bitset {
	automaton := s.state.options.Grammar.automaton
	limit := shortWalk
	if s.topK() == 0 { // every token is a candidate, so deferring would save nothing
		limit = math.MaxInt
	} else if automaton.Breadth(s.state.position) > maxWalkedBreadth {
		return nil
	}
	m := s.masks.get(automaton, s.vocabulary, s.state.position, limit)
	if !m.finished {
		return nil
	}
	return m.tokens
}

// grammarPermits is the deferred check.
func (s *Sampler) grammarPermits(id int32) bool {
	text := s.vocabulary.text(id)
	if len(text) > 0 && s.state.options.Grammar.automaton.Read(s.state.position, text) != grammar.Dead {
		return true
	}
	return slices.Contains(s.named, id)
}

// followGrammar moves past a permitted token. The end of generation stays in place.
func (s *Sampler) followGrammar(id int32) {
	st := &s.state
	automaton := st.options.Grammar.automaton
	if !slices.Contains(s.named, id) {
		st.position = automaton.Read(st.position, s.vocabulary.text(id))
	} else if next := automaton.StepToken(st.position, id); next != grammar.Dead {
		st.position = next
	}
}
