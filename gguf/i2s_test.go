package gguf

import (
	"bytes"
	"encoding/binary"
	"io"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// i2sFile returns a file with one tensor of 3 rows of 256 weights, and those weights.
func i2sFile(t *testing.T, scale float32) (content []byte, weights []float32) {
	const count = 3 * 256
	random := rand.New(rand.NewPCG(1, 2))
	data := make([]byte, count/4+32)
	for j := range count {
		code := random.IntN(3)
		data[32*(j/128)+j%32] |= byte(code << (6 - 2*(j/32%4)))
		weights = append(weights, scale*float32(code-1))
	}
	binary.LittleEndian.PutUint32(data[count/4:], math.Float32bits(scale))

	// Write knows no I2_S, so the data goes in as floats, and its entry is then overwritten.
	var file bytes.Buffer
	standIn := []Tensor{{Name: "matrix", Type: F32, Shape: []int{len(data) / 4, 1}}}
	require.NoError(t, Write(&file, Metadata{}, standIn, func(w io.Writer, _ Tensor) error {
		_, err := w.Write(data)
		return err
	}))
	content = file.Bytes()
	shape := content[bytes.Index(content, []byte("matrix"))+len("matrix")+4:]
	binary.LittleEndian.PutUint64(shape, 256)
	binary.LittleEndian.PutUint64(shape[8:], 3)
	binary.LittleEndian.PutUint32(shape[16:], 36)
	return content, weights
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
