package measure

import (
	"math"
	"slices"
)

// Divergence accumulates the comparison of two models over many positions. The zero value is empty.
type Divergence struct {
	// Positions is the number of pairs of logits added.
	Positions int
	// MaxKL is the largest divergence at one position.
	MaxKL float64

	sumKL  float64
	agreed int
}

// Add compares the logits of one position with the reference's.
func (d *Divergence) Add(reference, logits []float32) {
	kl := KL(reference, logits)
	d.Positions++
	d.sumKL += kl
	d.MaxKL = max(d.MaxKL, kl)
	if top(reference) == top(logits) {
		d.agreed++
	}
}

// MeanKL returns the mean divergence in nats.
func (d *Divergence) MeanKL() float64 { return d.sumKL / float64(max(d.Positions, 1)) }

// Agreement returns the share of positions at which both models rank the same token first.
func (d *Divergence) Agreement() float64 { return float64(d.agreed) / float64(max(d.Positions, 1)) }

// KL returns the Kullback-Leibler divergence of softmax(logits) from softmax(reference), in nats.
// The slices must be equally long. The result is not finite if a logit is not.
func KL(reference, logits []float32) float64 {
	// With each logit as a gap below its peak, p = exp(-gap)/total, so log(p/q) is the difference of the gaps
	// plus the log of the totals' ratio. One pass gives the mean of the first term, and both totals.
	referencePeak := float64(reference[top(reference)])
	peak := float64(logits[top(logits)])
	var referenceTotal, total, weighted float64
	for i, logit := range logits {
		referenceGap := referencePeak - float64(reference[i])
		gap := peak - float64(logit)
		weight := decay(referenceGap)
		referenceTotal += weight
		total += decay(gap)
		weighted += weight * (gap - referenceGap)
	}
	return max(0, weighted/referenceTotal+math.Log(total/referenceTotal))
}

// Surprise returns the negative log-probability of a token in nats. Perplexity is the exponential of its
// mean.
func Surprise(logits []float32, token int32) float64 {
	peak := float64(slices.Max(logits))
	total := 0.0
	for _, logit := range logits {
		total += decay(peak - float64(logit))
	}
	return peak - float64(logits[token]) + math.Log(total)
}

// top returns the index of the first largest logit.
func top(logits []float32) int {
	best := 0
	peak := logits[0]
	for i, logit := range logits {
		if logit > peak {
			best = i
			peak = logit
		}
	}
	return best
}

const (
	decaySteps = 64 // table entries per nat
	decayRange = 48 // nats; a weight further below the peak cannot change a sum
)

var decayTable = func() (table [decayRange * decaySteps]float64) {
	for i := range table {
		table[i] = math.Exp(-float64(i) / decaySteps)
	}
	return table
}()

// decay returns exp(-x) for x ≥ 0 to nine digits, several times faster than math.Exp.
func decay(x float64) float64 {
	if !(x >= 0 && x < decayRange) { // NaN too
		return 0
	}
	step := int(x * decaySteps)
	rest := x - float64(step)/decaySteps
	// Four terms of the series for exp(-rest) are enough within one step.
	return decayTable[step] * (1 - rest*(1-rest*(0.5-rest*(1.0/6))))
}
