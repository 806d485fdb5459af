package sample

import (
	"bytes"
	"math"
	"slices"
	"unicode/utf8"

	"prism/sample/internal/grammar"
)

// Most tokens are plain text, which a JSON string holds as it is, and inside a string they are all allowed.
// Proving that takes far fewer steps than trying each one, so a walk of the trie begins with them as a set.

const (
	// maxPlain is the length, in characters, of the longest tokens in such a set.
	maxPlain = 16
	// maxProofStates bounds the positions that a proof visits.
	maxProofStates = 256
	notPlain       = math.MaxUint8
)

// byteSpan is the bytes from lo to hi inclusive.
type byteSpan struct{ lo, hi byte }

var continuation = byteSpan{lo: 0x80, hi: 0xBF}

// plainForms spells the plain characters in UTF-8: those up to U+FFFF, but for control characters, the
// quote and the backslash.
var plainForms = [][]byteSpan{
	{{lo: ' ', hi: '"' - 1}},
	{{lo: '"' + 1, hi: '\\' - 1}},
	{{lo: '\\' + 1, hi: 0x7F}},
	{{lo: 0xC2, hi: 0xDF}, continuation},
	{{lo: 0xE0, hi: 0xE0}, {lo: 0xA0, hi: 0xBF}, continuation},
	{{lo: 0xE1, hi: 0xEC}, continuation, continuation},
	{{lo: 0xED, hi: 0xED}, {lo: 0x80, hi: 0x9F}, continuation},
	{{lo: 0xEE, hi: 0xEF}, continuation, continuation},
}

// plainLength returns the characters of a text, or notPlain unless plainForms spells them all.
func plainLength(text []byte) uint8 {
	isOther := func(r rune) bool { return r < ' ' || r == '"' || r == '\\' || r > 0xFFFF }
	length := utf8.RuneCount(text)
	if length > maxPlain || !utf8.Valid(text) || bytes.ContainsFunc(text, isOther) {
		return notPlain
	}
	return uint8(length)
}

// plainReach returns a length up to which every plain text can follow a position.
func plainReach(a *grammar.Automaton, from *grammar.State) uint8 {
	seen := []*grammar.State{from}
	checked := 0
	for length := range uint8(maxPlain) {
		// A position that was seen before has been proved for more characters than are now left.
		for _, position := range seen[checked:] {
			for _, form := range plainForms {
				seen = appendAfter(seen, a, position, form)
				if len(seen) > maxProofStates || slices.Contains(seen, grammar.Dead) {
					return length
				}
			}
			checked++
		}
	}
	return maxPlain
}

// appendAfter adds the positions to which a form can lead, if they are new.
func appendAfter(
	seen []*grammar.State,
	a *grammar.Automaton,
	from *grammar.State,
	form []byteSpan,
) []*grammar.State {
	if len(form) == 0 || from == grammar.Dead {
		if slices.Contains(seen, from) {
			return seen
		}
		return append(seen, from)
	}
	var previous *grammar.State
	for b := form[0].lo; b <= form[0].hi; b++ {
		if next := a.Step(from, b); next != previous {
			seen = appendAfter(seen, a, next, form[1:])
			previous = next
		}
	}
	return seen
}
