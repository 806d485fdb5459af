package state

import "slices"

// History is all that a sequence has been fed. It is the truth, and the state only a cache of it.
//
// Histories share memory, so only their owner appends to one, and it takes a [History.Prefix] of any that it
// takes over or shortens.
type History struct {
	Tokens []int32 // a negative one is ImageToken, or the complement of an index into Rows
	Rows   [][]float32
	Images []Image // in order
	// Cuts are the lengths, in rising order, at which a message, a prompt or a reply ends.
	Cuts []int
}

// IsRow reports whether a token of a history stands for a row, hidden or an image's, and so for no text.
func IsRow(token int32) bool { return token < 0 }

func isHiddenRow(token int32) bool { return IsRow(token) && token != ImageToken }

// Len returns the number of positions.
func (h History) Len() int { return len(h.Tokens) }

// Row returns the hidden row that a token other than [ImageToken] stands for.
func (h History) Row(token int32) []float32 { return h.Rows[^token] }

// Prefix returns the first n positions, with no room to append in place.
func (h History) Prefix(n int) History {
	rows := len(h.Rows)
	if i := slices.IndexFunc(h.Tokens[n:], isHiddenRow); i >= 0 {
		rows = int(^h.Tokens[n+i])
	}
	return History{
		Tokens: slices.Clip(h.Tokens[:n]),
		Rows:   slices.Clip(h.Rows[:rows]),
		Images: slices.Clip(h.imagesBefore(n)),
		Cuts:   slices.Clip(upTo(h.Cuts, n)),
	}
}

// WithTokens returns the history followed by tokens.
func (h History) WithTokens(tokens ...int32) History {
	h.Tokens = append(h.Tokens, tokens...)
	return h
}

// WithRows returns the history followed by copies of hidden rows of the given width.
func (h History) WithRows(values []float32, width int) History {
	for row := range slices.Chunk(slices.Clone(values), width) {
		h.Tokens = append(h.Tokens, ^int32(len(h.Rows)))
		h.Rows = append(h.Rows, row)
	}
	return h
}

// WithCuts returns the history with further cut points, given in any order.
func (h History) WithCuts(cuts ...int) History {
	all := slices.Concat(h.Cuts, cuts)
	slices.Sort(all)
	h.Cuts = slices.Compact(all)
	return h
}

// Match returns how many of the history's first positions a prompt may reuse: all that the two have in
// common, or with atCutPoints only those up to a cut point of the history. The prompt's own cut points do not
// count, since whoever wrote it could move them one token at a time.
func (h History) Match(prompt History, atCutPoints bool) int {
	common := 0
	for common < min(len(h.Tokens), prompt.Len()) && h.Tokens[common] == prompt.Tokens[common] {
		common++
	}
	common = h.matchImages(prompt, common)
	if atCutPoints {
		return lastUpTo(h.Cuts, common)
	}
	return common
}

// upTo returns those of some rising lengths that are at most n.
func upTo(lengths []int, n int) []int {
	count, _ := slices.BinarySearch(lengths, n+1)
	return lengths[:count]
}

// beyond returns the rest.
func beyond(lengths []int, n int) []int { return lengths[len(upTo(lengths, n)):] }

// lastUpTo returns the last of some rising lengths that is at most n, or 0.
func lastUpTo(lengths []int, n int) int {
	lengths = upTo(lengths, n)
	if len(lengths) == 0 {
		return 0
	}
	return lengths[len(lengths)-1]
}
