package ternary

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"prism/gguf"
)

func repack(to, from gguf.Type, src []byte) ([]byte, error) {
	dst := make([]byte, to.RowBytes(len(src)/from.BlockBytes()*from.BlockWeights()))
	return dst, Repack(to, dst, from, src)
}

func decode(typ gguf.Type, data []byte) []float32 {
	weights := make([]float32, len(data)/typ.BlockBytes()*typ.BlockWeights())
	gguf.Decode(typ, weights, data)
	return weights
}

// randomPQ2 has scales of either sign, some of them zero, and some blocks whose codes all mean zero.
func randomPQ2(blocks int) (data []byte) {
	r := rand.New(rand.NewPCG(1, 0))
	for block := range blocks {
		scale := r.IntN(0x7C00)*min(block%7, 1) | r.IntN(2)<<15
		data = append(data, byte(scale), byte(scale>>8))
		for range 32 {
			codes := byte(r.IntN(3) | r.IntN(3)<<2 | r.IntN(3)<<4 | r.IntN(3)<<6)
			if block%5 == 0 {
				codes = 0x55
			}
			data = append(data, codes)
		}
	}
	return data
}

func TestRoundTripRestoresTheBytes(t *testing.T) {
	original := randomPQ2(500)
	for _, via := range Types() {
		there, err := repack(via, gguf.PQ2_0, original)
		require.NoError(t, err)
		require.Equal(t, decode(gguf.PQ2_0, original), decode(via, there), "as %v", via)
		back, err := repack(gguf.PQ2_0, via, there)
		require.NoError(t, err)
		require.Equal(t, original, back, "via %v", via)
	}
}

func TestCode3IsFoundAtEveryPosition(t *testing.T) {
	for j := range groupWeights {
		data := randomPQ2(2)[34:]
		data[2+j/4] |= 3 << (j % 4 * 2)
		_, err := repack(gguf.PTQ1_0, gguf.PQ2_0, data)
		require.ErrorIs(t, err, ErrCode3, "weight %d", j)
	}
}

func TestRefusesWhatWouldChange(t *testing.T) {
	block := func(scale, codes byte, n int) []byte {
		return append([]byte{0, scale}, slices.Repeat([]byte{codes}, n)...)
	}
	ordinary := make([]byte, 256)
	for i := range ordinary {
		ordinary[i] = byte(i % 60)
	}
	for message, c := range map[string]struct {
		from gguf.Type
		data []byte
	}{
		"code 3":           {gguf.PQ2_0, block(0x38, 0xE4, 32)},
		"different scales": {gguf.Q2_0, append(block(0x38, 0x24, 16), block(0x39, 0x24, 16)...)},
		"garbage":          {gguf.F16, ordinary},
		"NaN":              {gguf.PQ2_0, block(0x7E, 0x24, 32)},
	} {
		_, err := repack(gguf.PTQ1_0, c.from, c.data)
		require.ErrorContains(t, err, message)
	}
}

func BenchmarkRepack(b *testing.B) {
	src, dst := randomPQ2(1<<12), make([]byte, 28<<12)
	b.SetBytes(int64(len(src)))
	for b.Loop() {
		require.NoError(b, Repack(gguf.PTQ1_0, dst, gguf.PQ2_0, src))
	}
}
