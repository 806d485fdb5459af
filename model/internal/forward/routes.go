package forward

import (
	"math"
	"slices"

	"prism"
)

// routes says which experts a step's tokens chose in one layer, and where their rows are. A token's choices
// and weights depend on its own scores alone, so it gets the same bits in any step.
type routes struct {
	prism.Routing
	// places has, for each token, the row of each of its terms. Those of a shared expert follow all others.
	places []int32

	chosen []int32 // for each token, its experts from the best down
	next   []int32 // for each expert, its next free row
}

// choose picks each token's experts, and writes their weights at the start of its row of weights.
func (r *routes) choose(scores, weights prism.Rows, used int) {
	tokens := scores.Count()
	r.chosen = resized(r.chosen, tokens*used)
	r.Counts = resized(r.Counts, scores.Width())
	clear(r.Counts)
	for token := range tokens {
		chosen := r.chosen[token*used:][:used]
		best := weights.Row(token)[:used]
		pickBest(scores.Row(token), chosen, best)
		softmaxOfSorted(best)
		for _, expert := range chosen {
			r.Counts[expert]++
		}
	}
	r.sortByExpert(tokens, used, weights.Width())
}

func (r *routes) sortByExpert(tokens, used, terms int) {
	r.next = resized(r.next, len(r.Counts))
	var routed int32
	for expert, count := range r.Counts {
		r.next[expert] = routed
		routed += count
	}
	r.Sources = resized(r.Sources, int(routed))
	r.places = r.places[:0]
	for token := range tokens {
		for _, expert := range r.chosen[token*used:][:used] {
			row := r.next[expert]
			r.next[expert]++
			r.Sources[row] = int32(token)
			r.places = append(r.places, row)
		}
		if terms > used {
			r.places = append(r.places, routed+int32(token))
		}
	}
}

// pickBest fills chosen with the experts of the highest scores, and best with those, from the highest down.
// Of equal scores, the first wins.
func pickBest(scores []float32, chosen []int32, best []float32) {
	last := len(best) - 1
	for expert, score := range scores {
		if expert > last && score <= best[last] {
			continue
		}
		at := min(expert, last)
		for ; at > 0 && score > best[at-1]; at-- {
			best[at] = best[at-1]
			chosen[at] = chosen[at-1]
		}
		best[at] = score
		chosen[at] = int32(expert)
	}
}

// softmaxOfSorted turns scores, of which the first is the highest, into weights that add up to 1.
func softmaxOfSorted(scores []float32) {
	highest := scores[0]
	var total float32
	for i, score := range scores {
		scores[i] = float32(math.Exp(float64(score - highest)))
		total += scores[i]
	}
	for i := range scores {
		scores[i] /= total
	}
}

// weighShared writes the shared expert's weight at the end of each token's weights.
func weighShared(weights, scores prism.Rows) {
	for token := range weights.Count() {
		score := float64(scores.Row(token)[0])
		weights.Row(token)[weights.Width()-1] = float32(1 / (1 + math.Exp(-score)))
	}
}

// resized returns a slice of the given length, whose values are not specified.
func resized(values []int32, length int) []int32 { return slices.Grow(values[:0], length)[:length] }
