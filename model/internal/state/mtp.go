package state

import "prism"

// In a layout with MTP, the last layer of each page lags by one: position p writes place p-1 of it. A
// sequence therefore goes on writing to the page of its last position even if that is full.

// firstWritten returns the first page that a step from some length writes to.
func (l *Layout) firstWritten(length int) int {
	if l.MTP && length > 0 {
		length--
	}
	return length / prism.PageTokens
}

// filled returns the [block.filled] of one of the pages of a sequence of some length. With MTP, the position
// after a page's last is the last to write to it.
func (l *Layout) filled(page, length int) int {
	writers := prism.PageTokens
	if l.MTP {
		writers++
	}
	return min(length-page*prism.PageTokens, writers)
}

// BeginGuess readies the sequence for the MTP block to run at a position that it has not reached, within what
// Prepare allowed. Guesses go on from the sequence's end one position at a time, and [Sequence.Abandon] ends
// them. Only the plan of the first has a previous row.
func (s *Sequence) BeginGuess(position int) (Plan, error) {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.target = position + 1
	if err := s.planPages(); err != nil {
		return Plan{}, err
	}
	return Plan{Position: position, Pages: s.pageData, Previous: s.finalRow(position - 1)}, nil
}
