package randommodel

import (
	"crypto/sha256"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/gguf"
)

func TestPublishedShapesHaveTheRealParameterCounts(t *testing.T) {
	for size, want := range map[string][2]int{ // weights and tensors
		"1.7b": {1_720_028_160, 310},
		"4B":   {4_021_784_576, 398},
		"8b":   {8_188_548_096, 399},
	} {
		shape, err := Published(size, gguf.Q1_0)
		require.NoError(t, err)
		file, err := Open(shape, gguf.Q1_0)
		require.NoError(t, err)
		weights := 0
		for _, tensor := range file.Tensors {
			weights += tensor.Weights()
		}
		assert.Equal(t, want, [2]int{weights, len(file.Tensors)}, size)
	}
}

// Other packages keep sessions that were saved with these models.
func TestTinyModelsNeverChange(t *testing.T) {
	for architecture, want := range map[string]string{
		"llama":  "a46e905074126212",
		"qwen2":  "f8740c5a035302de",
		"qwen3":  "e2f6583978c62026",
		"qwen35": "8c5a9007296f0b0d",
	} {
		shape := Tiny(architecture)
		if shape.hybrid() {
			shape.RotationBlock = 128
		}
		file, err := Open(shape, gguf.PQ2_0)
		require.NoError(t, err)
		digest := sha256.New()
		_, _ = fmt.Fprintln(digest, file.Metadata["prism.hadamard.sign_values"])
		for _, tensor := range file.Tensors {
			_, _ = fmt.Fprintln(digest, tensor.Name, tensor.Type, tensor.Shape)
			_, err := io.Copy(digest, file.Data(tensor))
			require.NoError(t, err)
		}
		assert.Equal(t, want, fmt.Sprintf("%.8x", digest.Sum(nil)), architecture)
	}
}

func TestTheLargestShapeIsRotatedLikeBonsai2(t *testing.T) {
	shape, err := Published("27b", gguf.PQ2_0)
	require.NoError(t, err)
	file, err := Open(shape, gguf.PQ2_0)
	require.NoError(t, err)
	assert.Len(t, file.Tensors, 851)
	assert.Len(t, file.Metadata["prism.hadamard.weight_names"], 401)
	assert.Len(t, file.Metadata["prism.hadamard.sign_values"], 28672)
}

func TestWeightsOfEveryTypeAreCentredAndKeepTheScale(t *testing.T) {
	for _, weights := range gguf.Types() {
		path := filepath.Join(t.TempDir(), "model.gguf")
		require.NoError(t, WriteFile(path, Tiny("qwen2"), weights))
		file, err := gguf.Open(path)
		require.NoError(t, err)
		tensor := file.Tensors[len(file.Tensors)-1]
		values, err := file.Floats(tensor)
		require.NoError(t, err)
		require.NoError(t, file.Close())
		var sum, squares float64
		for _, value := range values {
			sum += float64(value)
			squares += float64(value * value)
		}
		assert.Equal(t, weights, tensor.Type)
		assert.InDelta(t, 0.9, math.Sqrt(squares/float64(tensor.Rows())), 0.15, weights)
		assert.InDelta(t, 0, sum/math.Sqrt(squares*float64(len(values))), 0.03, weights)
	}
}
