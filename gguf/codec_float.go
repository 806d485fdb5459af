package gguf

import (
	"encoding/binary"
	"math"
)

var le = binary.LittleEndian

// HalfToFloat widens an IEEE 754 half-precision number.
func HalfToFloat(h uint16) float32 {
	sign, magnitude := uint32(h&0x8000)<<16, uint32(h&0x7fff)
	switch {
	case magnitude < 0x400: // subnormal
		return math.Float32frombits(sign | math.Float32bits(float32(magnitude)*0x1p-24))
	case magnitude >= 0x7c00: // infinity or NaN
		return math.Float32frombits(sign | 0xff<<23 | magnitude<<13)
	}
	return math.Float32frombits(sign | (magnitude<<13 + (127-15)<<23))
}

// FloatToHalf rounds to the nearest half-precision number, ties to even. Values past its range become infinite.
func FloatToHalf(f float32) uint16 {
	bits := math.Float32bits(f)
	sign, magnitude := uint16(bits>>16)&0x8000, bits&0x7fffffff
	switch {
	case magnitude > 0xff<<23:
		return sign | 0x7e00
	case magnitude >= (127+16)<<23:
		return sign | 0x7c00
	case magnitude < (127-14)<<23: // Adding 0.5 makes the FPU round to a multiple of 2^-24, the subnormals' step.
		return sign | uint16(math.Float32bits(math.Float32frombits(magnitude)+0.5))
	}
	return sign | uint16((magnitude-(127-15)<<23+0xfff+magnitude>>13&1)>>13)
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

func decodeBF16(w []float32, b []byte) {
	for j := range w {
		w[j] = math.Float32frombits(uint32(le.Uint16(b[2*j:])) << 16)
	}
}

func encodeBF16(b []byte, w []float32) {
	for j, x := range w {
		bits := math.Float32bits(x)
		rounded := bits + 0x7fff + bits>>16&1
		if math.IsNaN(float64(x)) { // Rounding could carry a NaN into infinity or zero.
			rounded = bits | 1<<22
		}
		le.PutUint16(b[2*j:], uint16(rounded>>16))
	}
}
