package gguf

import "slices"

var lowBitTypes = []Type{Q1_0, Q2_0, PQ2_0, PTQ1_0, TQ1_0, TQ2_0}

// IsLowBit reports whether t is a 1-bit or a ternary type.
func (t Type) IsLowBit() bool { return slices.Contains(lowBitTypes, t) }

// scaleOffsets has a row for each type whose block has a minimum, or does not begin with its scale.
var scaleOffsets = map[Type]struct{ scale, minimum int }{
	Q4_1:   {minimum: 2},
	Q5_1:   {minimum: 2},
	Q2_K:   {scale: 80, minimum: 82},
	Q3_K:   {scale: 108},
	Q4_K:   {minimum: 2},
	Q5_K:   {minimum: 2},
	Q6_K:   {scale: 208},
	TQ1_0:  {scale: 52},
	TQ2_0:  {scale: 64},
	PTQ1_0: {scale: 26},
}

// ScaleOffsets returns the bytes of a quantized block at which its half-precision scale and minimum begin.
// The second is 0 if the type has no minimum.
func (t Type) ScaleOffsets() (scale, minimum int) {
	at := scaleOffsets[t]
	return at.scale, at.minimum
}
