package state

import "prism"

const (
	// MaxDecodeRows is the most rows that a decoding sequence puts in a step: a token and a draft.
	MaxDecodeRows = 8
	// RecentTokens is how far back a step leaves a sequence able to go without computing: 8 positions, after
	// a rejected draft too.
	RecentTokens = 8 + MaxDecodeRows
	// LogTokens is the number of positions that the replay log holds.
	LogTokens = 2 * RecentTokens

	// workingStates is how many recurrent states a step needs at most: the one before it, the new base, and
	// the one after it.
	workingStates = 3
	// sparePages allows for copies of a shared last page, before and after a prompt.
	sparePages = 2
)

// Layout gives the sizes of what a range of layers keeps.
type Layout struct {
	Cache prism.Cache
	// PageBytes is that of Cache, or 0 if no layer attends.
	PageBytes int
	// MTP says that the last layer of Cache is that of a block for multi-token prediction; see mtp.go.
	MTP bool
	// Width is that of a hidden row.
	Width int

	RecurrentLayers int
	// StateLen is the number of floats in one recurrent layer's state.
	StateLen int
	// InputWidth is the width of a row that holds all that one layer's recurrence learns of a token.
	InputWidth int
	// ScratchWidth is the number of floats that a [Replay] needs for each row.
	ScratchWidth int
}

// Hybrid reports whether any layer is recurrent.
func (l *Layout) Hybrid() bool { return l.RecurrentLayers > 0 }

func (l *Layout) recurrentBytes() int { return 4 * l.RecurrentLayers * l.StateLen }

// logBytes covers a ring of inputs for each layer, and then a replay's scratch space.
func (l *Layout) logBytes() int {
	if !l.Hybrid() {
		return 0
	}
	return 4 * LogTokens * (l.RecurrentLayers*l.InputWidth + l.ScratchWidth)
}

func (l *Layout) pages(tokens int) int {
	if l.PageBytes == 0 {
		return 0
	}
	return (tokens + prism.PageTokens - 1) / prism.PageTokens
}

// SequenceBytes returns the memory with which a sequence can always reach a length, and the next one can
// continue from it.
func (l *Layout) SequenceBytes(tokens int) int64 {
	recurrent := workingStates*int64(l.recurrentBytes()) + int64(l.logBytes())
	return recurrent + int64(l.pages(tokens)+sparePages)*int64(l.PageBytes)
}

// TokensWithin is the inverse of SequenceBytes, up to limit.
func (l *Layout) TokensWithin(bytes int64, limit int) int {
	switch {
	case bytes >= l.SequenceBytes(limit):
		return limit
	case bytes < l.SequenceBytes(1):
		return 0
	}
	pages := (bytes - l.SequenceBytes(0)) / int64(l.PageBytes)
	return int(pages) * prism.PageTokens
}

// SnapshotBytes returns the size of a snapshot of some length.
func (l *Layout) SnapshotBytes(tokens int) int64 {
	if tokens == 0 {
		return 0
	}
	return int64(l.pages(tokens))*int64(l.PageBytes) + int64(l.recurrentBytes())
}
