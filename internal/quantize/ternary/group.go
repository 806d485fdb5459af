package ternary

import "prism/gguf"

const groupWeights = 128

// group is the form that all three packings pass through: a half-precision scale, and four codes to a byte.
type group struct {
	scale [2]byte
	codes [groupWeights / 4]byte
}

// read reports whether in is of one of Types, and has a single, finite scale.
func (g *group) read(t gguf.Type, in []byte) bool {
	switch {
	case t == gguf.PQ2_0:
		g.scale = [2]byte(in)
		g.codes = [32]byte(in[2:])
	case t == gguf.Q2_0 && [2]byte(in) == [2]byte(in[18:]): // two blocks of 18 bytes
		g.scale = [2]byte(in)
		copy(g.codes[:16], in[2:])
		copy(g.codes[16:], in[20:])
	case t == gguf.PTQ1_0:
		g.scale = [2]byte(in[26:])
		g.readTrits(in)
	default:
		return false
	}
	const exponent = 0x7C // all ones in infinity and NaN
	return g.scale[1]&exponent != exponent
}

func (g *group) write(t gguf.Type, out []byte) {
	switch t {
	case gguf.PQ2_0:
		copy(out[:2], g.scale[:])
		copy(out[2:34], g.codes[:])
	case gguf.Q2_0:
		copy(out[:2], g.scale[:])
		copy(out[2:18], g.codes[:16])
		copy(out[18:20], g.scale[:])
		copy(out[20:36], g.codes[16:])
	case gguf.PTQ1_0:
		copy(out[26:28], g.scale[:])
		g.writeTrits(out)
	}
}

// Four neighbouring bytes of PTQ1_0 hold the same 20 weights as five bytes of codes, a fixed stride apart:
// their first trits are one byte of codes, their second trits the next. That covers 120 weights.
// The last two bytes hold four trits each, which alternate in the last two bytes of codes.
var quads = [6]struct{ first, stride int }{{0, 4}, {1, 4}, {2, 4}, {3, 4}, {20, 2}, {21, 2}}

// For each byte, tritLanes has its five trits and codeLanes its four codes, one to a byte.
// fractions turns a base-3 number into the byte that stores it.
var tritLanes, codeLanes, fractions = func() (trits [256]uint64, codes [256]uint32, fractions [256]byte) {
	for b := range 256 {
		// A byte is a fraction of 256. Multiplying by 3 carries its leading trit out at the top.
		rest := byte(b)
		for n := range 5 {
			trit := uint64(rest) * 3 >> 8
			trits[b] |= trit << (8 * n)
			rest *= 3
		}
		for i := range 4 {
			codes[b] |= uint32(b>>(2*i)&3) << (8 * i)
		}
		fractions[b] = byte((b*256 + 242) / 243) // b/243, rounded up
	}
	return trits, codes, fractions
}()

func (g *group) readTrits(in []byte) {
	for i, quad := range quads {
		b := [4]byte(in[4*i:])
		lanes := tritLanes[b[0]] | tritLanes[b[1]]<<2 | tritLanes[b[2]]<<4 | tritLanes[b[3]]<<6
		for n := range 5 {
			g.codes[quad.first+n*quad.stride] = byte(lanes)
			lanes >>= 8
		}
	}
	lanes := tritLanes[in[24]] | tritLanes[in[25]]<<2
	g.codes[30] = byte(lanes | lanes>>4)
	g.codes[31] = byte(lanes>>16 | lanes>>20)
}

// writeTrits garbles code 3, which reading back then shows.
func (g *group) writeTrits(out []byte) {
	for i, quad := range quads {
		var lanes uint32
		for n := range 5 {
			lanes = 3*lanes + codeLanes[g.codes[quad.first+n*quad.stride]]
		}
		stored := out[4*i:][:4]
		stored[0] = fractions[byte(lanes)]
		stored[1] = fractions[byte(lanes>>8)]
		stored[2] = fractions[byte(lanes>>16)]
		stored[3] = fractions[byte(lanes>>24)]
	}
	a, b := g.codes[30], g.codes[31]
	lanes := 81*codeLanes[a&15] + 27*codeLanes[a>>4] + 9*codeLanes[b&15] + 3*codeLanes[b>>4]
	out[24] = fractions[byte(lanes)]
	out[25] = fractions[byte(lanes>>8)]
}
