package draft

import "prism/model/internal/state"

const (
	// headParts is the number of sizes that a drafter's output head can be cut to.
	headParts = 16
	// judgedTokens is how many of the latest tokens show which ones the text uses.
	judgedTokens = 256
)

// commonTokens returns how many tokens, from id 0 on, a drafter should compute logits for. A vocabulary lists
// its commonest tokens first, and the head may be most of a prediction's cost. But text in some scripts has
// high ids throughout, so the cut follows the history.
func (p Profile) commonTokens(h state.History, vocabulary int) int {
	vocabulary = min(vocabulary, p.Vocabulary)
	partSize := (vocabulary + headParts - 1) / headParts
	latest := h.Tokens[max(h.Len()-judgedTokens, 0):]
	var uses [headParts]float64
	for _, token := range latest {
		if token >= 0 && int(token) < vocabulary {
			uses[int(token)/partSize]++
		}
	}
	// A round loses about as large a share of its tokens as the cut leaves out, and runs the head some three
	// times. A short history proves little, so the parts count as if used a few times more, the early ones
	// most.
	const predictions, unseenUses = 3, 8
	partCost := predictions * p.HeadShare / headParts
	best, bestSaving, saving := headParts, 0.0, 0.0
	for part := headParts - 1; part > 0; part-- {
		expected := uses[part] + unseenUses/float64(part*(part+1))
		saving += partCost - expected/float64(len(latest)+unseenUses)
		if saving > bestSaving {
			best = part
			bestSaving = saving
		}
	}
	return min(best*partSize, vocabulary)
}
