package schema

import (
	"regexp/syntax"

	"prism/sample/internal/grammar"
)

const maxPatterns = 4

// place is a state of the automaton that runs several patterns side by side and
// counts characters.
type place struct {
	pcs    [maxPatterns]uint32
	length int
	ended  bool // past a $
}

// product writes that automaton as a grammar, one rule for each place.
type product struct {
	*Compiler
	patterns []*pattern
	spelling
	least, most int
	places      map[place]*grammar.Expr
	queue       []place
	characters  map[[maxPatterns]uint32]*grammar.Expr
}

// spelling is how a text is written: inside a JSON string, or as it is.
type spelling struct {
	oneOf  func([]grammar.Range) *grammar.Expr // matches one of the code points
	closer *grammar.Expr
}

// restOfMatch matches a text that fits the patterns and has from least to
// most characters, with its closer.
func (c *Compiler) restOfMatch(patterns []*pattern, least, most int, how spelling) *grammar.Expr {
	p := &product{
		Compiler: c, patterns: patterns, least: least, most: most, spelling: how,
		places: map[place]*grammar.Expr{}, characters: map[[maxPatterns]uint32]*grammar.Expr{},
	}
	var start place
	for i, pattern := range patterns {
		start.pcs[i] = uint32(pattern.program.Start)
	}
	rest := p.from(start)
	for ; len(p.queue) > 0 && c.spend(2); p.queue = p.queue[1:] {
		if at := p.queue[0]; !p.addSilentMoves(at) {
			p.addCharacter(at)
		}
	}
	return rest
}

func (p *product) from(at place) *grammar.Expr {
	if p.places[at] == nil {
		p.places[at], p.queue = grammar.Choice(), append(p.queue, at)
	}
	return p.places[at]
}

// addSilentMoves follows the first pattern that can move without a character,
// and reports whether there is one.
func (p *product) addSilentMoves(at place) bool {
	for i, pattern := range p.patterns {
		inst, next := &pattern.program.Inst[at.pcs[i]], at
		switch inst.Op {
		case syntax.InstAlt, syntax.InstAltMatch:
			next.pcs[i] = inst.Arg
			p.places[at].Add(p.from(next))
		case syntax.InstEmptyWidth:
			if syntax.EmptyOp(inst.Arg)&(syntax.EmptyBeginText|syntax.EmptyBeginLine) == 0 {
				next.ended = true
			} else if at.length > 0 {
				return true
			}
		case syntax.InstCapture, syntax.InstNop:
		default:
			continue
		}
		next.pcs[i] = inst.Out
		p.places[at].Add(p.from(next))
		return true
	}
	return false
}

// addCharacter adds the closing quote if all patterns have matched, or a
// character that they all take.
func (p *product) addCharacter(at place) {
	next, matched := at, 0
	for i, pattern := range p.patterns {
		inst := &pattern.program.Inst[at.pcs[i]]
		if next.pcs[i] = inst.Out; inst.Op == syntax.InstMatch {
			matched++
		}
	}
	if matched == len(p.patterns) && at.length >= p.least {
		p.places[at].Add(p.closer)
	}
	if matched > 0 || at.ended || at.length >= p.most {
		return
	}
	if p.most != noLimit || at.length < max(p.least, 1) { // larger lengths are all alike
		next.length++
	}
	if character := p.character(at.pcs); character != nil {
		p.places[at].Add(grammar.Sequence(character, p.from(next)))
	}
}

// character matches what all the instructions take, or is nil if that is nothing.
func (p *product) character(pcs [maxPatterns]uint32) *grammar.Expr {
	if character, known := p.characters[pcs]; known {
		return character
	}
	var refused []grammar.Range
	for i, pattern := range p.patterns {
		refused = append(refused, grammar.Complement(rangesOf(&pattern.program.Inst[pcs[i]])...)...)
	}
	p.characters[pcs] = nil
	if taken := grammar.Complement(refused...); p.spend(len(refused)) && taken != nil {
		p.characters[pcs] = p.oneOf(taken)
	}
	return p.characters[pcs]
}
