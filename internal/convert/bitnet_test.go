package convert

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/gguf"
)

func TestBitNetStaysTernaryWhetherItsScaleMultipliesOrDivides(t *testing.T) {
	f := copyModel(t, "bitnet")
	largest := func() float32 {
		file := f.open(gguf.Q8_0)
		tensor, _ := file.Tensor("blk.1.ffn_down.weight")
		require.Equal(t, gguf.PQ2_0, tensor.Type)
		weights, err := file.Floats(tensor)
		require.NoError(t, err)
		return slices.Max(weights)
	}
	scale := largest()
	f.replace(ConfigFile, "autobitlinear", "bitlinear")
	assert.InEpsilon(t, 1/scale, largest(), 1e-3)
}

func TestConvertNamesWhatItCannotExpress(t *testing.T) {
	for want, c := range map[string]struct {
		model string
		keys  object
	}{
		"not ternary yet":        {"bitnet", object{"quantization_config": nil}},
		"is not U8 of the shape": {"bitnet", object{"intermediate_size": 128}},
		"norm_topk_prob":         {"qwen3moe", object{"norm_topk_prob": false}},
		"layers without experts": {"qwen3moe", object{"mlp_only_layers": []int{0}}},
		"num_experts_per_tok":    {"qwen35moe", object{"num_experts_per_tok": 6}},
	} {
		f := copyModel(t, c.model)
		f.set(ConfigFile, c.keys)
		out := filepath.Join(t.TempDir(), "out.gguf")
		assert.ErrorContains(t, Convert(t.Context(), f.dir, out, gguf.F16, Options{}), want)
	}
}
