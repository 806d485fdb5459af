package convert

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/gguf"
)

func (f folder) write(name, text string) {
	require.NoError(f, os.MkdirAll(filepath.Dir(filepath.Join(f.dir, name)), 0o700))
	f.edit(name, func([]byte) []byte { return []byte(text) })
}

func TestQwen3KeepsHowItPoolsOrRanks(t *testing.T) {
	f := copyModel(t, "qwen3")
	f.write(modulesFile, `[{"type": "sentence_transformers.cross_encoder.modules.LogitScore"}]`)
	assert.Equal(t, uint32(4), f.open(gguf.F16).Metadata["qwen3.pooling_type"])

	f.write(modulesFile, `[{"type": "sentence_transformers.models.Pooling", "path": "1_Pooling"}]`)
	f.write(poolingFile, `{"pooling_mode_mean_tokens": false, "pooling_mode_lasttoken": true}`)
	want := f.convert(gguf.F16)
	assert.Equal(t, uint32(3), f.open(gguf.F16).Metadata["qwen3.pooling_type"])

	// The embedding models are saved without a head, and so without "model." in their names.
	shards, err := shardNames(f.dir)
	require.NoError(t, err)
	for _, shard := range shards {
		f.edit(shard, func(data []byte) []byte {
			header := data[8:][:binary.LittleEndian.Uint64(data)]
			copy(header, bytes.ReplaceAll(header, []byte(`"model.`), []byte(`      "`)))
			return data
		})
	}
	assert.True(t, bytes.Equal(want, f.convert(gguf.F16)))
}

func TestStagesThatAFileCannotHoldAreRefused(t *testing.T) {
	const bert = `{"architectures": ["BertModel"], "num_hidden_layers": 1, "hidden_size": 8,
		"intermediate_size": 8, "num_attention_heads": 1, "vocab_size": 8, "max_position_embeddings": 8}`
	for _, c := range []struct{ name, text, want string }{
		{modulesFile, `[{"type": "sentence_transformers.models.Dense"}]`, `"Dense"`},
		{modulesFile, `[{"type": "a.Pooling", "path": "1_Pooling"}]`, "has no 1_Pooling/config.json"},
		{poolingFile, `{"pooling_mode_max_tokens": true}`, "only pooling by"},
		{poolingFile, `{"pooling_mode_mean_tokens": true, "pooling_mode_cls_token": true}`, "only pooling"},
		{ConfigFile, bert, "has no 1_Pooling/config.json"},
		{ConfigFile, strings.Replace(bert, "BertModel", bertReranker, 1), "one label"},
	} {
		f := copyModel(t, "qwen3")
		f.write(c.name, c.text)
		_, err := WeightFiles(f.dir)
		assert.ErrorContains(t, err, c.want)
	}
}
