package gguf

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
)

// I2_S, BitNet's type, has no blocks. A tensor is a ternary code for each weight, then one float32 scale and
// some spare bytes. It is read as PQ2_0, which has the same codes in another order, so nothing else need
// know it.
const i2sType Type = 36

const (
	i2sBlockBytes = 32 // the codes of 128 weights, as many as in a block of PQ2_0
	i2sTailBytes  = 32
)

// storedSize returns the room that the data takes in its file.
func (t Tensor) storedSize() int64 {
	if t.fromI2S {
		return int64(t.Weights()/4) + i2sTailBytes
	}
	return t.Size()
}

// An i2sReader reads a tensor of I2_S as blocks of PQ2_0.
type i2sReader struct {
	file   *File
	tensor Tensor
}

func (r i2sReader) ReadAt(p []byte, offset int64) (int, error) {
	scale, err := r.readScale()
	if err != nil {
		return 0, err
	}
	run, err := r.file.i2sRun()
	if err != nil {
		return 0, err
	}
	blockBytes := int64(PQ2_0.BlockBytes())
	first := offset / blockBytes
	end := (offset + int64(len(p)) + blockBytes - 1) / blockBytes
	codes := make([]byte, (end-first)*i2sBlockBytes)
	if _, err := r.file.source.ReadAt(codes, r.tensor.Offset+first*i2sBlockBytes); err != nil {
		return 0, err
	}
	blocks := make([]byte, 0, (end-first)*blockBytes)
	for block := range slices.Chunk(codes, i2sBlockBytes) {
		blocks = binary.LittleEndian.AppendUint16(blocks, scale)
		for packed := range slices.Chunk(block, run/4) {
			blocks = appendReordered(blocks, packed)
		}
	}
	return copy(p, blocks[offset%blockBytes:]), nil
}

// readScale returns the scale as a half. That is exact for one that came from bfloat16.
func (r i2sReader) readScale() (uint16, error) {
	var stored [4]byte
	tail := r.tensor.Offset + r.tensor.storedSize() - i2sTailBytes
	if _, err := r.file.source.ReadAt(stored[:], tail); err != nil {
		return 0, err
	}
	scale := math.Float32frombits(binary.LittleEndian.Uint32(stored[:]))
	if !FitsHalf(scale) {
		return 0, fmt.Errorf("its I2_S scale %g is out of range", scale)
	}
	return FloatToHalf(scale), nil
}

// FitsHalf reports whether a scale keeps 11 bits of precision when a block stores it.
func FitsHalf(scale float32) bool {
	const smallest, largest = 0x1p-14, 65504
	size := math.Abs(float64(scale))
	return size == 0 || (size >= smallest && size <= largest)
}

// appendReordered appends the codes of one run. Of its n bytes, byte i holds weights i, i+n, i+2n and i+3n,
// highest bits first.
func appendReordered(block, run []byte) []byte {
	for shift := 6; shift >= 0; shift -= 2 {
		for i := 0; i < len(run); i += 4 {
			codes := binary.LittleEndian.Uint32(run[i:]) >> shift & 0x03030303
			block = append(block, byte(codes|codes>>6|codes>>12|codes>>18))
		}
	}
	return block
}
