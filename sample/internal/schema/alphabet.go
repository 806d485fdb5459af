package schema

import (
	"encoding/binary"
	"regexp/syntax"
	"slices"
	"sort"
	"unicode"

	"prism/sample/internal/grammar"
)

// Go's . and \S match more than those of ECMAScript, the standard's dialect, and its \s less.
var (
	lineBreaks = []grammar.Range{{Lo: '\n', Hi: '\n'}, {Lo: '\r', Hi: '\r'}, {Lo: 0x2028, Hi: 0x2029}}
	wideSpaces = []grammar.Range{
		{Lo: '\v', Hi: '\v'}, {Lo: 0x85, Hi: 0x85}, {Lo: 0xA0, Hi: 0xA0}, {Lo: 0x1680, Hi: 0x1680},
		{Lo: 0x2000, Hi: 0x200A}, {Lo: 0x2028, Hi: 0x2029}, {Lo: 0x202F, Hi: 0x202F},
		{Lo: 0x205F, Hi: 0x205F}, {Lo: 0x3000, Hi: 0x3000}, {Lo: 0xFEFF, Hi: 0xFEFF},
	}
)

// characters is the code points that an instruction takes.
type characters struct {
	ranges   []grammar.Range // in Go's dialect
	disputed []grammar.Range // those on which the dialects may differ
}

// charactersOf returns one object for all the instructions that take the same.
func (c *Compiler) charactersOf(inst *syntax.Inst, usesSpaces bool) *characters {
	var set characters
	if len(inst.Rune) == 1 {
		set.ranges = rangesOfLiteral(inst.Rune[0], syntax.Flags(inst.Arg)&syntax.FoldCase != 0)
	} else {
		for pair := range slices.Chunk(inst.Rune, 2) {
			set.ranges = append(set.ranges, grammar.Range{Lo: pair[0], Hi: pair[1]})
		}
		// \S and [^\s,] take all but some spaces, and \s and [\s,] take only some.
		if usesSpaces && inst.MatchRune(' ') != inst.MatchRune(0x3000) {
			set.disputed = wideSpaces
		}
	}
	if inst.Op == syntax.InstRuneAnyNotNL {
		set.disputed = lineBreaks[1:]
	}
	var key []byte
	for _, r := range slices.Concat(set.ranges, set.disputed) {
		key = binary.AppendVarint(binary.AppendVarint(key, int64(r.Lo)), int64(r.Hi))
	}
	key = append(key, byte(len(set.disputed)))
	if c.characters[string(key)] == nil {
		c.characters[string(key)] = &set
	}
	return c.characters[string(key)]
}

func rangesOfLiteral(literal rune, anyCase bool) []grammar.Range {
	ranges := []grammar.Range{{Lo: literal, Hi: literal}}
	// SimpleFold goes round the cases of a letter.
	for r := unicode.SimpleFold(literal); anyCase && r != literal; r = unicode.SimpleFold(r) {
		ranges = append(ranges, grammar.Range{Lo: r, Hi: r})
	}
	return grammar.Without(ranges) // in order
}

// holds reports whether a code point is in one of the ranges, which are in order.
func holds(ranges []grammar.Range, r rune) bool {
	i := sort.Search(len(ranges), func(i int) bool { return ranges[i].Hi >= r })
	return i < len(ranges) && ranges[i].Lo <= r
}

// verdict is what an instruction does with a character.
type verdict byte

const (
	refused verdict = iota
	taken
	disputed
)

func (set *characters) verdict(r rune) verdict {
	switch {
	case holds(set.disputed, r):
		return disputed
	case holds(set.ranges, r):
		return taken
	}
	return refused
}

// alphabet sorts the characters into classes that no instruction of some programs tells apart.
type alphabet struct{ classes [][]grammar.Range }

// writable is all code points but the surrogates.
var writable = grammar.Complement(grammar.Range{Lo: 0xD800, Hi: 0xDFFF})

func (c *Compiler) alphabetOf(lanes []lane) (a alphabet) {
	var cuts []rune
	addCuts := func(ranges []grammar.Range) {
		for _, r := range ranges {
			cuts = append(cuts, r.Lo, r.Hi+1)
		}
	}
	addCuts(writable)
	var sets []*characters
	seen := map[*characters]bool{}
	for _, l := range lanes {
		for _, set := range l.takes {
			if set != nil && !seen[set] {
				seen[set] = true
				sets = append(sets, set)
				addCuts(set.ranges)
				addCuts(set.disputed)
			}
		}
	}
	slices.Sort(cuts)
	cuts = slices.Compact(cuts)
	if !c.spend(len(cuts) * (1 + len(sets)/16)) {
		return a
	}

	classOf := map[string]int{}
	verdicts := make([]byte, len(sets))
	for i, lo := range cuts[:len(cuts)-1] {
		if !holds(writable, lo) {
			continue
		}
		for j, set := range sets {
			verdicts[j] = byte(set.verdict(lo))
		}
		class, known := classOf[string(verdicts)]
		if !known {
			class = len(a.classes)
			classOf[string(verdicts)] = class
			a.classes = append(a.classes, nil)
		}
		a.classes[class] = append(a.classes[class], grammar.Range{Lo: lo, Hi: cuts[i+1] - 1})
	}
	return a
}

// verdict asks about the first character of a class, which stands for all.
func (a *alphabet) verdict(set *characters, class int) verdict {
	return set.verdict(a.classes[class][0].Lo)
}

// rangesOf returns the code points of a move's classes.
func (a *alphabet) rangesOf(classes string) (ranges []grammar.Range) {
	for class, own := range a.classes {
		if classes[class] == 1 {
			ranges = append(ranges, own...)
		}
	}
	return grammar.Without(ranges) // joined and in order
}
