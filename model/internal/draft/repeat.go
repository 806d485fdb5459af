package draft

import "prism/model/internal/state"

// A repeat needs the latest minMatch tokens to have occurred before. Matches are followed up to maxMatch.
const (
	minMatch = 3
	maxMatch = 16
)

// repeat guesses that text which repeats will go on repeating. It appends up to limit of the tokens that
// followed the longest, latest earlier occurrence of the history's end.
func repeat(guesses []guess, h state.History, limit int) []guess {
	match, next := longestMatch(h.Tokens)
	if match < minMatch {
		return guesses
	}
	period := h.Tokens[next:] // a text that repeats within less than a draft goes round again
	for i := range limit {
		token := period[i%len(period)]
		if state.IsRow(token) {
			break
		}
		// A longer match is more likely to go on, and each right guess lengthens it.
		guesses = append(guesses, guess{token: token, confidence: 1 - 2/float64(match+i)})
	}
	return guesses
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
