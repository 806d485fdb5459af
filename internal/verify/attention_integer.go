package verify

import (
	"math"
	"slices"

	"prism"
)

// This file is the reference for attention over the int8 and q4 caches, and so their contract on rounding.
// It rounds queries, keys, values and weights as the kernels must, and allows another level only next to a
// tie.

const (
	// slab is what heads are padded to a multiple of, and the block in which values are rotated.
	slab = 64
	// rotationNoise bounds the float error of each rotated value, as a share of its head's length.
	rotationNoise = 16 * unit
	minScale      = 0x1p-60
	// minAnchorSquares is the squared length below which an anchor is not used.
	minAnchorSquares = 1e-20
	// exponentialError is the relative error of a weight before it is rounded.
	exponentialError = 1e-4
	// maxScaleExponent bounds what a value's scale adds to a score, for a while.
	maxScaleExponent = 60
	q4Deviation      = 46.5
)

var q4Levels = []float64{-127, -96, -75, -58, -44, -31, -18, -6, 6, 18, 31, 44, 58, 75, 96, 127}

func isInteger(cache prism.CacheType) bool { return cache == prism.CacheInt8 || cache == prism.CacheQ4 }

// byteLimits is how much of a byte a path can use.
type byteLimits struct {
	topWeight float64
	pairs     bool // each two neighbours of a query add up to no more than the top level
}

func byteLimitsOf(isa prism.ISA) byteLimits {
	switch isa {
	case prism.AVXVNNI, prism.AVX512VNNI, prism.AVX512:
		return byteLimits{topWeight: 255}
	default:
		return byteLimits{topWeight: 127, pairs: isa == prism.AVX2}
	}
}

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
	keys   []integerKey
	values []integerValue
	limits byteLimits
}

func newIntegerHead(cache prism.CacheType, keys, values [][]float64, limits byteLimits) *integerHead {
	h := &integerHead{limits: limits}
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
	for i := 0; h.limits.pairs && i < len(query); i += 2 {
		largest = max(largest, math.Abs(query[i]+query[i+1]))
	}
	return roundTo(math.Round, query, max(largest/topLevel, minScale), noiseOf(query))
}

// scores returns the scores of a query, and bounds on their errors.
func (h *integerHead) scores(query []float64, positions int) (scores, errors []float64) {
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
		errors = append(errors, slack/root+8*unit*(math.Abs(score)+maxScaleExponent)+exponentialError)
	}
	return scores, errors
}

func (h *integerHead) attend(query []float64, positions int, want, bound []float64) {
	weights, relative := softmax(h.scores(query, positions))
	for first := 0; first < positions; first += prism.PageTokens {
		end := min(first+prism.PageTokens, positions)
		h.addPage(h.values[first:end], weights[first:end], relative[first:end], want, bound)
	}
}

// addPage adds a page's weighted values. What is rounded is a weight times its value's scale, with one step
// for the page. The weights are uncertain, so the step and each level have a low and a high end.
func (h *integerHead) addPage(values []integerValue, weights, relative, want, bound []float64) {
	ends := func(t int) (low, high float64) {
		scaled := weights[t] * values[t].scale
		return scaled / (1 + relative[t]), scaled * (1 + relative[t])
	}
	// The floor is for a page whose weights all vanish.
	lowStep, highStep := math.SmallestNonzeroFloat64, math.SmallestNonzeroFloat64
	for t := range values {
		low, high := ends(t)
		lowStep = max(lowStep, low/h.limits.topWeight)
		highStep = max(highStep, high/h.limits.topWeight)
	}
	for t, value := range values {
		low, high := ends(t)
		low = math.Round(low/highStep) * lowStep / value.scale
		high = math.Round(min(high/lowStep, h.limits.topWeight)) * highStep / value.scale
		value.addTo(want, bound, (low+high)/2, (high-low)/2)
	}
}
