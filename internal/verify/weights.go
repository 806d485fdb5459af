package verify

import (
	"encoding/binary"
	"math"
	"slices"

	"prism"
	"prism/gguf"
)

// format is all that the generators know of a type. Its other bytes are left to [gguf.Decode].
type format struct {
	scaleAt, offsetAt int  // of a block's halves; offsetAt is 0 if there is no offset
	lowBit            bool // products may look up tables
	codes             span // the bytes of a block that hold two-bit codes, in types that can have code 3
}

var codeBytes = map[gguf.Type]span{
	gguf.Q2_0:  {from: 2, to: 18},
	gguf.PQ2_0: {from: 2, to: 34},
	gguf.TQ2_0: {from: 0, to: 64},
}

func formatOf(t gguf.Type) format {
	scaleAt, offsetAt := t.ScaleOffsets()
	return format{scaleAt: scaleAt, offsetAt: offsetAt, lowBit: t.IsLowBit(), codes: codeBytes[t]}
}

// weights is a matrix as a file stores it.
type weights struct {
	prism.MatrixSpec
	format
	data []byte
}

func newWeights(spec prism.MatrixSpec) *weights {
	data := make([]byte, spec.Rows*spec.Type.RowBytes(spec.Columns))
	return &weights{MatrixSpec: spec, format: formatOf(spec.Type), data: data}
}

func (w *weights) isFloat() bool { return w.Type.BlockWeights() == 1 }

func (w *weights) blocks() int { return len(w.data) / w.Type.BlockBytes() }

func (w *weights) block(i int) []byte { return w.data[i*w.Type.BlockBytes():][:w.Type.BlockBytes()] }

func (w *weights) codeBytes(block int) []byte { return w.block(block)[w.codes.from:w.codes.to] }

// threes has the low bit of each code 3 in a byte.
func threes(codes byte) byte { return codes & (codes >> 1) & 0x55 }

func (w *weights) hasCode3() bool {
	for i := range w.blocks() {
		if slices.ContainsFunc(w.codeBytes(i), func(codes byte) bool { return threes(codes) != 0 }) {
			return true
		}
	}
	return false
}

// A pattern writes every byte of a matrix.
type pattern func(d *draw, w *weights)

func randomBytes(d *draw, w *weights) {
	var word [8]byte
	for chunk := range slices.Chunk(w.data, len(word)) {
		binary.LittleEndian.PutUint64(word[:], d.Uint64())
		copy(chunk, word[:])
	}
	if w.isFloat() {
		values := make([]float32, w.Rows*w.Columns)
		gaussian(d, 0, values)
		gguf.Encode(w.Type, w.data, values)
	}
}

// maxLanes is the number of rows in the widest vector.
const maxLanes = 16

// everyByte puts each of the 256 values at each byte of a row in each lane, given 256 rows for each lane.
func everyByte(d *draw, w *weights) {
	size := len(w.data) / w.Rows
	for at := range size {
		step := 2*d.IntN(128) + 1 // odd, so that 256 steps meet every value
		for lane := range maxLanes {
			value := d.IntN(256)
			for row := lane; row < w.Rows; row += maxLanes {
				w.data[row*size+at] = byte(value)
				value += step
			}
		}
	}
}

// oneByte repeats a byte along each row, which gives every level its largest or smallest value.
func oneByte(d *draw, w *weights) {
	for row := range slices.Chunk(w.data, len(w.data)/w.Rows) {
		fillBytes(row, pick[byte](d, 0x00, 0xff, 0xaa, 0x7f, 0x80, 0x3b))
	}
}

// A scaler draws the bits of a half.
type scaler func(d *draw) uint16

// similarScale is within a factor of two of the others, so that no block hides behind another.
func similarScale(d *draw) uint16 { return 0x2400 | uint16(d.Uint32())&0x83ff }

// extremeScale is zero, subnormal, or the smallest or largest normal half.
func extremeScale(d *draw) uint16 {
	magnitude := pick[uint16](d, 0, 1, 0x03ff, 0x0400, 0x7bff, uint16(d.IntN(0x400)))
	sign := pick[uint16](d, 0, 0x8000)
	return sign | magnitude
}

