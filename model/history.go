package model

import "slices"

// HiddenRow stands in [Session.Tokens] for a position that was fed as a hidden row.
const HiddenRow int32 = -1

// A history is all that a session has been fed. It is the truth, and the session's state only a cache of it.
// Histories share memory, so only a session appends to its own, and it clips one that it takes over or shortens.
type history struct {
	tokens []int32 // a negative one is the complement of an index into rows
	rows   [][]float32
	cuts   []int // in rising order
}

func (h history) len() int { return len(h.tokens) }

// prefix returns the first n positions, clipped.
func (h history) prefix(n int) history {
	rows := len(h.rows)
	if i := slices.IndexFunc(h.tokens[n:], isRow); i >= 0 {
		rows = int(^h.tokens[n+i])
	}
	cuts, _ := slices.BinarySearch(h.cuts, n+1)
	return history{h.tokens[:n:n], h.rows[:rows:rows], h.cuts[:cuts:cuts]}
}

func (h history) withTokens(tokens ...int32) history {
	return history{append(h.tokens, tokens...), h.rows, h.cuts}
}

func (h history) withCuts(start int, offsets ...int) history {
	h.cuts = slices.Clone(h.cuts)
	for _, offset := range offsets {
		h.cuts = append(h.cuts, start+offset)
	}
	slices.Sort(h.cuts)
	h.cuts = slices.Compact(h.cuts)
	return h
}

// lastCut returns the last of cuts that is at most n, or 0.
func lastCut(cuts []int, n int) int {
	if i, _ := slices.BinarySearch(cuts, n+1); i > 0 {
		return cuts[i-1]
	}
	return 0
}

func (h history) withRows(values []float32, width int) history {
	for row := range slices.Chunk(slices.Clone(values), width) {
		h.tokens, h.rows = append(h.tokens, ^int32(len(h.rows))), append(h.rows, row)
	}
	return h
}

func isRow(token int32) bool { return token < 0 }

func commonPrefix[T comparable](a, b []T) int {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}
