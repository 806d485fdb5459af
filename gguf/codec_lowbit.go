package gguf

import "math"

// This file holds the 1-bit and ternary types. The comment on each decoder lists a block's fields with their
// sizes in bytes; d is the scale. The ternary codes 0, 1 and 2 stand for -d, 0 and d.

// Q1_0: d (2); a bit for each weight, lowest first, set for d and clear for -d (16).
func decodeQ1(w []float32, b []byte) {
	d := half(b)
	levels := [2]float32{-d, d}
	for i, q := range b[2:] {
		*(*[8]float32)(w[8*i:]) = [8]float32{
			levels[q&1], levels[q>>1&1], levels[q>>2&1], levels[q>>3&1],
			levels[q>>4&1], levels[q>>5&1], levels[q>>6&1], levels[q>>7],
		}
	}
}

// encodeQ1 takes the mean magnitude as the scale, which gives the least squared error.
func encodeQ1(b []byte, w []float32) {
	clear(b)
	var sum float64
	for j, x := range w {
		sum += math.Abs(float64(x))
		if x >= 0 {
			b[2+j/8] |= 1 << (j % 8)
		}
	}
	putHalf(b, float32(sum/float64(len(w))))
}

// ternaryLevels gives the weight of each code under the scale stored in b.
// Only the 2-bit types can hold code 3.
func ternaryLevels(b []byte) [4]float32 {
	d := half(b)
	return [4]float32{-1 * d, 0 * d, d, 2 * d}
}

// putTernaryScale stores the scale of w in b and returns the factor for ternaryCode.
func putTernaryScale(b []byte, w []float32) float32 {
	d := maxMagnitude(w)
	putHalf(b, d)
	return reciprocal(d)
}

func ternaryCode(x, factor float32) byte { return byte(nearest(float32(x*factor))+1) & 3 }

// Q2_0 and PQ2_0: d (2); four consecutive codes a byte, lowest first (16 and 32).
func decodeQ2(w []float32, b []byte) {
	levels := ternaryLevels(b)
	for i, q := range b[2:] {
		*(*[4]float32)(w[4*i:]) = [4]float32{levels[q&3], levels[q>>2&3], levels[q>>4&3], levels[q>>6]}
	}
}

func encodeQ2(b []byte, w []float32) {
	r := putTernaryScale(b, w)
	for i := range b[2:] {
		x := w[4*i:][:4]
		b[2+i] = ternaryCode(x[0], r) | ternaryCode(x[1], r)<<2 |
			ternaryCode(x[2], r)<<4 | ternaryCode(x[3], r)<<6
	}
}

// TQ2_0: four codes a byte, of weights that are 32 apart (64); d (2).
func decodeTQ2(w []float32, b []byte) {
	levels := ternaryLevels(b[64:])
	for i, q := range b[:64] {
		x := w[i/32*128+i%32:]
		x[0] = levels[q&3]
		x[32] = levels[q>>2&3]
		x[64] = levels[q>>4&3]
		x[96] = levels[q>>6]
	}
}

func encodeTQ2(b []byte, w []float32) {
	r := putTernaryScale(b[64:], w)
	for i := range b[:64] {
		x := w[i/32*128+i%32:]
		b[i] = ternaryCode(x[0], r) | ternaryCode(x[32], r)<<2 |
			ternaryCode(x[64], r)<<4 | ternaryCode(x[96], r)<<6
	}
}

// A tritLayout is a block of base-3 bytes in runs, followed by the scale. Within a run, the bytes' first
// trits are consecutive weights, then come their second trits, and so on. A byte is a base-3 fraction of 256:
// multiplying it by 3 pushes its first trit out at the top and leaves the others.
type tritLayout []struct{ bytes, trits int }

var (
	tq1Layout  = tritLayout{{bytes: 32, trits: 5}, {bytes: 16, trits: 5}, {bytes: 4, trits: 4}}
	ptq1Layout = tritLayout{{bytes: 16, trits: 5}, {bytes: 8, trits: 5}, {bytes: 2, trits: 4}}
)

func (layout tritLayout) decode(w []float32, b []byte) {
	levels := ternaryLevels(b[len(b)-2:])
	for _, run := range layout {
		for i, q := range b[:run.bytes] {
			for n := range run.trits {
				w[n*run.bytes+i] = levels[uint(q)*3>>8&3]
				q *= 3
			}
		}
		w = w[run.bytes*run.trits:]
		b = b[run.bytes:]
	}
}

func (layout tritLayout) encode(b []byte, w []float32) {
	r := putTernaryScale(b[len(b)-2:], w)
	for _, run := range layout {
		for i := range run.bytes {
			number := 0
			for n := range 5 {
				number *= 3
				if n < run.trits {
					number += int(ternaryCode(w[n*run.bytes+i], r))
				}
			}
			b[i] = byte((number*256 + 242) / 243) // rounded up, since decoding rounds down
		}
		w = w[run.bytes*run.trits:]
		b = b[run.bytes:]
	}
}