// setScales makes any bytes a finite matrix.
func (w *weights) setScales(d *draw, scale scaler) {
	if w.isFloat() {
		values := make([]float32, w.blocks())
		gguf.Decode(w.Type, values, w.data)
		for i, value := range values {
			if math.IsNaN(float64(value)) || math.Abs(float64(value)) >= 1e12 {
				values[i] = gguf.HalfToFloat(scale(d))
			}
		}
		gguf.Encode(w.Type, w.data, values)
		return
	}
	for block := range slices.Chunk(w.data, w.Type.BlockBytes()) {
		binary.LittleEndian.PutUint16(block[w.scaleAt:], scale(d))
		if w.offsetAt > 0 {
			binary.LittleEndian.PutUint16(block[w.offsetAt:], scale(d))
		}
	}
}

// spoil makes one scale, offset or float weight non-finite.
func (w *weights) spoil(d *draw) {
	block := w.block(d.index(w.blocks()))
	value := d.nonFinite()
	if w.isFloat() {
		gguf.Encode(w.Type, block, []float32{value})
		return
	}
	at := max(w.scaleAt, pick(d, 0, w.offsetAt)) // An offset comes after its scale.
	binary.LittleEndian.PutUint16(block[at:], gguf.FloatToHalf(value))
}

// A packing edits two-bit weights so that they call for one of their layouts.
type packing func(d *draw, w *weights)

// ternary turns each code 3 into 2.
func ternary(_ *draw, w *weights) {
	for i := range w.blocks() {
		codes := w.codeBytes(i)
		for j := range codes {
			codes[j] ^= threes(codes[j])
		}
	}
}

// sharedScales gives each pair of Q2_0 blocks one scale.
func sharedScales(_ *draw, w *weights) {
	if w.Type != gguf.Q2_0 {
		return
	}
	for i := 1; i < w.blocks(); i += 2 {
		copy(w.block(i)[:2], w.block(i-1))
	}
}

// zeroNeighbours empties one or both of each pair of Q2_0 blocks, whose scales then need not agree.
func zeroNeighbours(d *draw, w *weights) {
	for i := 1; i < w.blocks(); i += 2 {
		fillBytes(w.codeBytes(i-d.IntN(2)), 0x55)
		if d.IntN(8) == 0 {
			fillBytes(w.codeBytes(i), 0x55)
		}
	}
}

// lateBlock is in the last eighth, by when packing has already chosen a layout.
func (w *weights) lateBlock(d *draw) int { return w.blocks() - 1 - d.IntN(w.blocks()/8+1) }

func lateCode3(d *draw, w *weights) {
	codes := w.codeBytes(w.lateBlock(d))
	codes[d.index(len(codes))] |= 3 << (2 * d.IntN(4))
}

// lateScale flips the sign of one scale.
func lateScale(d *draw, w *weights) { w.block(w.lateBlock(d))[1] ^= 0x80 }

// decoder gives a matrix's rows to the reference.
type decoder struct {
	*weights
	decoded []float32
	flipped []byte
}

func (w *weights) decoder() *decoder {
	return &decoder{
		weights: w,
		decoded: make([]float32, w.Columns),
		flipped: make([]byte, len(w.data)/w.Rows),
	}
}

// row decodes a row, and gives each weight the size of its terms: scale·level + offset can cancel, but its
// rounding does not.
func (r *decoder) row(row int, values, sizes []float64) {
	data := r.data[row*len(r.flipped):][:len(r.flipped)]
	gguf.Decode(r.Type, r.decoded, data)
	for i, value := range r.decoded {
		values[i] = float64(value)
		sizes[i] = math.Abs(float64(value))
	}
	if r.offsetAt == 0 {
		return
	}
	// With one sign of the offset or the other, the terms add up.
	copy(r.flipped, data)
	for block := range slices.Chunk(r.flipped, r.Type.BlockBytes()) {
		block[r.offsetAt+1] ^= 0x80
	}
	gguf.Decode(r.Type, r.decoded, r.flipped)
	for i, value := range r.decoded {
		sizes[i] = max(sizes[i], math.Abs(float64(value)))
	}
}
