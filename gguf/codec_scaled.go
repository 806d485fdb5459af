package gguf

import "math"

// This file holds the types with a scale for each 32 weights. The comment on each decoder lists a block's
// fields with their sizes in bytes; d is the scale and m the minimum. Sixteen bytes of nibbles hold weights 0
// to 15 in their low halves and 16 to 31 in their high ones.
//
// Here and in the K types, float32(...) around a product forbids a fused multiply-add, so that all CPUs give
// the same bits.

// maxMagnitude compares bit patterns, which order like the magnitudes and put NaN on top, so that a NaN
// reaches the scale.
func maxMagnitude(w []float32) float32 {
	var top uint32
	for _, x := range w {
		top = max(top, math.Float32bits(x)&^floatSign)
	}
	return math.Float32frombits(top)
}

// reciprocal returns 1/d, or 0 where that overflows: such a scale is stored as zero anyway.
func reciprocal(d float32) float32 {
	if r := 1 / d; r <= math.MaxFloat32 {
		return r
	}
	return 0
}

// nearest rounds halves away from zero, without a branch on the sign.
func nearest(x float32) int32 {
	const belowHalf = 0x3effffff // the float32 before 0.5, which itself would take that float32 to 1
	return int32(x + math.Float32frombits(belowHalf|math.Float32bits(x)&floatSign))
}

// Q8_0: d (2); signed levels (32).
func decodeQ80(w []float32, b []byte) {
	d := half(b)
	for j, q := range b[2:][:len(w)] {
		w[j] = d * float32(int8(q))
	}
}

func encodeQ80(b []byte, w []float32) {
	d := maxMagnitude(w) / 127
	putHalf(b, d)
	r := reciprocal(d)
	levels := b[2:][:len(w)]
	for j, x := range w {
		levels[j] = byte(nearest(float32(x * r)))
	}
}

// Q4_0: d (2); nibbles (16).
func decodeQ40(w []float32, b []byte) {
	d := half(b)
	for j, q := range b[2:18] {
		w[j] = d * float32(int(q&15)-8)
		w[j+16] = d * float32(int(q>>4)-8)
	}
}

// Q4_1: d (2); m (2); nibbles (16).
func decodeQ41(w []float32, b []byte) {
	d := half(b)
	m := half(b[2:])
	for j, q := range b[4:20] {
		w[j] = float32(d*float32(q&15)) + m
		w[j+16] = float32(d*float32(q>>4)) + m
	}
}

// fiveBits joins the two nibbles of byte j with their fifth bits.
func fiveBits(q byte, fifth uint32, j int) (low, high int) {
	return int(q&15) | int(fifth>>j&1)<<4, int(q>>4) | int(fifth>>(j+16)&1)<<4
}

// Q5_0: d (2); fifth bits (4); nibbles (16).
func decodeQ50(w []float32, b []byte) {
	d := half(b)
	fifth := le.Uint32(b[2:])
	for j, q := range b[6:22] {
		low, high := fiveBits(q, fifth, j)
		w[j] = d * float32(low-16)
		w[j+16] = d * float32(high-16)
	}
}

// Q5_1: d (2); m (2); fifth bits (4); nibbles (16).
func decodeQ51(w []float32, b []byte) {
	d := half(b)
	m := half(b[2:])
	fifth := le.Uint32(b[4:])
	for j, q := range b[8:24] {
		low, high := fiveBits(q, fifth, j)
		w[j] = float32(d*float32(low)) + m
		w[j+16] = float32(d*float32(high)) + m
	}
}

var iq4Levels = [16]float32{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}

// IQ4Levels returns the values that the sixteen codes of IQ4_NL and IQ4_XS stand for, before scaling.
func IQ4Levels() [16]float32 { return iq4Levels }

func decodeIQ4Group(w []float32, nibbles []byte, d float32) {
	for j, q := range nibbles[:16] {
		w[j] = d * iq4Levels[q&15]
		w[j+16] = d * iq4Levels[q>>4]
	}
}

// IQ4_NL: d (2); nibbles (16).
func decodeIQ4NL(w []float32, b []byte) { decodeIQ4Group(w, b[2:], half(b)) }

// IQ4_XS: d (2); the top two bits (2) and low nibbles (4) of eight groups' scales; nibbles (128).
func decodeIQ4XS(w []float32, b []byte) {
	d := half(b)
	high := le.Uint16(b[2:])
	low := le.Uint32(b[4:])
	for g := range 8 {
		scale := int(low>>(4*g)&15) | int(high>>(2*g)&3)<<4
		decodeIQ4Group(w[32*g:], b[8+16*g:], d*float32(scale-32))
	}
}
