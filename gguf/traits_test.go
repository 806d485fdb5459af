package gguf

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/assert"
)

// A type that lacks its row in scaleOffsets fails here.
func TestWeightsFollowTheHalvesAtScaleOffsets(t *testing.T) {
	for _, typ := range Types() {
		if typ.BlockWeights() == 1 {
			continue
		}
		decodeWith := func(half float32) []float32 {
			block := bytes.Repeat([]byte{0x2b}, typ.BlockBytes())
			scale, minimum := typ.ScaleOffsets()
			binary.LittleEndian.PutUint16(block[scale:], FloatToHalf(half))
			if minimum != 0 {
				binary.LittleEndian.PutUint16(block[minimum:], FloatToHalf(half))
			}
			weights := make([]float32, typ.BlockWeights())
			Decode(typ, weights, block)
			return weights
		}
		doubled := decodeWith(1)
		assert.NotEqual(t, make([]float32, len(doubled)), doubled, "%v", typ)
		for i := range doubled {
			doubled[i] *= 2
		}
		assert.Equal(t, doubled, decodeWith(2), "%v", typ)
	}
}
