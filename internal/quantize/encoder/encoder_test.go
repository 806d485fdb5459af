package encoder

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"prism/gguf"
)

func gaussian(seed uint64, n int) []float32 {
	r := rand.New(rand.NewPCG(seed, 0))
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(r.NormFloat64())
	}
	return values
}

// activations have neighbouring columns that are correlated, and a few that are much larger than the rest.
func activations(seed uint64, rows, width int) []float32 {
	x := gaussian(seed, rows*width)
	for i := 1; i < len(x); i++ {
		x[i] += 0.8 * x[i-1]
	}
	for i := 0; i < len(x); i += 64 {
		x[i] *= 8
	}
	return x
}

func covariance(inputs []float32, width int) *Covariance {
	c := NewCovariance(width)
	for _, job := range c.Add(inputs) {
		job()
	}
	return c
}

func packedMetric(t testing.TB, inputs []float32, width int) PackedMetric {
	packed, err := covariance(inputs, width).Metric(0.01)
	require.NoError(t, err)
	return packed
}

func calibrated(t testing.TB, inputs []float32, width int) *Metric {
	m, err := packedMetric(t, inputs, width).Unpack(width)
	require.NoError(t, err)
	return m
}

// roundTrip returns each weight's error, as gguf decodes it, and the total that Encode reported.
func roundTrip(t *testing.T, typ gguf.Type, weights []float32, m *Metric) ([]float32, float64) {
	data := slices.Repeat([]byte{0xA5}, typ.RowBytes(len(weights)))
	reported, err := Encode(typ, data, weights, m)
	require.NoError(t, err)
	errs := make([]float32, len(weights))
	gguf.Decode(typ, errs, data)
	blas.Saxpy(len(errs), -1, weights, 1, errs, 1)
	return errs, reported
}

func sumSquares(v []float32) float64 { return blas.Dsdot(len(v), v, 1, v, 1) }

func TestBeatsTheReferenceEncoders(t *testing.T) {
	f, err := gguf.Open("../../../testdata/codecs.gguf")
	require.NoError(t, err)
	defer func() { _ = f.Close() }()
	floats := func(name string) []float32 {
		tensor, _ := f.Tensor(name)
		values, err := f.Floats(tensor)
		require.NoError(t, err)
		return values
	}
	source := floats("source")
	for _, typ := range Types() {
		errs, reported := roundTrip(t, typ, source, Uniform(256))
		require.InEpsilon(t, sumSquares(errs), reported, 1e-3, "%v", typ)
		reference := floats(typ.String())
		blas.Saxpy(len(source), -1, source, 1, reference, 1)
		t.Log(typ, sumSquares(errs)/sumSquares(reference))
		require.Less(t, sumSquares(errs), 1.02*sumSquares(reference), "%v", typ)
	}
}

func TestCalibrationLowersTheErrorOnOtherInputs(t *testing.T) {
	const width = 1024 // two panels
	metric := calibrated(t, activations(1, 1000, width), width)
	weights := gaussian(2, 11*width)
	inputs := activations(3, 50, width)
	outputError := func(typ gguf.Type, m *Metric) (sum float64) {
		errs, _ := roundTrip(t, typ, weights, m)
		for row := range slices.Chunk(errs, width) {
			for x := range slices.Chunk(inputs, width) {
				sum += math.Pow(blas.Dsdot(width, row, 1, x, 1), 2)
			}
		}
		return sum
	}
	for _, typ := range Types() {
		t.Log(typ, outputError(typ, metric)/outputError(typ, Uniform(width)))
		require.Less(t, outputError(typ, metric), 0.7*outputError(typ, Uniform(width)), "%v", typ)
	}
}

func TestFactorReproducesTheMatrix(t *testing.T) {
	at := func(i, j int) float64 { return 1 / (1 + math.Abs(float64(i-j))) }
	diagonal, columns := factor(5, at)
	u := func(i, j int) float32 { return append(slices.Clone(columns[triangle(j):][:j]), 1)[i] }
	for i := range 5 {
		for j := range 5 {
			var sum float32
			for k := max(i, j); k < 5; k++ {
				sum += u(i, k) * diagonal[k] * u(j, k)
			}
			require.InDelta(t, at(i, j), sum, 1e-6)
		}
	}
}

func TestDegenerateWeightsAndInputs(t *testing.T) {
	const width = 256
	metrics := []*Metric{
		Uniform(width),
		calibrated(t, make([]float32, width), width),
		calibrated(t, gaussian(1, width), width),
	}
	for _, value := range []float32{0, 1e-40, -1e-12, 0.5, -3, 65504} {
		lone := make([]float32, width)
		lone[37] = value
		for _, weights := range [][]float32{lone, slices.Repeat([]float32{value}, width)} {
			for _, typ := range Types() {
				for _, m := range metrics {
					errs, _ := roundTrip(t, typ, weights, m)
					require.LessOrEqual(t, sumSquares(errs), 1e-2*sumSquares(weights)+1e-12, "%v of %g", typ,
						value)
				}
			}
		}
	}
}

func TestRefusesValuesOutOfRange(t *testing.T) {
	for _, value := range []float64{math.NaN(), math.Inf(-1), 1e30} {
		values := slices.Repeat([]float32{float32(value)}, 32)
		_, err := Encode(gguf.Q8_0, make([]byte, 34), values, Uniform(32))
		require.ErrorIs(t, err, ErrRange)
		_, err = covariance(values, 32).Metric(0)
		require.ErrorContains(t, err, "not finite")
	}
}

func FuzzUnpack(f *testing.F) {
	f.Add([]byte(packedMetric(f, activations(1, 64, 32), 32)))
	f.Fuzz(func(t *testing.T, packed []byte) {
		if m, err := PackedMetric(packed).Unpack(32); err == nil {
			errs, _ := roundTrip(t, gguf.Q5_1, gaussian(1, 32), m)
			require.False(t, math.IsNaN(sumSquares(errs)))
		}
	})
}

func BenchmarkEncode(b *testing.B) {
	const width = 1536
	metric := calibrated(b, activations(1, 256, width), width)
	weights := gaussian(2, 64*width)
	dst := make([]byte, 2*len(weights))
	for _, typ := range Types() {
		b.Run(typ.String(), func(b *testing.B) {
			for b.Loop() {
				_, _ = Encode(typ, dst, weights, metric)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(weights)), "ns/weight")
		})
	}
}
