package schema

import (
	"regexp/syntax"

	"prism/sample/internal/grammar"
)

const maxPatterns = 4

// place is a state of the automaton that runs several patterns side by side and
// counts characters.
type place struct {
	at     instructions
	length int
	ended  bool // past a $
}

// instructions holds the index of one instruction in each pattern's program.
type instructions [maxPatterns]uint32

// product writes that automaton as a grammar, one rule for each place.
type product struct {
	*Compiler
	spelling
	patterns []*pattern
	lengths  counts

	places     map[place]*grammar.Expr
	queue      []place // those whose rules are still empty
	characters map[instructions]*grammar.Expr
}

// spelling is how a text is written: inside a JSON string, or as it is.
type spelling struct {
	oneOf  func([]grammar.Range) *grammar.Expr // matches one of the code points
	closer *grammar.Expr
}

// restOfMatch matches a text that fits the patterns and the lengths, with its closer.
func (c *Compiler) restOfMatch(patterns []*pattern, lengths counts, how spelling) *grammar.Expr {
	p := &product{
		Compiler: c, spelling: how, patterns: patterns, lengths: lengths,
		places: map[place]*grammar.Expr{}, characters: map[instructions]*grammar.Expr{},
	}
	var start place
	for i, pattern := range patterns {
		start.at[i] = uint32(pattern.program.Start)
	}
	rest := p.from(start)
	for len(p.queue) > 0 && c.spend(2) {
		here := p.queue[0]
		p.queue = p.queue[1:]
		if !p.addSilentMoves(here) {
			p.addCharacter(here)
		}
	}
	return rest
}

// from returns the rule for the rest of the text from a place on.
func (p *product) from(here place) *grammar.Expr {
	if p.places[here] == nil {
		p.places[here] = grammar.Choice()
		p.queue = append(p.queue, here)
	}
	return p.places[here]
}

// addSilentMoves follows the first pattern that can move without a character,
// and reports whether there is one.
func (p *product) addSilentMoves(here place) bool {
	const beginnings = syntax.EmptyBeginText | syntax.EmptyBeginLine
	rule := p.places[here]
	for i, pattern := range p.patterns {
		inst := &pattern.program.Inst[here.at[i]]
		next := here
		switch inst.Op {
		case syntax.InstAlt, syntax.InstAltMatch:
			next.at[i] = inst.Arg
			rule.Add(p.from(next))
		case syntax.InstEmptyWidth:
			if syntax.EmptyOp(inst.Arg)&beginnings == 0 {
				next.ended = true
			} else if here.length > 0 {
				return true // a ^ after some text leads nowhere
			}
		case syntax.InstCapture, syntax.InstNop:
		default:
			continue
		}
		next.at[i] = inst.Out
		rule.Add(p.from(next))
		return true
	}
	return false
}

// addCharacter adds the closer if all patterns have matched, or a character that they all take.
func (p *product) addCharacter(here place) {
	rule := p.places[here]
	next := here
	matched := 0
	for i, pattern := range p.patterns {
		inst := &pattern.program.Inst[here.at[i]]
		next.at[i] = inst.Out
		if inst.Op == syntax.InstMatch {
			matched++
		}
	}
	if matched == len(p.patterns) && here.length >= p.lengths.min {
		rule.Add(p.closer)
	}
	if matched > 0 || here.ended || here.length >= p.lengths.max {
		return
	}
	// With no maximum, all lengths from the minimum on are alike, except that ^ tells 0 from 1.
	if p.lengths.max != noLimit || here.length < max(p.lengths.min, 1) {
		next.length++
	}
	if character := p.character(here.at); character != nil {
		rule.Add(grammar.Sequence(character, p.from(next)))
	}
}

// character matches what all the instructions take, or is nil if that is nothing.
func (p *product) character(at instructions) *grammar.Expr {
	character, known := p.characters[at]
	if known {
		return character
	}
	var refused []grammar.Range
	for i, pattern := range p.patterns {
		refused = append(refused, grammar.Complement(rangesOf(&pattern.program.Inst[at[i]])...)...)
	}
	taken := grammar.Complement(refused...)
	if p.spend(len(refused)) && taken != nil {
		character = p.oneOf(taken)
	}
	p.characters[at] = character
	return character
}
