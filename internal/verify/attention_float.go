package verify

import (
	"math"
	"slices"

	"prism"
	"prism/gguf"
)

// This file is the reference for attention over the f16, f32 and q8 caches.

const (
	largestHalf        = 65504
	halfUnit           = 0x1p-11
	smallestHalf       = 0x1p-24
	smallestNormalHalf = 0x1p-14
	// q8Group is how many values of a head share a scale in the q8 cache.
	q8Group = 32
)

func poisonBeyondHalf(x []float64) {
	for i := range x {
		if math.Abs(x[i]) > largestHalf {
			x[i] = math.NaN()
		}
	}
}

// cached is a key or a value as the cache holds it, to within slack.
type cached struct{ values, slack []float64 }

type floatHead struct{ keys, values []cached }

// newFloatHead rounds keys and values in place. exact says that q8 holds them as they are.
func newFloatHead(cache prism.CacheType, keys, values [][]float64, exact bool) *floatHead {
	h := &floatHead{}
	for i := range keys {
		h.keys = append(h.keys, roundForCache(cache, keys[i], exact))
		h.values = append(h.values, roundForCache(cache, values[i], exact))
	}
	return h
}

func roundForCache(cache prism.CacheType, x []float64, exact bool) cached {
	slack := make([]float64, len(x))
	for i := range x {
		switch {
		case cache == prism.CacheF16:
			x[i] = float64(gguf.HalfToFloat(gguf.FloatToHalf(float32(x[i]))))
			if math.Abs(x[i]) <= smallestNormalHalf {
				// CPUs keep a subnormal half, but qemu flushes it like other results.
				slack[i] = math.Abs(x[i])
			}
		case cache == prism.CacheQ8 && !exact:
			first := i / q8Group * q8Group
			group := x[first:min(first+q8Group, len(x))]
			largest := max(slices.Max(group), -slices.Min(group))
			slack[i] = largest*(0.5001/topLevel+halfUnit) + topLevel*smallestHalf/2 // the scale is a half
		}
	}
	return cached{values: x, slack: slack}
}

func (h *floatHead) attend(query []float64, positions int, want, bound []float64) {
	root := math.Sqrt(float64(len(query)))
	sizes := magnitudes(query)
	scores := make([]float64, positions)
	errors := make([]float64, positions)
	for t, key := range h.keys[:positions] {
		scores[t] = dot(query, key.values) / root
		errors[t] = (2*dotError(query, key.values) + dot(sizes, key.slack)) / root
	}
	weights, relative := softmax(scores, errors)
	for t, weight := range weights {
		h.values[t].addTo(want, bound, weight, weight*relative[t])
	}
}

// addTo adds a value times a weight that is known to within weightError.
func (c cached) addTo(want, bound []float64, weight, weightError float64) {
	for i := range want {
		want[i] += weight * c.values[i]
		bound[i] += weightError*(math.Abs(c.values[i])+c.slack[i]) + weight*c.slack[i] + flushed
	}
}

func magnitudes(x []float64) []float64 {
	sizes := make([]float64, len(x))
	for i := range x {
		sizes[i] = math.Abs(x[i])
	}
	return sizes
}

// softmax returns the weights for scores that are known to within their errors, and for each a bound on its
// relative error that covers summing with it too.
func softmax(scores, errors []float64) (weights, relative []float64) {
	top := slices.Max(scores)
	weights = make([]float64, len(scores))
	var total, largestTotal float64
	for i, score := range scores {
		weights[i] = math.Exp(score - top)
		total += weights[i]
		largestTotal += math.Exp(score + errors[i] - top)
	}
	relative = make([]float64, len(scores))
	for i := range weights {
		weights[i] /= total
		relative[i] = math.Exp(errors[i])*largestTotal/total - 1 + float64(2*len(scores)+16)*unit
	}
	return weights, relative
}
