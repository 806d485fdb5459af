package verify

import (
	"math"
	"slices"
)

// This file is the kernels' contract on rounding: what it may cost, and which inputs it leaves as they are.
//
// Quantised products round inputs to bytes, with a scale for each 32 or fewer. Low-bit ones have a scale for each 64
// or 128, and may round instead the weighted sum of each run of up to four inputs, a multiple of four apart, or of
// five, a multiple of 13 apart, or of two or four consecutive ones. They may round more finely than that.

const (
	byteGroup   = 32
	lowBitGroup = 128
	topLevel    = 127
	longestRun  = 5
	longStride  = 13
	window      = longStride - 1
	windowRows  = lowBitGroup/window + 2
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
	shift := 4 * d.IntN(lowBitGroup/4)
	return func(d *draw, row int, values []float32) {
		clear(values)
		first := shift + row*window
		for group := range slices.Chunk(values, lowBitGroup) {
			magnitude := topLevel * pick[float32](d, 0x1p-4, 0x1p-5)
			start := min(first%len(group), len(group)-window)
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

// outliers is like a real model's activations: groups of different sizes, and a few values far above the rest.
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

// slack returns for each input x, itself uncertain by noise, how much error it can bring for each unit of its weight.
func (r rounding) slack(x, noise []float64) []float64 {
	slack, terms := slices.Clone(noise), 0
	for i := range x {
		if x[i] != 0 || noise[i] != 0 {
			terms++
		}
	}
	if !r.Exact && !r.isFloat() {
		terms = min(terms, len(x)/16) * 2 // integer sums are exact; then each group adds a scaled sum and an offset
		r.addRounding(slack, x)
	}
	for i := range x {
		slack[i] += float64(terms+8) * unit * (math.Abs(x[i]) + slack[i])
	}
	return slack
}

func (r rounding) addRounding(slack, x []float64) {
	size := byteGroup
	if r.lowBit {
		size = lowBitGroup
	}
	for first := 0; first < len(x); first += size {
		group, slack := x[first:min(first+size, len(x))], slack[first:]
		var largest, total float64
		var active [longStride]bool // a run of five rounds even the inputs that its zero weights meet
		for i, value := range group {
			largest, total = max(largest, math.Abs(value)+slack[i]), total+math.Abs(value)+slack[i]
			active[i%longStride] = active[i%longStride] || r.lowBit && value != 0
		}
		halfStep := r.halfStep(largest, total)
		for i, value := range group {
			switch {
			case !r.exact && (value != 0 || slack[i] != 0 || active[i%longStride]):
				slack[i] += halfStep + negligible
			case r.code3 && math.Abs(value) == largest:
				slack[i] += largest / topLevel // an odd number, in a table whose step is two
			}
		}
	}
}

// halfStep bounds the rounding of one input or run, given the largest and the sum of its group's magnitudes.
func (r rounding) halfStep(largest, total float64) float64 {
	if !r.lowBit {
		return 0.5001 * largest / topLevel
	}
	if r.code3 {
		total *= 2
	}
	return 0.51 * min(longestRun*largest, total) / topLevel // sums are taken with eight bits of fraction
}
