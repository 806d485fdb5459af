package verify

import (
	"math"
	"slices"

	"prism"
)

// This file is the reference for attention over the int8 and q4 caches, and so their contract on rounding.
// It rounds queries, keys and values as the kernels must, and allows another level only next to a tie.

const (
	// slab is what heads are padded to a multiple of, and the block in which values are rotated.
	slab = 64
	// rotationNoise bounds, as a share of a head's length, the float error of each value before it is rounded.
	rotationNoise = 16 * unit
	minScale      = 0x1p-60
	// minAnchorSquares is the squared length below which an anchor is not used.
	minAnchorSquares = 1e-20
	// A weight is rounded to at least weightLevels levels, after an exponential that is off by up to
	// exponentialError.
	weightLevels     = 127
	exponentialError = 1e-4
	// maxScaleExponent bounds what a value's scale adds to a score, for a while.
	maxScaleExponent = 60
	q4Deviation      = 46.5
)

var q4Levels = []float64{-127, -96, -75, -58, -44, -31, -18, -6, 6, 18, 31, 44, 58, 75, 96, 127}

func isInteger(cache prism.CacheType) bool { return cache == prism.CacheInt8 || cache == prism.CacheQ4 }

type integerKey struct {
	cached // what is left of the rotated key without the anchor
	anchor []float64
	share  float64
	noise  float64 // in each value of share · anchor
}

type integerValue struct {
	cached // rotated back
	scale  float64
}

type integerHead struct {
	keys        []integerKey
	values      []integerValue
	limitsPairs bool // each two neighbours of a query add up to no more than the top level
}

func newIntegerHead(cache prism.CacheType, keys, values [][]float64, limitsPairs bool) *integerHead {
	h := &integerHead{limitsPairs: limitsPairs}
	var anchor []float64
	for t := range keys {
		key := rotateKey(keys[t])
		if t%prism.PageTokens == 0 {
			anchor = slices.Clone(key)
		}
		h.keys = append(h.keys, roundKey(cache, key, anchor))
		h.values = append(h.values, roundValue(cache, values[t]))
	}
	return h
}

func paddedSize(x []float64) int { return (len(x) + slab - 1) / slab * slab }

func noiseOf(x []float64) float64 { return rotationNoise*math.Sqrt(dot(x, x)) + flushed }

// rotateHead returns a padded copy, transformed in blocks.
func rotateHead(x []float64, block int) []float64 {
	rotated := make([]float64, paddedSize(x))
	copy(rotated, x)
	(&rotation{block: block}).transform(rotated)
	return rotated
}

// rotateKey turns a key or a query in the largest blocks that fit.
func rotateKey(x []float64) []float64 { return rotateHead(x, paddedSize(x)&-paddedSize(x)) }

func roundKey(cache prism.CacheType, key, anchor []float64) integerKey {
	rounded := integerKey{anchor: anchor, noise: noiseOf(key)}
	if squares := dot(anchor, anchor); !(squares < minAnchorSquares) { // a NaN must spread
		rounded.share = dot(key, anchor) / squares
	}
	for i := range key {
		key[i] -= rounded.share * anchor[i]
	}
	rounded.cached, _ = roundHead(cache, key, rounded.noise)
	return rounded
}

func roundValue(cache prism.CacheType, value []float64) integerValue {
	rounded, scale := roundHead(cache, rotateHead(value, slab), noiseOf(value))
	// Turning back spreads each value's slack over its slab.
	for part := range slices.Chunk(rounded.slack, slab) {
		var spread float64
		for _, slack := range part {
			spread += slack / math.Sqrt(slab)
		}
		for i := range part {
			part[i] = spread
		}
	}
	rounded.values = rotateHead(rounded.values, slab)
	return integerValue{cached: rounded, scale: scale}
}

// roundHead rounds a rotated head whose values are known to within noise.
func roundHead(cache prism.CacheType, x []float64, noise float64) (rounded cached, scale float64) {
	if cache == prism.CacheQ4 {
		scale = max(math.Sqrt(dot(x, x)/float64(len(x)))/q4Deviation, minScale)
		return roundTo(nearestQ4Level, x, scale, noise), scale
	}
	scale = max(slices.Max(magnitudes(x))/topLevel, minScale)
	return roundTo(math.Round, x, scale, noise), scale
}

func nearestQ4Level(x float64) float64 {
	i := 0
	for i+1 < len(q4Levels) && x > (q4Levels[i]+q4Levels[i+1])/2 {
		i++
	}
	return q4Levels[i]
}

func roundTo(nearest func(float64) float64, x []float64, scale, noise float64) cached {
	// Noise moves the scale too, and with it the outer levels.
	margin := 4 * noise
	rounded := cached{values: make([]float64, len(x)), slack: make([]float64, len(x))}
	for i, value := range x {
		rounded.values[i] = scale * nearest(value/scale)
		rounded.slack[i] = scale*(nearest((value+margin)/scale)-nearest((value-margin)/scale)) + margin
	}
	return rounded
}

func (h *integerHead) roundQuery(query []float64) cached {
	largest := slices.Max(magnitudes(query))
	for i := 0; h.limitsPairs && i < len(query); i += 2 {
		largest = max(largest, math.Abs(query[i]+query[i+1]))
	}
	return roundTo(math.Round, query, max(largest/topLevel, minScale), noiseOf(query))
}

// scores returns the scores of a query, and a bound on their errors.
func (h *integerHead) scores(query []float64, positions int) (scores []float64, scoreError float64) {
	root := math.Sqrt(float64(len(query)))
	query = rotateKey(query)
	rounded := h.roundQuery(query)
	sizes := magnitudes(rounded.values)
	length := math.Sqrt(dot(query, query))
	var anchorScore, anchorError float64
	for t, key := range h.keys[:positions] {
		if t%prism.PageTokens == 0 { // the anchor meets the query before it is rounded
			anchorScore = dot(query, key.anchor)
			anchorError = dotError(query, key.anchor)
		}
		score := (key.share*anchorScore + dot(rounded.values, key.values)) / root
		slack := 2*math.Abs(key.share)*anchorError + 4*length*key.noise
		for i, size := range sizes {
			slack += size*key.slack[i] + rounded.slack[i]*(math.Abs(key.values[i])+key.slack[i])
		}
		scores = append(scores, score)
		scoreError = max(scoreError, slack/root+8*unit*(math.Abs(score)+maxScaleExponent))
	}
	return scores, scoreError + exponentialError
}

func (h *integerHead) attend(query []float64, positions int, want, bound []float64) {
	weights, relative := softmax(h.scores(query, positions))
	for first := 0; first < positions; first += prism.PageTokens {
		page := weights[first:min(first+prism.PageTokens, positions)]
		values := h.values[first:]
		// What is rounded is a weight times its value's scale, with one step for a page.
		var halfStep float64
		for t, weight := range page {
			halfStep = max(halfStep, weight*values[t].scale*(1+relative)/weightLevels/2)
		}
		for t, weight := range page {
			rounding := min(halfStep/values[t].scale, weight*(1+relative)) // at worst it becomes zero
			values[t].addTo(want, bound, weight, weight*relative+rounding)
		}
	}
}
