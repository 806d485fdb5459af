package sample

import (
	"math"
	"slices"

	"prism/sample/internal/grammar"
)

// A grammar is applied in one of two ways, with the same result. Where it allows
// few tokens, a walk of the vocabulary's trie lists them quickly. Where it allows
// many, the walk gives up after shortWalk nodes, and the grammar is asked only
// about the few hundred tokens that top-k comes to consider.
const shortWalk = 8192

// trieWalk lists the tokens whose text can follow a position in a grammar.
type trieWalk struct {
	from     *grammar.State
	limit    int
	finished bool
	tokens   bitset
	path     []*grammar.State
}

func (w *trieWalk) run(a *grammar.Automaton, v *Vocabulary, from *grammar.State, limit int) {
	if w.from == from && w.limit == limit {
		return
	}
	if w.tokens == nil {
		w.tokens = newBitset(v.size)
	}
	clear(w.tokens)
	nodes, path, i := v.trie(), append(w.path[:0], from), int32(0)
	for left := limit; left > 0 && int(i) < len(nodes); left-- {
		node := &nodes[i]
		next := a.Step(path[node.depth], node.last)
		if next == grammar.Dead {
			i = node.skip
			continue
		}
		if node.token >= 0 {
			w.tokens.add(node.token)
		}
		path = append(path[:node.depth+1], next)
		i++
	}
	w.from, w.limit, w.finished, w.path = from, limit, int(i) == len(nodes), path
	if a.Err() != nil {
		w.from = nil
	}
}

// allowGrammar allows the tokens that can come next in the answer.
func (s *Sampler) allowGrammar() {
	st, v := &s.state, s.vocabulary
	a, limit := st.options.Grammar.automaton, shortWalk
	if s.topK() == 0 {
		limit = math.MaxInt
	}
	s.walk.run(a, v, st.position, limit)
	if s.deferred = !s.walk.finished; s.deferred {
		s.allowed.fill()
	} else {
		copy(s.allowed, s.walk.tokens)
	}
	for _, id := range v.end {
		s.allowed.remove(id)
	}

	s.named = a.Tokens(s.named[:0], st.position)
	if st.position.Complete() {
		s.named = append(s.named, v.end...)
	}
	if st.thinking.phase == undecided {
		s.named = append(s.named, st.options.Reasoning.Start)
	}
	for _, id := range s.named {
		if v.has(id) {
			s.allowed.add(id)
		}
	}
}

func (s *Sampler) grammarPermits(id int32) bool {
	text := s.vocabulary.text(id)
	return len(text) > 0 && s.state.options.Grammar.automaton.Read(s.state.position, text) != grammar.Dead ||
		slices.Contains(s.named, id)
}

// followGrammar moves past a permitted token. The end of generation stays in place.
func (s *Sampler) followGrammar(id int32) {
	st := &s.state
	a := st.options.Grammar.automaton
	if !slices.Contains(s.named, id) {
		st.position = a.Read(st.position, s.vocabulary.text(id))
	} else if next := a.StepToken(st.position, id); next != grammar.Dead {
		st.position = next
	}
}
