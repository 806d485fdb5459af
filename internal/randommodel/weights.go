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

// centres has a row for each type that gguf cannot encode: the minimum, in units of the scale, that centres
// random levels. It is 0 if the type has no minimum.
var centres = map[gguf.Type]float32{
	gguf.Q4_0:   0,
	gguf.Q5_0:   0,
	gguf.IQ4_NL: 0,
	gguf.IQ4_XS: 0,
	gguf.Q4_1:   -7.5,
	gguf.Q5_1:   -15.5,
	gguf.Q2_K:   1.5,
	gguf.Q3_K:   0,
	gguf.Q4_K:   7.5,
	gguf.Q5_K:   15.5,
	gguf.Q6_K:   0,
}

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
	if _, ok := centres[s.weights]; ok {
		for block := range slices.Chunk(data, s.weights.BlockBytes()) {
			randomize(block, s.weights, values[:s.weights.BlockWeights()], size, random)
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
	case s.weights.IsLowBit() && s.weights != gguf.Q1_0:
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
func randomize(block []byte, weights gguf.Type, scratch []float32, size float32, random *rand.Rand) {
	for i := range block {
		block[i] = byte(random.Uint32())
	}
	setScale(block, weights, 1)
	gguf.Decode(weights, scratch, block)
	var squares float64
	for _, value := range scratch {
		squares += float64(value * value)
	}
	sign := float32(2*random.IntN(2) - 1) // cancels the bias of levels such as -8 to 7
	setScale(block, weights, sign*size/float32(math.Sqrt(squares/float64(len(scratch)))))
}

func setScale(block []byte, weights gguf.Type, scale float32) {
	scaleAt, minimumAt := weights.ScaleOffsets()
	binary.LittleEndian.PutUint16(block[scaleAt:], gguf.FloatToHalf(scale))
	if minimumAt != 0 {
		binary.LittleEndian.PutUint16(block[minimumAt:], gguf.FloatToHalf(scale*centres[weights]))
	}
}
