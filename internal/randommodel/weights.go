package randommodel

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"

	"prism/gguf"
	"prism/internal/arch"
)

// valueKind says what values a tensor needs for the model to stay finite.
type valueKind int

const (
	matrixValues valueKind = iota
	gateValues             // of the two narrow matrices that steer a recurrence
	normValues
	biasValues
	tapValues
	decayValues
)

func valuesFor(t arch.Tensor) valueKind {
	switch {
	case t.Kind == arch.Norm:
		return normValues
	case t.Kind == arch.Bias, t.Role == arch.DeltaDecayBias:
		return biasValues
	case t.Role == arch.DeltaAlpha, t.Role == arch.DeltaBeta:
		return gateValues
	case t.Role == arch.DeltaTaps:
		return tapValues
	case t.Role == arch.DeltaDecayRate:
		return decayValues
	}
	return matrixValues
}

// scaleFields locates the half-precision scale and minimum in a block of a type that gguf cannot encode.
type scaleFields struct {
	scale, minimum int
	// centre is the minimum, in units of the scale, that centres random levels. It is 0 if there is none.
	centre float32
}

var searchedTypes = map[gguf.Type]scaleFields{
	gguf.Q4_0:   {},
	gguf.Q5_0:   {},
	gguf.IQ4_NL: {},
	gguf.IQ4_XS: {},
	gguf.Q4_1:   {minimum: 2, centre: -7.5},
	gguf.Q5_1:   {minimum: 2, centre: -15.5},
	gguf.Q2_K:   {scale: 80, minimum: 82, centre: 1.5},
	gguf.Q3_K:   {scale: 108},
	gguf.Q4_K:   {minimum: 2, centre: 7.5},
	gguf.Q5_K:   {minimum: 2, centre: 15.5},
	gguf.Q6_K:   {scale: 208},
}

var ternaryTypes = []gguf.Type{gguf.TQ1_0, gguf.TQ2_0, gguf.Q2_0, gguf.PQ2_0, gguf.PTQ1_0}

// stock names a run of random blocks that tensors of one sort repeat: encoding billions of weights would take
// minutes.
type stock struct {
	values  valueKind
	weights gguf.Type
	columns int
}

// blocks is prime, so that rows do not repeat in step.
func (s stock) blocks() int {
	if s.weights.BlockWeights() == 1 {
		return 65537
	}
	return 4099
}

func (s stock) generate(random *rand.Rand) []byte {
	values := make([]float32, s.blocks()*s.weights.BlockWeights())
	data := make([]byte, s.weights.RowBytes(len(values)))
	size := float32(1 / math.Sqrt(float64(s.columns))) // keeps a product's outputs as large as its inputs
	if fields, ok := searchedTypes[s.weights]; ok {
		for block := range slices.Chunk(data, s.weights.BlockBytes()) {
			fields.randomize(block, s.weights, values[:s.weights.BlockWeights()], size, random)
		}
		return data
	}
	for i := range values {
		values[i] = s.draw(size, random)
	}
	gguf.Encode(s.weights, data, values)
	return data
}

// draw converts its products explicitly, which keeps a compiler from fusing them with sums on some CPUs.
func (s stock) draw(size float32, random *rand.Rand) float32 {
	switch {
	case slices.Contains(ternaryTypes, s.weights):
		// One scale throughout, so that pairs of Q2_0 blocks share theirs as they do in the published files.
		return size * float32(random.IntN(3)-1)
	case s.values == normValues:
		return 0.6 + float32(0.8*random.Float32())
	case s.values == decayValues:
		return -float32(math.Pow(10, float64(3*random.Float64())-2.5))
	case s.values == biasValues, s.values == tapValues:
		size = 0.5
	}
	return size * float32(random.NormFloat64())
}

// randomize fills a block with random levels whose root mean square is size.
func (f scaleFields) randomize(
	block []byte, weights gguf.Type, scratch []float32, size float32, random *rand.Rand,
) {
	for i := range block {
		block[i] = byte(random.Uint32())
	}
	f.set(block, 1)
	gguf.Decode(weights, scratch, block)
	var squares float64
	for _, value := range scratch {
		squares += float64(value * value)
	}
	sign := float32(2*random.IntN(2) - 1) // cancels the bias of levels such as -8 to 7
	f.set(block, sign*size/float32(math.Sqrt(squares/float64(len(scratch)))))
}

func (f scaleFields) set(block []byte, scale float32) {
	binary.LittleEndian.PutUint16(block[f.scale:], gguf.FloatToHalf(scale))
	if f.centre != 0 {
		binary.LittleEndian.PutUint16(block[f.minimum:], gguf.FloatToHalf(scale*f.centre))
	}
}
