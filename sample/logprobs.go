package sample

import (
	"cmp"
	"math"
	"slices"
)

// LogProb is a token with the natural logarithm of its probability.
type LogProb struct {
	Token   int32
	LogProb float32
}

// LogProbs returns the log-probability of token, and fills top with the
// len(top) most probable tokens, best first. The probabilities are the model's
// own, before any option applies. The logits must be finite, as they are once
// Sample has accepted them.
func LogProbs(logits []float32, token int32, top []LogProb) (float32, []LogProb) {
	best := logits[token]
	for _, logit := range logits {
		if logit > best {
			best = logit
		}
	}
	total := 0.0
	for _, logit := range logits {
		total += exp(float64(logit - best))
	}
	logTotal := float32(math.Log(total))
	top = topLogits(logits, top)
	for i := range top {
		top[i].LogProb = top[i].LogProb - best - logTotal
	}
	return logits[token] - best - logTotal, top
}

// topLogits fills top by insertion, which suits the few entries that clients ask for.
func topLogits(logits []float32, top []LogProb) []LogProb {
	n := min(len(top), len(logits))
	top = top[:0]
	if n == 0 {
		return top
	}
	floor := minusInfinity
	for id, logit := range logits {
		if logit <= floor {
			continue
		}
		rank, _ := slices.BinarySearchFunc(top, logit, func(entry LogProb, logit float32) int {
			return cmp.Or(cmp.Compare(logit, entry.LogProb), -1) // after its equals, which have lower ids
		})
		top = top[:min(len(top), n-1)] // the worst makes room
		top = slices.Insert(top, rank, LogProb{Token: int32(id), LogProb: logit})
		if len(top) == n {
			floor = top[n-1].LogProb
		}
	}
	return top
}
