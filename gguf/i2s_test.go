package gguf

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A ternaryMatrix has weights of -1, 0 and 1.
type ternaryMatrix struct {
	name    string
	columns int
	weights []float32
}

// drawTernary makes each weight nonzero with the given chance.
func drawTernary(
	seed uint64,
	name string,
	rows, columns int,
	chance func(row, column int) float64,
) ternaryMatrix {
	random := rand.New(rand.NewPCG(seed, 2))
	m := ternaryMatrix{name: name, columns: columns, weights: make([]float32, rows*columns)}
	for i := range m.weights {
		if random.Float64() < chance(i/columns, i%columns) {
			m.weights[i] = float32(2*random.IntN(2) - 1)
		}
	}
	return m
}

// packI2S returns a file as bitnet.cpp writes it, with runs of the given length.
func packI2S(t *testing.T, run int, scale float32, matrices ...ternaryMatrix) []byte {
	// Write knows no I2_S, so the data goes in as floats, and each entry is then overwritten.
	var standIns []Tensor
	packed := map[string][]byte{}
	for _, m := range matrices {
		data := make([]byte, len(m.weights)/4+32)
		for j, weight := range m.weights {
			inRun := j % run
			data[(j-inRun)/4+inRun%(run/4)] |= byte(weight+1) << (6 - 2*(inRun/(run/4)))
		}
		binary.LittleEndian.PutUint32(data[len(m.weights)/4:], math.Float32bits(scale))
		packed[m.name] = data
		standIns = append(standIns, Tensor{Name: m.name, Type: F32, Shape: []int{len(data) / 4, 1}})
	}
	var file bytes.Buffer
	require.NoError(t, Write(&file, Metadata{}, standIns, func(w io.Writer, tensor Tensor) error {
		_, err := w.Write(packed[tensor.Name])
		return err
	}))
	content := file.Bytes()
	for _, m := range matrices {
		shape := content[bytes.Index(content, []byte(m.name))+len(m.name)+4:]
		binary.LittleEndian.PutUint64(shape, uint64(m.columns))
		binary.LittleEndian.PutUint64(shape[8:], uint64(len(m.weights)/m.columns))
		binary.LittleEndian.PutUint32(shape[16:], 36)
	}
	return content
}

// i2sFile returns a file with one tensor of 3 rows of 256 weights, and those weights.
func i2sFile(t *testing.T, scale float32) (content []byte, weights []float32) {
	m := drawTernary(1, "matrix", 3, 256, func(int, int) float64 { return 0.7 })
	for _, weight := range m.weights {
		weights = append(weights, scale*weight)
	}
	return packI2S(t, 128, scale, m), weights
}

func TestI2SIsReadInTheRunsThatItWasPackedIn(t *testing.T) {
	const layers, width, units = 4, 128, 1024
	for name, c := range map[string]struct {
		run    int
		spread float64 // of the units' strengths
	}{
		"x86":       {run: 128, spread: 0.15},
		"Arm":       {run: 64, spread: 0.15},
		"untrained": {run: 128},
	} {
		random := rand.New(rand.NewPCG(3, 4))
		var matrices []ternaryMatrix
		for layer := range layers {
			strength := make([]float64, units)
			for unit := range strength {
				strength[unit] = 0.6 + c.spread*random.Float64()
			}
			byRow := func(row, _ int) float64 { return strength[row] }
			byColumn := func(_, column int) float64 { return strength[column] }
			prefix := fmt.Sprintf("blk.%d.", layer)
			matrices = append(matrices,
				drawTernary(random.Uint64(), prefix+"ffn_up.weight", units, width, byRow),
				drawTernary(random.Uint64(), prefix+"ffn_down.weight", width, units, byColumn))
		}
		content := packI2S(t, c.run, 1, matrices...)
		file, err := Read(bytes.NewReader(content), int64(len(content)))
		require.NoError(t, err)
		for i, m := range matrices {
			got, err := file.Floats(file.Tensors[i])
			require.NoError(t, err)
			assert.True(t, slices.Equal(m.weights, got), "%s: %s", name, m.name)
		}
	}
}

func TestI2SReadsAsPQ2(t *testing.T) {
	content, want := i2sFile(t, 1.21875)
	file, err := Read(bytes.NewReader(content), int64(len(content)))
	require.NoError(t, err)
	tensor := file.Tensors[0]
	assert.Equal(t, PQ2_0, tensor.Type)
	got, err := file.Floats(tensor)
	require.NoError(t, err)
	assert.Equal(t, want, got)

	whole, err := io.ReadAll(file.Data(tensor))
	require.NoError(t, err)
	part := make([]byte, 50)
	_, err = file.Data(tensor).ReadAt(part, 33)
	require.NoError(t, err)
	assert.Equal(t, whole[33:83], part)

	_, err = Read(bytes.NewReader(content), int64(len(content)-1))
	assert.ErrorIs(t, err, ErrTruncated)
}

func TestI2SScaleMustFitAHalf(t *testing.T) {
	for _, scale := range []float32{1e-7, 1e6, float32(math.NaN())} {
		content, _ := i2sFile(t, scale)
		file, err := Read(bytes.NewReader(content), int64(len(content)))
		require.NoError(t, err)
		_, err = file.Floats(file.Tensors[0])
		assert.ErrorContains(t, err, "is out of range")
	}
}
