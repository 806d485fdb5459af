package verify

import (
	"math"
	"slices"
)

// This file is the kernels' contract on rounding: what it may cost, and which inputs it leaves as they are.
//
// Quantised products round inputs to bytes, with a scale for each 32 or fewer. Low-bit ones may round instead
// the weighted sum of each run of up to four inputs, which are consecutive or at least 16 apart. A run is
// rounded as finely as the largest in its group of 128 allows, give or take a step that a whole row shares.

const (
	byteGroup   = 32
	lowBitGroup = 128
	topLevel    = 127
	// A table's largest entry is at least lowestTop, and is multiplied by at most topMultiplier.
	lowestTop     = 124
	topMultiplier = 255
	longestRun    = 4
	window        = 16
	windowRows    = lowBitGroup / window
	// negligible is the size below which a group of inputs counts as zeros.
	negligible = 1e-33
)

// exactBytes has whole multiples of a power of two, and among every 16 one that makes that power the scale.
func exactBytes(d *draw, _ int, values []float32) {
	for group := range slices.Chunk(values, byteGroup) {
		step := pick[float32](d, 0x1p-6, 0x1p-7)
		for half := range slices.Chunk(group, byteGroup/2) {
			for i := range half {
				half[i] = step * d.sign() * float32(16+d.IntN(topLevel-15))
			}
			half[d.IntN(len(half))] = step * d.sign() * topLevel
		}
	}
}

// exactRuns is the same for low-bit products. Each group is zero but for a window of inputs of one magnitude:
// too short for a run with a stride to meet it twice, and made of whole runs of consecutive inputs. Any
// windowRows successive rows leave no weight without an input.
func exactRuns(d *draw) filler {
	shift := window * d.IntN(windowRows)
	return func(d *draw, row int, values []float32) {
		clear(values)
		first := shift + row*window
		for group := range slices.Chunk(values, lowBitGroup) {
			// A third of topMultiplier is whole, so both magnitudes suit a scale that the row shares.
			magnitude := topLevel * pick[float32](d, 0x1p-5, 0x3p-5)
			start := first % len(group)
			for i := range window {
				group[start+i] = d.sign() * magnitude
			}
			first += 5 * window
		}
	}
}

// exactInputs round to themselves on every path.
func exactInputs(d *draw, w *weights) filler {
	if w.lowBit {
		return exactRuns(d)
	}
	return exactBytes
}

// probes have a few inputs of similar size, so that even arbitrary values leave a tight bound.
func probes(d *draw, _ int, values []float32) {
	first := d.index(len(values))
	for range 1 + d.IntN(4) {
		values[(first+d.IntN(lowBitGroup))%len(values)] = d.sign() * (0.5 + d.Float32()/2)
	}
}

// outliers is like a real model's activations: groups of different sizes, and a few huge values.
func outliers(d *draw, row int, values []float32) {
	for group := range slices.Chunk(values, byteGroup) {
		filler(gaussian).times(0.3, 1, 1, 3)(d, row, group)
	}
	values[d.IntN(len(values))] *= pick[float32](d, 1, 50, 1000)
}

// saturating inputs all round to the largest level of one sign.
func saturating(d *draw, _ int, values []float32) {
	value := d.sign() * topLevel
	for i := range values {
		values[i] = value
	}
}

// cancelling inputs have large sums of alternating sign that come to almost nothing.
func cancelling(d *draw, _ int, values []float32) {
	run := pick(d, 1, 2, 4, 16, 32, 64)
	for i := range values {
		values[i] = topLevel * float32(1-i/run%2*2)
	}
	values[d.IntN(len(values))] /= topLevel
}

// rounding bounds what a product does to its input.
type rounding struct {
	*weights
	exact bool // the inputs round to themselves
	code3 bool
}

// slack returns for each input x, itself uncertain by noise, how much error it can bring for each unit of its
// weight.
func (r rounding) slack(x, noise []float64) []float64 {
	slack := slices.Clone(noise)
	terms := 0 // of the float sum
	for i := range x {
		if x[i] != 0 || noise[i] != 0 {
			terms++
		}
	}
	if !r.Exact && !r.isFloat() {
		// Integer sums are exact; then each group adds a scaled sum and an offset.
		terms = min(terms, len(x)/16) * 2
		r.addRounding(slack, x)
	}
	for i := range x {
		slack[i] += float64(terms+8) * unit * (math.Abs(x[i]) + slack[i])
	}
	return slack
}

func (r rounding) addRounding(slack, x []float64) {
	if r.exact {
		return
	}
	sizes := make([]float64, len(x)) // how large each input may be
	for i, value := range x {
		sizes[i] = math.Abs(value) + slack[i]
	}
	groupSize := byteGroup
	if r.lowBit {
		groupSize = lowBitGroup
	}
	rowLargest := slices.Max(sizes)
	for first := 0; first < len(x); first += groupSize {
		group := sizes[first:min(first+groupSize, len(x))]
		halfStep := r.halfStep(group, rowLargest)
		for i, size := range group {
			if size != 0 || r.sharesRun(group, i) {
				slack[first+i] += halfStep + negligible
			}
		}
	}
}

// sharesRun reports whether an input may be in a run with one that is not zero. AVX2 looks a zero weight up
// as +1 and -1, so there a run's rounding can show even if only zero weights meet its inputs.
func (r rounding) sharesRun(group []float64, input int) bool {
	for mate := input % window; r.lowBit && mate < len(group); mate += window {
		if group[mate] != 0 {
			return true
		}
	}
	return false
}

// halfStep bounds the rounding of one input or run, given the sizes of its group's inputs.
func (r rounding) halfStep(group []float64, rowLargest float64) float64 {
	largest := slices.Max(group)
	if !r.lowBit {
		return 0.5001 * largest / topLevel
	}
	total := 0.0
	for _, size := range group {
		total += size
	}
	if r.code3 {
		total *= 2
	}
	largestEntry := min(longestRun*largest, total)
	// Rounding a run's multiplier up adds at most the unit of multipliers, which the row or the group sets.
	multiplierUnit := max(longestRun*rowLargest/topMultiplier, total/96)
	// Entries are summed with eight bits of fraction before they are rounded.
	return 0.51 * (largestEntry + multiplierUnit) / lowestTop
}
