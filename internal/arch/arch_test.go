package arch_test

import (
	"bytes"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/gguf"
	"prism/internal/arch"
)

const models = "../../testdata/models/"

func open(t *testing.T, path string) (*gguf.File, arch.Config) {
	file, err := gguf.Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { _ = file.Close() })
	config, err := arch.ReadConfig(file)
	require.NoError(t, err)
	return file, config
}

// zeros returns a file whose tensors hold zeros.
func zeros(t *testing.T, metadata gguf.Metadata, tensors []gguf.Tensor) *gguf.File {
	var data bytes.Buffer
	require.NoError(t, gguf.Write(&data, metadata, tensors, func(w io.Writer, tensor gguf.Tensor) error {
		_, err := w.Write(make([]byte, tensor.Size()))
		return err
	}))
	file, err := gguf.Read(bytes.NewReader(data.Bytes()), int64(data.Len()))
	require.NoError(t, err)
	return file
}

// These files were written without this package, and llama.cpp runs them.
func TestReferenceModelsBindAndTheirKeysRoundTrip(t *testing.T) {
	paths, err := filepath.Glob(models + "*.gguf")
	require.NoError(t, err)
	paths = slices.DeleteFunc(paths, func(path string) bool { return strings.Contains(path, "lora") })
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			file, config := open(t, path)
			binding, err := arch.Bind(file, &config)
			require.NoError(t, err)
			down, _ := binding.Weight(1, arch.FeedForwardDown)
			assert.Equal(t, "blk.1.ffn_down.weight", down.Name)

			again, err := arch.ReadConfig(zeros(t, arch.Metadata(&config), file.Tensors))
			require.NoError(t, err)
			assert.Equal(t, config, again)
		})
	}
}

func TestBindNamesTheTensorAtFault(t *testing.T) {
	file, config := open(t, models+"llama.Q8_0.gguf")
	without := func(name string) []gguf.Tensor {
		return slices.DeleteFunc(slices.Clone(file.Tensors),
			func(t gguf.Tensor) bool { return t.Name == name })
	}
	bind := func(tensors []gguf.Tensor) error {
		_, err := arch.Bind(zeros(t, file.Metadata, tensors), &config)
		return err
	}
	const norm = "blk.0.ffn_norm.weight"
	assert.ErrorContains(t, bind(without(norm)), `"blk.0.ffn_norm.weight" is missing`)
	assert.ErrorContains(t, bind(append(without(norm), gguf.Tensor{Name: norm, Shape: []int{3}})),
		"shape [3]")

	stranger := gguf.Tensor{Name: "blk.0.attn_sinks.weight", Shape: []int{3}}
	assert.ErrorIs(t, bind(append(without(""), stranger)), arch.ErrUnsupported)
	loneBias := gguf.Tensor{Name: "output.bias", Shape: []int{config.Vocabulary}}
	assert.ErrorIs(t, bind(append(without(arch.HeadName), loneBias)), arch.ErrUnsupported)
}

func TestDraftBlocksFollowTheLayers(t *testing.T) {
	config := &arch.Config{Layers: 2, Blocks: 3}
	assert.True(t, arch.IsDraftTensor(config, "blk.2.nextn.enorm.weight"))
	for _, name := range []string{"blk.1.attn_q.weight", "blk.3.attn_q.weight", "2.weight", arch.HeadName} {
		assert.False(t, arch.IsDraftTensor(config, name), name)
	}
}
