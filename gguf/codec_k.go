package gguf

// The K types split a block of 256 weights into groups, each with a small integer scale under the block's
// own, d. Some also subtract a small integer minimum under the block's dmin. The comment on each decoder
// lists a block's fields with their sizes in bytes.

// pairPlane locates group g of 16 weights among 64 bytes of 2-bit fields: its bytes, and the shift within
// each. Every 32 bytes hold 128 weights: the first 32 in their lowest two bits, and so on upward.
func pairPlane(fields []byte, g int) (bytes []byte, shift int) {
	start := g/8*32 + g%2*16
	return fields[start:][:16], g / 2 % 4 * 2
}

// Q2_K: a scale and a minimum for each group, in nibbles (16); codes (64); d (2); dmin (2).
func decodeQ2K(w []float32, b []byte) {
	d := half(b[80:])
	dmin := half(b[82:])
	for g, packed := range b[:16] {
		scale := d * float32(packed&15)
		offset := float32(dmin * float32(packed>>4))
		codes, shift := pairPlane(b[16:], g)
		for j, q := range codes {
			w[16*g+j] = float32(scale*float32(q>>shift&3)) - offset
		}
	}
}

// Q3_K: the codes' third bits (32); their low two bits (64); the scales' low nibbles (8) and top two bits
// (4); d (2).
func decodeQ3K(w []float32, b []byte) {
	d := half(b[108:])
	for g := range 16 {
		scaleLow := b[96+g%8] >> (g / 8 * 4) & 15
		scaleTop := b[104+g%4] >> (g / 4 * 2) & 3
		scale := d * float32(int(scaleLow|scaleTop<<4)-32)
		thirdBits := b[g%2*16:]
		codes, shift := pairPlane(b[32:], g)
		for j, q := range codes {
			low := q >> shift & 3
			third := thirdBits[j] >> (g / 2) & 1
			w[16*g+j] = scale * float32(int(low|third<<2)-4)
		}
	}
}

// groupScale unpacks the 6-bit scale and minimum of group g in a Q4_K or Q5_K block. The first four groups
// have a byte for each. The others have a nibble for each, and the two spare bits of those first bytes.
func groupScale(b []byte, g int) (scale, offset float32) {
	packed := b[4:16]
	var level, minimum byte
	if g < 4 {
		level = packed[g] & 63
		minimum = packed[g+4] & 63
	} else {
		level = packed[g+4]&15 | (packed[g-4]>>6)<<4
		minimum = packed[g+4]>>4 | (packed[g]>>6)<<4
	}
	return half(b) * float32(level), float32(half(b[2:]) * float32(minimum))
}

// Q4_K: d (2); dmin (2); scales and minimums (12); nibbles (128), where two groups share each 32 bytes.
func decodeQ4K(w []float32, b []byte) {
	for g := range 8 {
		scale, offset := groupScale(b, g)
		for j, q := range b[16+g/2*32:][:32] {
			code := q >> (g % 2 * 4) & 15
			w[32*g+j] = float32(scale*float32(code)) - offset
		}
	}
}

// Q5_K: as Q4_K, with the codes' fifth bits (32) before the nibbles.
func decodeQ5K(w []float32, b []byte) {
	fifthBits := b[16:48]
	for g := range 8 {
		scale, offset := groupScale(b, g)
		for j, q := range b[48+g/2*32:][:32] {
			low := q >> (g % 2 * 4) & 15
			fifth := fifthBits[j] >> g & 1
			w[32*g+j] = float32(scale*float32(low|fifth<<4)) - offset
		}
	}
}

// Q6_K: the codes' low nibbles (128) and top two bits (64); signed scales (16); d (2).
func decodeQ6K(w []float32, b []byte) {
	d := half(b[208:])
	for g := range 16 {
		scale := d * float32(int8(b[192+g]))
		topBits, shift := pairPlane(b[128:], g)
		for j, q := range b[g/8*64+g%4*16:][:16] {
			low := q >> (g / 4 % 2 * 4) & 15
			top := topBits[j] >> shift & 3
			w[16*g+j] = scale * float32(int(low|top<<4)-32)
		}
	}
}
