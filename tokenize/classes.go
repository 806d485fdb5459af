package tokenize

import (
	"sync"
	"unicode"
	"unicode/utf8"
)

// class is one of the groups of characters that the pre-tokenizers tell apart.
type class uint8

const (
	symbol      class = iota // none of the others; also a byte that is not UTF-8
	letter                   // \p{L}
	mark                     // \p{M}
	number                   // \p{N}
	punctuation              // \p{P} and $+<=>^~|
	blank                    // \s, but for line breaks
	lineBreak                // \r and \n
)

// classSet has one bit for each class.
type classSet uint8

const (
	letters    classSet = 1 << letter
	marks      classSet = 1 << mark
	numbers    classSet = 1 << number
	puncts     classSet = 1 << punctuation
	blanks     classSet = 1 << blank
	lineBreaks classSet = 1 << lineBreak
	spaces              = blanks | lineBreaks
)

// classes is indexed by code point. Pages of it that stay zero cost no memory.
var classes [unicode.MaxRune + 1]class

var fillClasses = sync.OnceFunc(func() {
	fill := func(c class, low, high, stride uint32) {
		for r := low; r <= high; r += stride {
			classes[r] = c
		}
	}
	for c, table := range map[class]*unicode.RangeTable{
		letter:      unicode.L,
		mark:        unicode.M,
		number:      unicode.N,
		punctuation: unicode.P,
		blank:       unicode.White_Space,
	} {
		for _, r := range table.R16 {
			fill(c, uint32(r.Lo), uint32(r.Hi), uint32(r.Stride))
		}
		for _, r := range table.R32 {
			fill(c, r.Lo, r.Hi, r.Stride)
		}
	}
	for _, r := range "$+<=>^~|" {
		classes[r] = punctuation
	}
	classes['\r'] = lineBreak
	classes['\n'] = lineBreak
})

// classAt returns the class of the character at byte i and the offset of the next. The end of the text has
// no class.
func classAt(text string, i int) (classSet, int) {
	if i >= len(text) {
		return 0, i
	}
	r, size := utf8.DecodeRuneInString(text[i:])
	return 1 << classes[r], i + size
}

// skip returns the end of the run of characters in set that starts at byte i.
func skip(text string, i int, set classSet) int {
	for offset, r := range text[i:] {
		if set>>classes[r]&1 == 0 {
			return i + offset
		}
	}
	return len(text)
}
