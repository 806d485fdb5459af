package gguf

// The K types split a block of 256 weights into groups, each with a small integer scale under the block's own.

// pairPlane locates group g of 16 weights among 64 bytes of 2-bit fields: its bytes, and the shift within each.
func pairPlane(fields []byte, g int) (bytes []byte, shift int) {
	return fields[g/8*32+g%2*16:][:16], g / 2 % 4 * 2
}

func decodeQ2K(w []float32, b []byte) {
	d, dmin := half(b[80:]), half(b[82:])
	for g, packed := range b[:16] {
		scale, offset := d*float32(packed&15), float32(dmin*float32(packed>>4))
		codes, shift := pairPlane(b[16:], g)
		for j, q := range codes {
			w[16*g+j] = float32(scale*float32(q>>shift&3)) - offset
		}
	}
}

func decodeQ3K(w []float32, b []byte) {
	d := half(b[108:])
	for g := range 16 {
		packed := b[96+g%8]>>(g/8*4)&15 | b[104+g%4]>>(g/4*2)&3<<4
		scale, third := d*float32(int(packed)-32), b[g%2*16:]
		codes, shift := pairPlane(b[32:], g)
		for j, q := range codes {
			w[16*g+j] = scale * float32(int(q>>shift&3|third[j]>>(g/2)&1<<2)-4)
		}
	}
}

// groupScale unpacks the 6-bit scale and minimum of group g in a Q4_K or Q5_K block.
func groupScale(b []byte, g int) (scale, offset float32) {
	s := b[4:16]
	sc, mn := s[g]&63, s[g+4]&63
	if g >= 4 {
		sc, mn = s[g+4]&15|s[g-4]>>6<<4, s[g+4]>>4|s[g]>>6<<4
	}
	return half(b) * float32(sc), float32(half(b[2:]) * float32(mn))
}

func decodeQ4K(w []float32, b []byte) {
	for g := range 8 {
		scale, offset := groupScale(b, g)
		for j, q := range b[16+g/2*32:][:32] {
			w[32*g+j] = float32(scale*float32(q>>(g%2*4)&15)) - offset
		}
	}
}

func decodeQ5K(w []float32, b []byte) {
	fifth := b[16:48]
	for g := range 8 {
		scale, offset := groupScale(b, g)
		for j, q := range b[48+g/2*32:][:32] {
			w[32*g+j] = float32(scale*float32(q>>(g%2*4)&15|fifth[j]>>g&1<<4)) - offset
		}
	}
}

func decodeQ6K(w []float32, b []byte) {
	d := half(b[208:])
	for g := range 16 {
		scale := d * float32(int8(b[192+g]))
		top, shift := pairPlane(b[128:], g)
		for j, q := range b[g/8*64+g%4*16:][:16] {
			w[16*g+j] = scale * float32(int(q>>(g/4%2*4)&15|top[j]>>shift&3<<4)-32)
		}
	}
}
