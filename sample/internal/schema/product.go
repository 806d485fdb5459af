package schema

import (
	"encoding/binary"
	"slices"

	"prism/sample/internal/grammar"
)

// text is what is asked of a string's characters.
type text struct {
	required, excluded []*pattern
	lengths            counts
	how                *spelling
}

// place is a state of the automaton that runs the patterns side by side.
type place struct {
	at     []*threads // in each lane
	length int        // of the text so far, as far as it is told apart
	moves  []move
	ending *grammar.Expr // nil if the text cannot end here

	sources  []*place // those with a move to this one
	distance int      // the fewest characters to an ending
	rule     *grammar.Expr
}

// move is a step on any character of some classes.
type move struct {
	classes string // has a byte for each class, which is 1 if the move takes it
	to      *place
}

// lane is one of the programs that run side by side.
type lane struct {
	*program
	// needed says that the text must match. The lane may then guess which of its threads will, and follow
	// only that one, where all sets of threads could be exponentially many.
	needed bool
}

// product writes that automaton as a grammar, one rule for each place.
type product struct {
	*Compiler
	text
	lanes    []lane
	alphabet alphabet
	// counted says that the recogniser counts up to the maximum length, so that places need not.
	counted bool

	places  []*place
	byKey   map[string]*place
	endings map[string]*grammar.Expr // by the watched patterns that match
}

// restOfMatch matches a text from its first character on, and what follows it.
func (c *Compiler) restOfMatch(t text) *grammar.Expr {
	if c.err != nil {
		return grammar.Choice()
	}
	p := &product{Compiler: c, text: t, byKey: map[string]*place{}, endings: map[string]*grammar.Expr{}}
	// Counting must know which endings can be completed, and the value after a key may be impossible.
	p.counted = t.lengths.max != noLimit && !t.how.isKey
	var at []*threads
	for i, pattern := range slices.Concat(t.required, t.excluded, t.how.watched) {
		for _, part := range pattern.parts {
			needed := i < len(t.required) && !part.negated
			p.lanes = append(p.lanes, lane{program: part.program, needed: needed})
			at = append(at, c.startOf(part.program))
		}
	}
	p.alphabet = c.alphabetOf(p.lanes)
	start := p.place(at, 0)
	for i := 0; i < len(p.places) && c.err == nil; i++ { // the list grows meanwhile
		p.explore(p.places[i])
	}
	p.measure()
	if c.err != nil || start.rule == nil || start.distance > t.lengths.max {
		return grammar.Choice()
	}
	p.writeRules()
	if p.counted {
		return grammar.Budget(start.rule, t.lengths.max)
	}
	return start.rule
}

func (p *product) place(at []*threads, length int) *place {
	key := binary.AppendUvarint(make([]byte, 0, 32), uint64(length))
	for _, live := range at {
		key = binary.AppendUvarint(key, uint64(live.id))
	}
	here := p.byKey[string(key)]
	if here == nil {
		here = &place{at: slices.Clone(at), length: length}
		p.byKey[string(key)] = here
		p.places = append(p.places, here)
		p.spend(2 + len(at))
	}
	return here
}

// explore finds a place's ending and moves.
func (p *product) explore(here *place) {
	if here.length >= p.lengths.min {
		here.ending = p.endingAt(here.at)
	}
	if here.length >= p.lengths.max {
		return
	}
	length := here.length
	if length < p.lengths.min || (p.lengths.max != noLimit && !p.counted) {
		length++
	}
	taken := map[*place][]byte{}
	var order []*place
	options := make([][]*threads, len(p.lanes))
	for class := range p.alphabet.classes {
		for i, l := range p.lanes {
			options[i] = p.advance(l, here.at[i], &p.alphabet, class)
		}
		p.combine(options, make([]*threads, 0, len(options)), func(at []*threads) {
			next := p.place(at, length)
			if taken[next] == nil {
				taken[next] = make([]byte, len(p.alphabet.classes))
				order = append(order, next)
			}
			taken[next][class] = 1
		})
	}
	p.spend(2*len(order) + len(p.alphabet.classes)*len(p.lanes)/16)
	for _, next := range order {
		here.moves = append(here.moves, move{classes: string(taken[next]), to: next})
		next.sources = append(next.sources, here)
	}
}

// combine visits each way to extend chosen by one option of every lane that is left.
func (p *product) combine(options [][]*threads, chosen []*threads, visit func([]*threads)) {
	if len(chosen) == len(options) {
		visit(chosen)
		return
	}
	for i, option := range options[len(chosen)] {
		if p.spend(min(i, 1)) {
			p.combine(options, append(chosen, option), visit)
		}
	}
}

// endingAt returns what follows a text that ends with these threads, or nil if it may not end.
func (p *product) endingAt(at []*threads) *grammar.Expr {
	// Each call reads the lanes of the next pattern.
	matches := func(pattern *pattern) bool {
		all := true
		for i, part := range pattern.parts {
			all = all && at[i].matchesAtEnd != part.negated
		}
		at = at[len(pattern.parts):]
		return all
	}
	for _, pattern := range p.required {
		if !matches(pattern) {
			return nil
		}
	}
	if slices.ContainsFunc(p.excluded, matches) {
		return nil
	}
	var matched []*pattern
	var key []byte
	for i, pattern := range p.how.watched {
		if matches(pattern) {
			matched = append(matched, pattern)
			key = binary.AppendUvarint(key, uint64(i))
		}
	}
	ending, known := p.endings[string(key)]
	if !known {
		ending = p.how.ending(matched)
		p.endings[string(key)] = ending
	}
	return ending
}

// measure gives a distance and an empty rule to each place from which an ending can be reached.
func (p *product) measure() {
	var queue []*place
	for _, here := range p.places {
		if here.ending != nil {
			here.rule = grammar.Choice(here.ending)
			queue = append(queue, here)
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		for _, source := range queue[0].sources {
			if source.rule == nil {
				source.rule = grammar.Choice()
				source.distance = queue[0].distance + 1
				queue = append(queue, source)
			}
		}
	}
}

func (p *product) writeRules() {
	characters := map[string]*grammar.Expr{}
	for _, here := range p.places {
		for _, m := range here.moves {
			if m.to.rule == nil {
				continue
			}
			if characters[m.classes] == nil {
				characters[m.classes] = p.class(p.alphabet.rangesOf(m.classes), p.how.bare)
			}
			character := characters[m.classes]
			if p.counted {
				character = grammar.Spending(character, m.to.distance)
			}
			here.rule.Add(grammar.Sequence(character, m.to.rule))
		}
	}
}
