package main

import (
	"math"
	"slices"

	"prism/gguf"
)

// group is the number of weights that share a scale, and the size of the rotation's blocks.
const group = 128

// An encoding writes a weight as digits on an even grid, largest first. Each digit is a plane.
type encoding struct {
	kind   gguf.Type
	places []float32 // what each plane's digit is worth, in steps of the grid
	rotate bool
}

var placesOf = map[gguf.Type][]float32{
	gguf.PQ2_0: {9, 3, 1},
	gguf.Q1_0:  {16, 8, 4, 2, 1},
}

func (e encoding) planes() int { return len(e.places) }

func roundUp(n int) int { return (n + group - 1) / group * group }

// padded returns a copy of values that ends in zeros, as long as whole groups.
func padded(values []float32) []float32 {
	return append(slices.Clone(values), make([]float32, roundUp(len(values))-len(values))...)
}

// repeated returns a vector as the twin holds it.
func (e encoding) repeated(values []float32) []float32 {
	return slices.Repeat(padded(values), e.planes())
}

// split returns a row's planes, end to end. They add up to about the row.
func (e encoding) split(row []float32) []float32 {
	rest := padded(row)
	planes := make([]float32, e.planes()*len(rest))
	for first := 0; first < len(rest); first += group {
		weights := rest[first : first+group]
		if e.rotate {
			hadamard(weights)
		}
		step := e.gridStep(weights)
		for plane, place := range e.places {
			scale := gguf.HalfToFloat(gguf.FloatToHalf(step * place))
			digits := planes[plane*len(rest)+first:]
			for i, weight := range weights {
				digits[i] = e.nearest(weight, scale)
				weights[i] -= digits[i]
			}
		}
	}
	return planes
}

// gridStep lets the digits together reach the largest weight.
func (e encoding) gridStep(weights []float32) float32 {
	var reach float32
	for _, place := range e.places {
		reach += place
	}
	return max(slices.Max(weights), -slices.Min(weights)) / reach
}

func (e encoding) nearest(weight, scale float32) float32 {
	switch {
	case e.kind != gguf.Q1_0 && max(weight, -weight) <= scale/2:
		return 0
	case weight > 0:
		return scale
	default:
		return -scale
	}
}

// hadamard is the normalised Walsh-Hadamard transform of a group, in place.
func hadamard(values []float32) {
	for stride := 1; stride < group; stride *= 2 {
		for i := range values {
			if i&stride == 0 {
				first, second := values[i], values[i+stride]
				values[i] = (first + second) / math.Sqrt2
				values[i+stride] = (first - second) / math.Sqrt2
			}
		}
	}
}
