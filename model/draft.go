package model

import "time"

const (
	// decodeRows is the most rows that a decoding session puts in a step: a token and a draft.
	decodeRows = 8
	// A draft needs the latest shortestMatch tokens to have occurred before. Matches are followed up to longestMatch.
	shortestMatch = 3
	longestMatch  = 16
	// forgiveness is the share of each step that drafts may waste, and mostSavings how many won steps they may gamble.
	forgiveness = 0.01
	mostSavings = 4
)

// A drafter guesses that text which repeats will go on repeating. It keeps an account, in steps, of the time that its
// drafts have saved and cost, and stays silent while in debt. That bounds its loss on any text, model and machine.
type drafter struct {
	savings   float64
	plainStep time.Duration // a running mean of steps with no draft
}

// propose returns up to most tokens that followed the longest, latest earlier occurrence of the end of tokens.
func (d *drafter) propose(tokens []int32, most int) []int32 {
	if d.savings < 0 || d.plainStep == 0 || most <= 0 {
		return nil
	}
	match, next := 0, 0
	for end := len(tokens) - 1; end > 0 && match < longestMatch; end-- {
		n := 0
		for n < min(end, longestMatch) && tokens[end-1-n] == tokens[len(tokens)-1-n] {
			n++
		}
		if n > match {
			match, next = n, end
		}
	}
	// A longer match is more likely to go on, so it earns a longer draft.
	most = min(most, match-shortestMatch+1, decodeRows-1)
	length := 0
	for length < most && next+length < len(tokens) && !isRow(tokens[next+length]) {
		length++
	}
	return tokens[next : next+length]
}

// charge records a step that carried a draft of some length, perhaps 0.
func (d *drafter) charge(drafted int, took time.Duration) {
	switch {
	case drafted > 0:
		// Noise aside, a row costs between nothing and a step.
		d.savings -= min(max(float64(took)/float64(d.plainStep)-1, 0), float64(drafted))
	case d.plainStep == 0:
		d.plainStep = max(took, 1)
	default:
		d.plainStep += (took - d.plainStep) / 4
	}
	d.savings = min(d.savings+forgiveness, mostSavings)
}

// reward records a step that a draft made unnecessary.
func (d *drafter) reward() { d.savings++ }
