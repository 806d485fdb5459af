package encoder

import (
	"math"

	"prism/gguf"
)

// line maps a group's levels to weights.
type line struct{ scale, offset float32 }

// stretches are the candidates of the scale search: how many grid steps past the end of the grid (or short of
// it) the group's extreme weight is put.
var stretches = [...]float32{0, -1, -0.8, -0.6, -0.4, -0.2, 0.2, 0.4, 0.6, 0.8, 1}

// fit chooses a block's scales, and sets groups to the lines that they decode to.
func (f *format) fit(groups []line, weights, importance []float32) block {
	for g := range groups {
		x, w := weights[g*f.group:][:f.group], importance[g*f.group:][:f.group]
		if f.affine {
			groups[g] = f.fitAffine(x, w)
		} else {
			groups[g] = f.fitScale(x, w)
		}
	}
	if len(groups) > 1 {
		return f.fitMultiples(groups, weights, importance)
	}
	var b block
	b.scale, groups[0].scale = toHalf(groups[0].scale)
	b.offset, groups[0].offset = toHalf(groups[0].offset)
	return b
}

// In this file x is a group's weights, w their importances and q their levels. So xq is the sum of w·x·q,
// qq that of w·q·q and q1 that of w·q. Indices are masked only to spare the inner loops their bounds checks.

// fitScale finds the scale with the least weighted error. It may be negative, since grids reach further below
// zero.
func (g *grid) fitScale(x, w []float32) line {
	var extreme, largest float32
	var weighted [32]float32
	for i, v := range x {
		if v*v > largest {
			extreme = v
			largest = v * v
		}
		weighted[i&31] = w[i] * v
	}
	var best line
	var bestGain float32
	for _, stretch := range stretches {
		// factor turns a weight into cells, of which a level has two.
		factor := 2 * (g.low - stretch*g.step) * reciprocal(extreme)
		var xq, qq float32
		for i, v := range x {
			q := g.level[int(v*factor+cells/2)&(cells-1)]
			xq += weighted[i&31] * q
			qq += w[i] * q * q
		}
		// This is the least-squares scale for these levels, and gain is the error that it removes.
		scale := xq * reciprocal(qq)
		gain := scale * xq
		if gain > bestGain {
			best.scale = scale
			bestGain = gain
		}
	}
	return best
}

// fitAffine finds the scale and offset with the least weighted error. The offset is never positive.
func (g *grid) fitAffine(x, w []float32) line {
	var low, high, total, mean float32
	for i, v := range x {
		low, high = min(low, v), max(high, v)
		total += w[i]
		mean += w[i] * v
	}
	mean /= total
	var weighted [32]float32
	for i, v := range x {
		weighted[i&31] = w[i] * (v - mean)
	}
	best := line{scale: (high - low) / g.high, offset: low}
	var bestGain float32
	for _, stretch := range stretches {
		factor := 2 * (g.high + stretch) * reciprocal(high-low)
		shift := cells/2 - stretch - low*factor
		// Levels are counted from that of the mean, which keeps their variance clear of rounding errors.
		centre := g.level[int(mean*factor+shift)&(cells-1)]
		var xq, q1, qq float32
		for i, v := range x {
			q := g.level[int(v*factor+shift)&(cells-1)] - centre
			xq += weighted[i&31] * q
			q1 += w[i] * q
			qq += w[i] * q * q
		}
		scale := xq * reciprocal(qq-q1*q1/total)
		offset := mean - scale*(centre+q1/total)
		gain := scale * xq
		if gain > bestGain && scale > 0 && offset <= 0 {
			best = line{scale: scale, offset: offset}
			bestGain = gain
		}
	}
	return best
}

// fitMultiples turns the groups' own lines into small multiples of one line for the block.
func (f *format) fitMultiples(groups []line, weights, importance []float32) block {
	var extreme line
	for _, l := range groups {
		if l.scale*l.scale > extreme.scale*extreme.scale {
			extreme.scale = l.scale
		}
		extreme.offset = min(extreme.offset, l.offset)
	}
	// The group of the largest magnitude gets the multiple of the largest magnitude.
	reach := float32(f.lowMultiple)
	if f.affine {
		reach = float32(f.highMultiple)
	}
	var b block
	var unit line
	b.scale, unit.scale = toHalf(extreme.scale / reach)
	b.offset, unit.offset = toHalf(extreme.offset / reach)
	for g, ideal := range groups {
		x, w := weights[g*f.group:][:f.group], importance[g*f.group:][:f.group]
		minError := float32(math.Inf(1))
		lowScale, highScale := f.multiplesNear(ideal.scale, unit.scale)
		lowOffset, highOffset := f.multiplesNear(ideal.offset, unit.offset)
		for scale := lowScale; scale <= highScale; scale++ {
			for offset := lowOffset; offset <= highOffset; offset++ {
				l := line{scale: unit.scale * float32(scale), offset: unit.offset * float32(offset)}
				if e := f.roundingError(l, x, w); e < minError {
					minError = e
					groups[g] = l
					b.scales[g], b.offsets[g] = scale, offset
				}
			}
		}
	}
	return b
}

// multiplesNear returns the storable multiples of unit on either side of value.
func (f *format) multiplesNear(value, unit float32) (low, high int) {
	ratio := float64(min(max(value*reciprocal(unit), float32(f.lowMultiple)), float32(f.highMultiple)))
	return int(math.Floor(ratio)), int(math.Ceil(ratio))
}

func (g *grid) roundingError(l line, x, w []float32) float32 {
	factor := reciprocal(l.scale)
	var sum float32
	for i, v := range x {
		v -= l.offset
		e := v - l.scale*g.level[clampedCell(v*factor)]
		sum += w[i] * e * e
	}
	return sum
}

// toHalf returns v in half precision, and the value that this stands for.
func toHalf(v float32) (uint16, float32) {
	h := gguf.FloatToHalf(min(max(v, -maxWeight), maxWeight))
	return h, gguf.HalfToFloat(h)
}

// reciprocal treats values too small to invert safely as zero.
func reciprocal(v float32) float32 {
	if math.Abs(float64(v)) < 1e-25 {
		return 0
	}
	return 1 / v
}
