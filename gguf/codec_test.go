package gguf

import (
	"encoding/hex"
	"io"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func open(t testing.TB, path string) *File {
	t.Helper()
	f, err := Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, f.Close()) })
	return f
}

func floats(t *testing.T, f *File, name string) []float32 {
	t.Helper()
	tensor, ok := f.Tensor(name)
	require.True(t, ok, name)
	weights, err := f.Floats(tensor)
	require.NoError(t, err)
	return weights
}

func encoded(kind Type, weights []float32) []byte {
	data := make([]byte, kind.RowBytes(len(weights)))
	Encode(kind, data, weights)
	return data
}

func decoded(kind Type, data []byte) []float32 {
	weights := make([]float32, len(data)/kind.BlockBytes()*kind.BlockWeights())
	Decode(kind, weights, data)
	return weights
}

func TestCodecsMatchGGML(t *testing.T) {
	f := open(t, "../testdata/codecs.gguf")
	source := floats(t, f, "source")
	for _, kind := range Types() {
		if kind == F32 || kind == Q2_0 || kind == PQ2_0 || kind == PTQ1_0 {
			continue
		}
		t.Run(kind.String(), func(t *testing.T) {
			assert.Equal(t, floats(t, f, kind.String()+".decoded"), floats(t, f, kind.String()))
			if codecs[kind].encode != nil {
				tensor, _ := f.Tensor(kind.String())
				want, err := io.ReadAll(f.Data(tensor))
				require.NoError(t, err)
				assert.Equal(t, want, encoded(kind, source))
			}
		})
	}
}

func TestLowBitLayouts(t *testing.T) {
	cycle := func(j int) int { return j%3 - 1 }
	irregular := func(j int) int { return j*j/7%3 - 1 }
	for _, c := range []struct {
		kind  Type
		level func(j int) int
		bytes string
	}{
		{Q1_0, func(j int) int { return 1 - 2*min(j%3, 1) }, "0038" + strings.Repeat("499224", 5) + "49"},
		{PQ2_0, cycle, "0038" + strings.Repeat("244992", 10) + "2449"},
		{Q2_0, cycle, "0038" + strings.Repeat("244992", 5) + "240038" + strings.Repeat("499224", 5) + "49"},
		{PTQ1_0, cycle, strings.Repeat("3194bb", 5) + "31cf456ccf456ccf45436c0038"},
		{PTQ1_0, irregular, "1a501e68c409c65f22ecadeccb0ba4e4f856453206554396e41d0038"},
		{PTQ1_0, func(int) int { return 0 }, strings.Repeat("80", 24) + "7f7f0000"},
	} {
		weights := make([]float32, 128)
		for j := range weights {
			weights[j] = 0.5 * float32(c.level(j))
		}
		data := encoded(c.kind, weights)
		assert.Equal(t, c.bytes, hex.EncodeToString(data), c.kind)
		assert.Equal(t, weights, decoded(c.kind, data), c.kind)
	}
}

func TestCodeThreeIsTwiceTheScale(t *testing.T) {
	block := make([]byte, PQ2_0.BlockBytes())
	copy(block, "\x00\x38\xe4")
	assert.Equal(t, []float32{-0.5, 0, 0.5, 1}, decoded(PQ2_0, block)[:4])
}

func TestTernaryTypesAreLossless(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	weights := make([]float32, 1<<16)
	for j := range weights {
		weights[j] = float32(random.IntN(3)-1) * HalfToFloat(uint16(1+j/256*120))
	}
	for _, kind := range []Type{Q2_0, PQ2_0, PTQ1_0, TQ1_0, TQ2_0} {
		assert.Equal(t, weights, decoded(kind, encoded(kind, weights)), kind)
	}
}

func TestHalvesRoundToNearestEven(t *testing.T) {
	for h := range uint16(0x7bff) {
		low, high := HalfToFloat(h), HalfToFloat(h+1)
		middle := (low + high) / 2
		got := [4]uint16{
			FloatToHalf(-low),
			FloatToHalf(math.Nextafter32(middle, low)),
			FloatToHalf(middle),
			FloatToHalf(math.Nextafter32(middle, high)),
		}
		if want := [4]uint16{h | 0x8000, h, h + h&1, h + 1}; got != want {
			require.Equal(t, want, got, "half %#x", h)
		}
	}
	assert.Equal(t, float32(65504), HalfToFloat(FloatToHalf(65519)))
	assert.True(t, math.IsInf(float64(HalfToFloat(FloatToHalf(65520))), 1))
}

func TestNaNSurvivesEncoding(t *testing.T) {
	weights := make([]float32, 256)
	weights[0] = math.Float32frombits(0x7fffffff)
	for kind, c := range codecs {
		if c.encode != nil {
			assert.True(t, math.IsNaN(float64(decoded(kind, encoded(kind, weights))[0])), kind)
		}
	}
}

func TestDecodeDoesNotAllocate(t *testing.T) {
	weights := make([]float32, 512)
	data := make([]byte, 2048)
	for _, kind := range Types() {
		assert.Zero(t, testing.AllocsPerRun(3, func() { Decode(kind, weights, data) }), kind)
	}
}

func TestParseType(t *testing.T) {
	for _, kind := range Types() {
		parsed, err := ParseType(strings.ToLower(kind.String()))
		require.NoError(t, err)
		assert.Equal(t, kind, parsed)
	}
	_, err := ParseType("q9")
	assert.ErrorContains(t, err, "q9")
}

func BenchmarkDecode(b *testing.B) {
	weights := make([]float32, 5120)
	data := []byte(strings.Repeat("\x12\x34\x21", 8000))
	for _, kind := range Types() {
		b.Run(kind.String(), func(b *testing.B) {
			for b.Loop() {
				Decode(kind, weights, data)
			}
		})
	}
}
