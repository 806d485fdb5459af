package convert

import (
	"encoding/binary"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/gguf"
	"prism/internal/arch"
)

// addMTP gives the qwen35 model a block that is made of its own tensors: layer 1, and look-alikes for the
// rest.
func (f folder) addMTP() {
	const layer = "model.language_model.layers.1."
	f.edit(WeightsFile, func(data []byte) []byte {
		end := 8 + binary.LittleEndian.Uint64(data)
		var header map[string]any
		require.NoError(f, json.Unmarshal(data[8:end], &header))
		copies := map[string]string{
			"mtp.fc.weight":                    layer + "self_attn.o_proj.weight",
			"mtp.pre_fc_norm_embedding.weight": layer + "input_layernorm.weight",
			"mtp.pre_fc_norm_hidden.weight":    layer + "post_attention_layernorm.weight",
			"mtp.norm.weight":                  "model.language_model.norm.weight",
			"mtp.layers.1.unused.weight":       "model.language_model.norm.weight",
		}
		for name := range header {
			if inLayer, ok := strings.CutPrefix(name, layer); ok {
				copies[mtpLayerPrefix+inLayer] = name
			}
		}
		body := data[end:]
		for name, source := range copies {
			entry := header[source].(object)
			offsets := entry["data_offsets"].([]any)
			start := len(body)
			body = append(body, body[int(offsets[0].(float64)):int(offsets[1].(float64))]...)
			header[name] = object{
				"dtype": entry["dtype"], "shape": entry["shape"], "data_offsets": []int{start, len(body)},
			}
		}
		text, err := json.Marshal(header)
		require.NoError(f, err)
		return slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text, body)
	})
}

func TestMTPBlockIsKept(t *testing.T) {
	f := copyModel(t, "qwen35")
	f.addMTP()
	file := f.open(gguf.Q8_0)
	config, err := arch.ReadConfig(file)
	require.NoError(t, err)
	assert.Equal(t, 2, config.Layers)
	assert.Equal(t, 3, config.Blocks)
	_, err = arch.BindMTP(file, &config)
	require.NoError(t, err)

	data := func(name string) []byte {
		tensor, ok := file.Tensor(name + ".weight")
		require.True(t, ok, name)
		data, err := io.ReadAll(file.Data(tensor))
		require.NoError(t, err)
		return data
	}
	// The reference logits vouch for the originals, and so for the 1 that each norm gains.
	for inBlock, original := range map[string]string{
		"nextn.eh_proj":          "blk.1.attn_output",
		"nextn.enorm":            "blk.1.attn_norm",
		"nextn.hnorm":            "blk.1.post_attention_norm",
		"nextn.shared_head_norm": "output_norm",
		"attn_q":                 "blk.1.attn_q",
		"attn_k_norm":            "blk.1.attn_k_norm",
		"ffn_down":               "blk.1.ffn_down",
	} {
		assert.Equal(t, data(original), data("blk.2."+inBlock), inBlock)
	}
}
