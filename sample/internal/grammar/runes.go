package grammar

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"
)

// Range is the code points from Lo to Hi inclusive.
type Range struct{ Lo, Hi rune }

// encodings are the runs of code points whose UTF-8 forms are equally long.
// The gap is the surrogates, which have none.
var encodings = []Range{{0, 0x7F}, {0x80, 0x7FF}, {0x800, 0xD7FF}, {0xE000, 0xFFFF}, {0x10000, utf8.MaxRune}}

// AnyCharacter matches one code point.
var AnyCharacter = Class(Range{0, utf8.MaxRune})

// Complement returns the code points that are in none of the ranges.
func Complement(ranges ...Range) []Range {
	var gaps []Range
	next := rune(0)
	byStart := func(a, b Range) int { return cmp.Compare(a.Lo, b.Lo) }
	for _, r := range slices.SortedFunc(slices.Values(ranges), byStart) {
		if r.Lo > next {
			gaps = append(gaps, Range{next, r.Lo - 1})
		}
		next = max(next, r.Hi+1)
	}
	if next <= utf8.MaxRune {
		gaps = append(gaps, Range{next, utf8.MaxRune})
	}
	return gaps
}

// Without returns the code points of ranges that are not among the excluded.
func Without(ranges []Range, excluded ...Range) []Range {
	return Complement(append(Complement(ranges...), excluded...)...)
}

// Class matches the UTF-8 form of one code point in any of the ranges.
func Class(ranges ...Range) *Expr {
	ascii := OneOf("")
	class := Choice(ascii)
	for _, r := range ranges {
		for c := r.Lo; c <= min(r.Hi, encodings[0].Hi); c++ {
			ascii.bytes.add(byte(c))
		}
		for _, e := range encodings[1:] {
			lo, hi := max(r.Lo, e.Lo), min(r.Hi, e.Hi)
			if lo <= hi {
				addEncodings(class, lo, hi)
			}
		}
	}
	if len(class.parts) == 1 {
		return ascii
	}
	return class
}

// addEncodings splits lo..hi until each byte of the encoding ranges freely.
func addEncodings(class *Expr, lo, hi rune) {
	for shift := 6; shift < 6*utf8.RuneLen(lo); shift += 6 {
		low := rune(1)<<shift - 1 // the bits of the last bytes, six in each
		sameLeadingBytes := lo&^low == hi&^low
		lastBytesAreFree := lo&low == 0 && hi&low == low
		if sameLeadingBytes || lastBytesAreFree {
			continue
		}
		split := hi &^ low
		if lo&low != 0 {
			split = (lo | low) + 1
		}
		addEncodings(class, lo, split-1)
		addEncodings(class, split, hi)
		return
	}
	first, last := string(lo), string(hi)
	parts := make([]*Expr, len(first))
	for i := range parts {
		parts[i] = ByteRange(first[i], last[i])
	}
	class.Add(Sequence(parts...))
}

// Until matches any text up to and including the first occurrence of end.
func Until(end string) *Expr {
	// after[i] is the rest of the text once its last i bytes begin end.
	after := map[int]*Expr{len(end): Sequence()}
	for i := range end {
		after[i] = Choice()
	}
	var inEnd []Range
	for _, c := range slices.Compact(slices.Sorted(slices.Values([]rune(end)))) {
		inEnd = append(inEnd, Range{c, c})
	}
	other := Class(Complement(inEnd...)...)
	for i := range end {
		after[i].Add(Sequence(other, after[0]))
		for _, c := range inEnd {
			seen := end[:i] + string(c.Lo) // then cut to its longest suffix that begins end
			for !strings.HasPrefix(end, seen) {
				seen = seen[1:]
			}
			after[i].Add(Sequence(Text(string(c.Lo)), after[len(seen)]))
		}
	}
	return after[0]
}
