package encoder

import (
	"encoding/binary"
	"maps"
	"math"
	"slices"

	"prism/gguf"
)

// format describes a block type. In each group of a block, a weight is scale·level + offset.
type format struct {
	*grid
	group  int
	affine bool // groups have an offset
	// A K-type stores a group's scale as a multiple of its block's, from lowMultiple to highMultiple.
	// The two are 0 in types whose block is one group.
	lowMultiple, highMultiple int
	pack                      func(dst []byte, b *block, codes []byte)
}

var formats = map[gguf.Type]*format{
	gguf.Q3_K:   {grid: evenGrid(-4, 3), group: 16, lowMultiple: -32, highMultiple: 31, pack: packQ3K},
	gguf.Q4_0:   {grid: evenGrid(-8, 7), group: 32, pack: packQ4},
	gguf.IQ4_NL: {grid: iq4Grid(), group: 32, pack: packQ4},
	gguf.Q4_K:   {grid: evenGrid(0, 15), group: 32, affine: true, highMultiple: 63, pack: packQ4K},
	gguf.Q5_0:   {grid: evenGrid(-16, 15), group: 32, pack: packQ5},
	gguf.Q5_K:   {grid: evenGrid(0, 31), group: 32, affine: true, highMultiple: 63, pack: packQ5K},
	gguf.Q5_1:   {grid: evenGrid(0, 31), group: 32, affine: true, pack: packQ5Affine},
	gguf.Q6_K:   {grid: evenGrid(-32, 31), group: 16, lowMultiple: -128, highMultiple: 127, pack: packQ6K},
	// Kernels may negate a Q8_0 value, so -128 is left out.
	gguf.Q8_0: {grid: evenGrid(-127, 127), group: 32, pack: packQ8},
}

// Types lists the types that Encode writes, in order of id.
func Types() []gguf.Type { return slices.Sorted(maps.Keys(formats)) }

// cells is the size of a grid's tables. Levels are integers, so cells of half a unit never straddle a
// boundary.
const cells = 1024

// grid finds the level nearest to a value by looking up its cell.
type grid struct {
	level     [cells]float32
	code      [cells]byte
	low, high float32
	step      float32 // between the two lowest levels
}

func newGrid(levels []float32) *grid {
	g := &grid{low: levels[0], high: levels[len(levels)-1], step: levels[1] - levels[0]}
	code := 0
	for cell := range cells {
		// A cell's number is twice its value, so it meets the sum of two levels at their midpoint.
		for code+1 < len(levels) && float32(cell-cells/2) >= levels[code]+levels[code+1] {
			code++
		}
		g.level[cell] = levels[code]
		g.code[cell] = byte(code)
	}
	return g
}

func evenGrid(low, high int) *grid {
	var levels []float32
	for level := low; level <= high; level++ {
		levels = append(levels, float32(level))
	}
	return newGrid(levels)
}

func iq4Grid() *grid {
	levels := gguf.IQ4Levels()
	return newGrid(levels[:])
}

// clampedCell returns the cell of a value in units of levels, or the nearest one if there is none.
func clampedCell(value float32) int {
	if math.Abs(float64(value)) < cells/4-1 {
		return int(2*value + cells/2)
	}
	if value > 0 {
		return cells - 1
	}
	return 0
}

// block holds the scales of one block as they are stored.
type block struct {
	scale, offset   uint16 // half precision
	scales, offsets [16]int
}

var le = binary.LittleEndian

func packQ8(dst []byte, b *block, codes []byte) {
	le.PutUint16(dst, b.scale)
	for j, code := range codes {
		dst[2+j] = code - 127
	}
}

func packQ4(dst []byte, b *block, codes []byte) {
	le.PutUint16(dst, b.scale)
	packPlanes(dst[2:], codes, 16, 0, 4)
}

func packQ5(dst []byte, b *block, codes []byte) {
	le.PutUint16(dst, b.scale)
	packFiveBits(dst[2:], codes)
}

func packQ5Affine(dst []byte, b *block, codes []byte) {
	le.PutUint16(dst, b.scale)
	le.PutUint16(dst[2:], b.offset)
	packFiveBits(dst[4:], codes)
}

func packFiveBits(dst, codes []byte) {
	packPlanes(dst, codes, 1, 4, 1)
	packPlanes(dst[4:], codes, 16, 0, 4)
}

func packQ3K(dst []byte, b *block, codes []byte) {
	packPlanes(dst, codes, 32, 2, 1)
	packPlanes(dst[32:], codes, 32, 0, 2)
	var scales [16]byte
	for g, scale := range b.scales {
		scales[g] = byte(scale + 32)
	}
	packPlanes(dst[96:], scales[:], 8, 0, 4)
	packPlanes(dst[104:], scales[:], 4, 4, 2)
	le.PutUint16(dst[108:], b.scale)
}

func packQ4K(dst []byte, b *block, codes []byte) {
	packSixBitScales(dst, b)
	packPlanes(dst[16:], codes, 32, 0, 4)
}

func packQ5K(dst []byte, b *block, codes []byte) {
	packSixBitScales(dst, b)
	packPlanes(dst[16:], codes, 32, 4, 1)
	packPlanes(dst[48:], codes, 32, 0, 4)
}

// packSixBitScales gives the first four groups the low six bits of a byte each. The last four keep their top
// two bits above those, and their low four in bytes of their own.
func packSixBitScales(dst []byte, b *block) {
	const signBit = 0x8000 // these types subtract their offsets
	le.PutUint16(dst, b.scale)
	le.PutUint16(dst[2:], b.offset^signBit)
	for g := range 4 {
		scale, offset := b.scales[g+4], b.offsets[g+4]
		dst[4+g] = byte(b.scales[g] | scale>>4<<6)
		dst[8+g] = byte(b.offsets[g] | offset>>4<<6)
		dst[12+g] = byte(scale&15 | offset&15<<4)
	}
}

func packQ6K(dst []byte, b *block, codes []byte) {
	packPlanes(dst, codes, 64, 0, 4)
	packPlanes(dst[128:], codes, 32, 4, 2)
	for g, scale := range b.scales {
		dst[192+g] = byte(scale)
	}
	le.PutUint16(dst[208:], b.scale)
}

// packPlanes stores the field of each code that starts at bit from and is bits wide. The first run codes go
// to the lowest bits of run zeroed bytes, the next run above them, and so on until those bytes are full.
func packPlanes(dst, codes []byte, run int, from, bits uint) {
	for ; len(codes) > 0; dst = dst[run:] {
		for shift := uint(0); shift < 8; shift += bits {
			for i, code := range codes[:run] {
				field := (code >> from) & (1<<bits - 1)
				dst[i] |= field << shift
			}
			codes = codes[run:]
		}
	}
}
