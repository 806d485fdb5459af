package gguf

import (
	"encoding/binary"
	"math"
)

var le = binary.LittleEndian

// The bits of a float32 and of a half: a sign, then a biased exponent, then a fraction.
const (
	floatSign     = 1 << 31
	floatFraction = 23 // bits
	floatBias     = 127
	floatInfinity = 0xff << floatFraction

	halfSign     = 1 << 15
	halfFraction = 10
	halfBias     = 15
	halfInfinity = 0x1f << halfFraction
	halfNaN      = 0x7e00

	// A half's magnitude becomes a float32's by a shift of extraBits, and then by adding rebias.
	extraBits = floatFraction - halfFraction
	rebias    = (floatBias - halfBias) << floatFraction
)

// HalfToFloat widens an IEEE 754 half-precision number.
func HalfToFloat(h uint16) float32 {
	sign := uint32(h&halfSign) << 16
	magnitude := uint32(h &^ halfSign)
	switch {
	case magnitude < 1<<halfFraction: // subnormal
		return math.Float32frombits(sign | math.Float32bits(float32(magnitude)*0x1p-24))
	case magnitude >= halfInfinity: // or NaN
		return math.Float32frombits(sign | floatInfinity | magnitude<<extraBits)
	}
	return math.Float32frombits(sign | (magnitude<<extraBits + rebias))
}

// FloatToHalf rounds to the nearest half-precision number, ties to even. Values past its range become
// infinite.
func FloatToHalf(f float32) uint16 {
	bits := math.Float32bits(f)
	sign := uint16(bits>>16) & halfSign
	magnitude := bits &^ floatSign
	switch {
	case magnitude > floatInfinity:
		return sign | halfNaN
	case magnitude >= (floatBias+16)<<floatFraction:
		return sign | halfInfinity
	case magnitude < (floatBias-14)<<floatFraction:
		// Adding 0.5 makes the FPU round to a multiple of 2^-24, the subnormals' step.
		return sign | uint16(math.Float32bits(math.Float32frombits(magnitude)+0.5))
	}
	return sign | uint16(shiftToNearest(magnitude-rebias, extraBits))
}

// shiftToNearest drops the lowest n bits, rounding ties to even. A carry into the exponent is right.
func shiftToNearest(bits uint32, n int) uint32 {
	belowHalf := uint32(1)<<(n-1) - 1
	odd := bits >> n & 1
	return (bits + belowHalf + odd) >> n
}

func half(b []byte) float32 { return HalfToFloat(le.Uint16(b)) }

func putHalf(b []byte, f float32) { le.PutUint16(b, FloatToHalf(f)) }

func decodeF32(w []float32, b []byte) {
	for j := range w {
		w[j] = math.Float32frombits(le.Uint32(b[4*j:]))
	}
}

func encodeF32(b []byte, w []float32) {
	for j, x := range w {
		le.PutUint32(b[4*j:], math.Float32bits(x))
	}
}

func decodeF16(w []float32, b []byte) {
	for j := range w {
		w[j] = HalfToFloat(le.Uint16(b[2*j:]))
	}
}

func encodeF16(b []byte, w []float32) {
	for j, x := range w {
		le.PutUint16(b[2*j:], FloatToHalf(x))
	}
}

// A BF16 is the upper half of a float32.
func decodeBF16(w []float32, b []byte) {
	for j := range w {
		w[j] = math.Float32frombits(uint32(le.Uint16(b[2*j:])) << 16)
	}
}

func encodeBF16(b []byte, w []float32) {
	for j, x := range w {
		bits := math.Float32bits(x)
		rounded := shiftToNearest(bits, 16)
		if math.IsNaN(float64(x)) { // Rounding could carry a NaN into infinity or zero.
			const quiet = 1 << (floatFraction - 1)
			rounded = (bits | quiet) >> 16
		}
		le.PutUint16(b[2*j:], uint16(rounded))
	}
}
