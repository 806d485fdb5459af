package chat

import (
	"bytes"
	"slices"

	"prism/tokenize"
)

// messageEnds returns the lengths at which a prompt's messages end: after each token that ends a turn, and
// the blanks that follow it. No message's text can hold such a token. Since the token is included, matching
// a prompt up to one of these lengths takes knowing a whole message, and where it ends.
func messageEnds(tokenizer *tokenize.Tokenizer, prompt []int32) []int {
	var ends []int
	for i, token := range prompt {
		// Some vocabularies also begin a sequence with their end token.
		if i == 0 || !tokenizer.IsEnd(token) {
			continue
		}
		end := i + 1
		if end < len(prompt) && isBlank(tokenizer.Bytes(prompt[end])) {
			end++
		}
		ends = append(ends, end)
	}
	return ends
}

func isBlank(text []byte) bool { return len(text) > 0 && len(bytes.TrimSpace(text)) == 0 }

// snapshotPoints picks the ends at which later prompts are likely to part from this one: the first, which
// follows the system prompt if there is one, and the last two, since templates drop old reasoning. A hybrid
// model can resume only at a snapshot, and each is large.
func snapshotPoints(ends []int) []int {
	if len(ends) <= 3 {
		return ends
	}
	return slices.Concat(ends[:1], ends[len(ends)-2:])
}
