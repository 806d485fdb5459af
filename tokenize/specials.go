package tokenize

import (
	"fmt"
	"maps"
	"slices"
)

// maxSpecialBytes bounds the work done at each byte of a text.
const maxSpecialBytes = 256

// specialSet matches special tokens by their spelling.
type specialSet struct {
	ids          map[string]int32
	lengths      []int     // longest first
	starts, ends [256]bool // the first and last bytes of spellings, which rule most places out
}

func newSpecialSet(tokens []string, kinds []Kind) (specialSet, error) {
	s := specialSet{ids: map[string]int32{}}
	for id, token := range tokens {
		if kinds[id] == Normal || kinds[id] == Unused || token == "" {
			continue
		}
		if len(token) > maxSpecialBytes {
			const message = "special token %d has %d bytes; the limit is %d"
			return specialSet{}, fmt.Errorf(message, id, len(token), maxSpecialBytes)
		}
		s.ids[token] = int32(id)
		s.starts[token[0]] = true
		s.ends[token[len(token)-1]] = true
		s.lengths = append(s.lengths, len(token))
	}
	slices.Sort(s.lengths)
	s.lengths = slices.Compact(s.lengths)
	slices.Reverse(s.lengths)
	return s, nil
}

func (s *specialSet) list() []int32 { return slices.Sorted(maps.Values(s.ids)) }

// specialAt returns the longest special token that text starts with and its length, or length 0.
func (t *Tokenizer) specialAt(text string, control bool) (id int32, length int) {
	for _, length := range t.specials.lengths {
		if length > len(text) || !t.specials.ends[text[length-1]] {
			continue
		}
		if id, ok := t.specials.ids[text[:length]]; ok && (control || t.tokens.kinds[id] == UserDefined) {
			return id, length
		}
	}
	return noToken, 0
}
