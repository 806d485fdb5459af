// Package berttest makes tiny BERT models with random weights, for tests of embedding and reranking.
package berttest

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"prism/gguf"
	"prism/internal/convert"
)

// The shape of the models.
const (
	Layers     = 2
	Width      = 64
	Heads      = 4
	Context    = 48
	TextLength = 40 // of the embedding model
)

type object = map[string]any

// Model is a model folder as transformers and sentence-transformers save it.
type Model struct {
	Dir     string
	Tensors map[string][]float32 // by their names in transformers, without "bert."

	t      testing.TB
	random *rand.Rand
	header object
	data   []byte
}

// Embedder returns a model that pools by the mean. Its tokens are single letters, so a text of letters has as
// many tokens as letters, and two more.
func Embedder(t testing.TB) *Model {
	m := newModel(t, "embedder", "BertModel", "")
	m.WriteJSON("modules.json", []object{
		{"path": "", "type": "sentence_transformers.models.Transformer"},
		{"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"},
	})
	m.WriteJSON(
		"1_Pooling/config.json",
		object{"pooling_mode_mean_tokens": true, "pooling_mode_cls_token": false},
	)
	m.WriteJSON("sentence_bert_config.json", object{"max_seq_length": TextLength})
	m.writeWeights()
	return m
}

// Reranker returns a model with the same layers and tokens, and a classifier.
func Reranker(t testing.TB) *Model {
	m := newModel(t, "reranker", "BertForSequenceClassification", "bert.")
	m.addAffine("", "classifier", 1, Width)
	m.writeWeights()
	return m
}

// Convert returns the path of the model as a GGUF file, which is named after it.
func (m *Model) Convert(kind gguf.Type) string {
	path := filepath.Join(m.t.TempDir(), filepath.Base(m.Dir)+".gguf")
	require.NoError(m.t, convert.Convert(m.t.Context(), m.Dir, path, kind, convert.Options{}))
	return path
}

// WriteJSON adds or replaces a file of settings.
func (m *Model) WriteJSON(name string, value any) {
	data, err := json.Marshal(value)
	require.NoError(m.t, err)
	m.write(name, data)
}

func (m *Model) write(name string, data []byte) {
	path := filepath.Join(m.Dir, name)
	require.NoError(m.t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(m.t, os.WriteFile(path, data, 0o600))
}

func newModel(t testing.TB, name, class, prefix string) *Model {
	m := &Model{
		Dir:     filepath.Join(t.TempDir(), name),
		Tensors: map[string][]float32{},
		t:       t,
		random:  rand.New(rand.NewPCG(1, 2)),
		header:  object{},
	}
	vocabulary := m.writeTokenizer()
	m.WriteJSON("config.json", object{
		"architectures":           []string{class},
		"num_hidden_layers":       Layers,
		"hidden_size":             Width,
		"intermediate_size":       2 * Width,
		"num_attention_heads":     Heads,
		"max_position_embeddings": Context,
		"vocab_size":              vocabulary,
		"id2label":                object{"0": "LABEL_0"},
	})
	m.add(prefix, "embeddings.word_embeddings.weight", 0, vocabulary, Width)
	m.add(prefix, "embeddings.position_embeddings.weight", 0, Context, Width)
	m.add(prefix, "embeddings.token_type_embeddings.weight", 0, 2, Width)
	m.addNorm(prefix, "embeddings.LayerNorm")
	for index := range Layers {
		layer := fmt.Sprintf("encoder.layer.%d.", index)
		for _, name := range []string{"self.query", "self.key", "self.value", "output.dense"} {
			m.addAffine(prefix, layer+"attention."+name, Width, Width)
		}
		m.addNorm(prefix, layer+"attention.output.LayerNorm")
		m.addAffine(prefix, layer+"intermediate.dense", 2*Width, Width)
		m.addAffine(prefix, layer+"output.dense", Width, 2*Width)
		m.addNorm(prefix, layer+"output.LayerNorm")
	}
	m.addAffine(prefix, "pooler.dense", Width, Width)
	return m
}

// writeTokenizer returns the number of tokens.
func (m *Model) writeTokenizer() int {
	vocabulary := map[string]int{}
	var added []object
	for _, name := range []string{"[PAD]", "[UNK]", "[CLS]", "[SEP]"} {
		added = append(added, object{"id": len(vocabulary), "content": name, "special": true})
		vocabulary[name] = len(vocabulary)
	}
	for _, letter := range "abcdefghijklmnopqrstuvwxyz[]" {
		vocabulary[string(letter)] = len(vocabulary)
		vocabulary["##"+string(letter)] = len(vocabulary)
	}
	m.WriteJSON("tokenizer.json", object{
		"added_tokens":  added,
		"pre_tokenizer": object{"type": "BertPreTokenizer"},
		"normalizer": object{
			"type": "BertNormalizer", "clean_text": true, "handle_chinese_chars": true, "lowercase": true,
		},
		"model": object{
			"type":                      "WordPiece",
			"unk_token":                 "[UNK]",
			"continuing_subword_prefix": "##",
			"max_input_chars_per_word":  100,
			"vocab":                     vocabulary,
		},
	})
	return len(vocabulary)
}

func (m *Model) addAffine(prefix, name string, outputs, inputs int) {
	m.add(prefix, name+".weight", 0, outputs, inputs)
	m.add(prefix, name+".bias", 0, outputs)
}

func (m *Model) addNorm(prefix, name string) {
	m.add(prefix, name+".weight", 1, Width)
	m.add(prefix, name+".bias", 0, Width)
}

// add draws values around a mean. F16 holds them exactly.
func (m *Model) add(prefix, name string, mean float32, shape ...int) {
	count := 1
	for _, size := range shape {
		count *= size
	}
	values := make([]float32, count)
	for i := range values {
		values[i] = mean + float32(m.random.IntN(513)-256)/1024
	}
	start := len(m.data)
	m.data, _ = binary.Append(m.data, binary.LittleEndian, values) // fails only for other types
	m.header[prefix+name] = object{"dtype": "F32", "shape": shape, "data_offsets": []int{start, len(m.data)}}
	m.Tensors[name] = values
}

func (m *Model) writeWeights() {
	header, err := json.Marshal(m.header)
	require.NoError(m.t, err)
	length := binary.LittleEndian.AppendUint64(nil, uint64(len(header)))
	m.write(convert.WeightsFile, slices.Concat(length, header, m.data))
}
