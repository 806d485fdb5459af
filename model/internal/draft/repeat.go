// Package draft guesses a sequence's next tokens, so that one step can compute several, and judges whether
// guessing pays.
package draft

import "prism/model/internal/state"

// MaxTokens is the length of the longest draft. It shares its step with the token before it.
const MaxTokens = state.MaxDecodeRows - 1

// A draft needs the latest minMatch tokens to have occurred before. Matches are followed up to maxMatch.
const (
	minMatch = 3
	maxMatch = 16
)

// Repeat guesses that text which repeats will go on repeating. It returns up to limit of the tokens that
// followed the longest, latest earlier occurrence of the history's end.
func Repeat(h state.History, limit int) []int32 {
	tokens := h.Tokens
	match, next := longestMatch(tokens)
	// A longer match is more likely to go on, so it earns a longer draft.
	limit = min(limit, match-minMatch+1, MaxTokens, len(tokens)-next)
	length := 0
	for length < limit && !state.IsRow(tokens[next+length]) {
		length++
	}
	return tokens[next : next+length]
}

// longestMatch returns how many of the last tokens have occurred before, and the position that followed them.
func longestMatch(tokens []int32) (match, next int) {
	last := len(tokens) - 1
	for end := last; end > 0 && match < maxMatch; end-- {
		n := 0
		for n < min(end, maxMatch) && tokens[end-1-n] == tokens[last-n] {
			n++
		}
		if n > match {
			match = n
			next = end
		}
	}
	return match, next
}
