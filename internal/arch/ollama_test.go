package arch_test

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/gguf"
	"prism/internal/arch"
)

func TestOllamasFormOfQwen35(t *testing.T) {
	paths, err := filepath.Glob(models + "qwen35.*.gguf")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	file, want := open(t, paths[0])
	require.Less(t, want.DeltaNet.KeyHeads, want.DeltaNet.ValueHeads)

	tensors := slices.Clone(file.Tensors)
	for i := range tensors {
		tensors[i].Name = strings.Replace(tensors[i].Name, "ssm_dt.bias", "ssm_dt", 1)
	}
	for _, name := range []string{"v.blk.0.attn_q.weight", "mtp.fc.weight"} {
		tensors = append(tensors, gguf.Tensor{Name: name, Type: gguf.F32, Shape: []int{4, 4}})
	}
	heads := make([]uint32, want.Layers)
	for layer, recurrent := range want.Recurrent {
		if !recurrent {
			heads[layer] = uint32(want.KVHeads)
		}
	}
	export := func(changes gguf.Metadata) *gguf.File {
		metadata := maps.Clone(file.Metadata)
		delete(metadata, "qwen35.full_attention_interval")
		delete(metadata, "qwen35.attention.recurrent_layers")
		metadata["qwen35.attention.head_count_kv"] = heads
		metadata["qwen35.ssm.v_head_reordered"] = true
		maps.Copy(metadata, changes)
		return zeros(t, metadata, tensors)
	}

	exported := export(nil)
	config, err := arch.ReadConfig(exported)
	require.NoError(t, err)
	assert.Equal(t, want, config)
	binding, err := arch.Bind(exported, &config)
	require.NoError(t, err)
	_, bound := binding.Row("blk.0.ssm_dt")
	assert.True(t, bound)

	_, err = arch.ReadConfig(export(gguf.Metadata{"qwen35.ssm.v_head_reordered": false}))
	assert.ErrorContains(t, err, "value heads are grouped")
	heads[0] = uint32(want.KVHeads + 1)
	_, err = arch.ReadConfig(export(nil))
	assert.ErrorContains(t, err, "differs from layer to layer")
}
