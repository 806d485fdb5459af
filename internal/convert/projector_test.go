package convert

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/gguf"
	"prism/internal/arch"
)

func (f folder) projector() (*gguf.File, error) {
	out := filepath.Join(f.TempDir(), "out.gguf")
	if err := Projector(f.Context(), f.dir, out, gguf.F16, Options{}); err != nil {
		return nil, err
	}
	file, err := gguf.Open(out)
	require.NoError(f, err)
	f.Cleanup(func() { _ = file.Close() })
	return file, nil
}

func TestProjectorHasTheVisionEncodersWeights(t *testing.T) {
	f := copyModel(t, "qwen35")
	f.edit(preprocessorFile, func([]byte) []byte { return []byte(`{"image_std": [0.25, 0.5, 1]}`) })
	file, err := f.projector()
	require.NoError(t, err)
	shape, err := arch.ReadProjector(file)
	require.NoError(t, err)
	assert.Equal(t, arch.Projector{
		Layers: 1, Width: 8, FeedForward: 8, Heads: 1, OutputWidth: 32, PatchSide: 2, PositionSide: 2,
		Epsilon: 1e-6, Mean: [3]float32{0.5, 0.5, 0.5}, Deviation: [3]float32{0.25, 0.5, 1},
	}, shape)

	weights, err := openCheckpoint([]string{WeightsFile}, openIn(f.dir), isVisual)
	require.NoError(t, err)
	defer weights.close()
	original := func(name string) []float32 {
		stored := weights.tensors["model.visual."+name].data
		raw := make([]byte, stored.Size())
		require.NoError(t, readFull(stored, raw, 0))
		values := make([]float32, len(raw)/2)
		gguf.Decode(gguf.BF16, values, raw)
		return values
	}
	converted := func(name string) []float32 {
		tensor, _ := file.Tensor(name)
		values, err := file.Floats(tensor)
		require.NoError(t, err)
		return values
	}
	// These all have their shape in common with another, so nothing else would notice a mix-up.
	for name, origin := range map[string]string{
		"v.blk.0.ln1.weight":      "blocks.0.norm1.weight",
		"v.blk.0.ln2.weight":      "blocks.0.norm2.weight",
		"v.post_ln.weight":        "merger.norm.weight",
		"v.blk.0.attn_out.weight": "blocks.0.attn.proj.weight",
		"v.blk.0.ffn_up.weight":   "blocks.0.mlp.linear_fc1.weight",
		"v.blk.0.ffn_down.weight": "blocks.0.mlp.linear_fc2.weight",
		"mm.0.weight":             "merger.linear_fc1.weight",
		"mm.2.weight":             "merger.linear_fc2.weight",
	} {
		assert.InDeltaSlice(t, original(origin), converted(name), 1e-6, name)
	}
	var first, second []float32
	for frames := range slices.Chunk(original("patch_embed.proj.weight"), 2*2*2) {
		first = append(first, frames[:4]...)
		second = append(second, frames[4:]...)
	}
	assert.Equal(t, first, converted("v.patch_embd.weight"))
	assert.Equal(t, second, converted("v.patch_embd.weight.1"))
}

func TestOtherVisionEncodersAreRefused(t *testing.T) {
	_, err := copyModel(t, "qwen3").projector()
	assert.ErrorIs(t, err, ErrNoVision)
	for want, change := range map[string][2]string{
		"another encoder": {`"spatial_merge_size": 2`, `"spatial_merge_size": 4`},
		"lack tensor":     {`"depth": 1`, `"depth": 2`},
		"out of range":    {`"depth": 1`, `"depth": 1000000000`},
		"head_count":      {`"num_heads": 1`, `"num_heads": 4`},
	} {
		f := copyModel(t, "qwen35")
		f.replace(ConfigFile, change[0], change[1])
		_, err := f.projector()
		assert.ErrorContains(t, err, want)
	}
}
