package convert

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/gguf"
)

// A folder is a copy of one of the models in testdata, for a test to alter.
type folder struct {
	*testing.T
	dir string
}

type object = map[string]any

func copyModel(t *testing.T, name string) folder {
	t.Helper()
	f := folder{t, filepath.Join(t.TempDir(), name)}
	require.NoError(t, os.CopyFS(f.dir, os.DirFS(filepath.Join("testdata", name))))
	return f
}

func (f folder) edit(name string, change func([]byte) []byte) {
	data, _ := os.ReadFile(filepath.Join(f.dir, name))
	require.NoError(f, os.WriteFile(filepath.Join(f.dir, name), change(data), 0o600))
}

// set replaces top-level keys of a JSON file.
func (f folder) set(name string, keys object) {
	f.edit(name, func(data []byte) []byte {
		var all object
		require.NoError(f, json.Unmarshal(data, &all))
		maps.Copy(all, keys)
		data, err := json.Marshal(all)
		require.NoError(f, err)
		return data
	})
}

func (f folder) replace(name, old, with string) {
	f.edit(name, func(data []byte) []byte {
		require.Contains(f, string(data), old)
		return bytes.Replace(data, []byte(old), []byte(with), 1)
	})
}

func (f folder) convert(kind gguf.Type) []byte {
	out := filepath.Join(f.TempDir(), "out.gguf")
	require.NoError(f, Convert(f.Context(), f.dir, out, kind, Options{}))
	data, err := os.ReadFile(out)
	require.NoError(f, err)
	return data
}

func (f folder) open(kind gguf.Type) *gguf.File {
	data := f.convert(kind)
	file, err := gguf.Read(bytes.NewReader(data), int64(len(data)))
	require.NoError(f, err)
	return file
}

// If a change to the output is meant, raise Version along with these.
func TestVersionCoversTheOutput(t *testing.T) {
	require.Equal(t, 2, Version)
	for name, want := range map[string]string{
		"llama3": "cdae4922da3eec4d138c6d6684610e6f8b42db43d369a1eda6487347d2c7bad3",
		"qwen2":  "ca8aa4bad8070d647db910c753458115fafb451f7c91d5deccaebb236edab5bc",
		"qwen3":  "ffe55104adc26b3c3966598d2fcbb4dcd2f4839e88e054e0f6b0646d2f3a9d0d",
		"qwen35": "e8a9fefc3563a11b7dbc3ef9c0301cf6f0fe43576ed9ced137ec104c598d584f",
	} {
		assert.Equal(t, want, fmt.Sprintf("%x", sha256.Sum256(copyModel(t, name).convert(gguf.Q8_0))), name)
	}
}

func TestTensorTypes(t *testing.T) {
	file := copyModel(t, "qwen35").open(gguf.Q8_0)
	for name, want := range map[string]gguf.Type{
		"token_embd.weight": gguf.Q8_0, "blk.0.ssm_conv1d.weight": gguf.F32, "blk.0.ssm_a": gguf.F32,
		"blk.1.ffn_down.weight": gguf.F16, // Its rows of 48 are no whole number of blocks.
	} {
		tensor, ok := file.Tensor(name)
		require.True(t, ok, name)
		assert.Equal(t, want, tensor.Type, name)
	}
}

func TestPreviewNeedsOnlyTheHeadersOfTheWeights(t *testing.T) {
	f := copyModel(t, "qwen3")
	want := f.open(gguf.Q8_0)
	headerOnly := func(name string) (io.ReaderAt, int64, error) {
		data, err := os.ReadFile(filepath.Join(f.dir, name))
		require.NoError(t, err)
		return bytes.NewReader(data[:8+binary.LittleEndian.Uint64(data)]), int64(len(data)), nil
	}
	metadata, tensors, err := Preview(f.dir, gguf.Q8_0, Options{}, headerOnly)
	require.NoError(t, err)
	assert.Equal(t, want.Metadata, metadata)
	for i := range want.Tensors {
		want.Tensors[i].Offset = 0
	}
	assert.Equal(t, want.Tensors, tensors)
}

func TestQ8IsTheRoundedF16Model(t *testing.T) {
	f := copyModel(t, "qwen35")
	precise, rounded := f.open(gguf.F16), f.open(gguf.Q8_0)
	for i, tensor := range rounded.Tensors {
		weights, err := precise.Floats(precise.Tensors[i])
		require.NoError(t, err)
		want := make([]byte, tensor.Size())
		gguf.Encode(tensor.Type, want, weights)
		got, err := io.ReadAll(rounded.Data(tensor))
		require.NoError(t, err)
		assert.True(t, bytes.Equal(want, got), tensor.Name)
	}
}

func TestTokenizer(t *testing.T) {
	for name, pre := range map[string]string{"llama3": "gpt-2", "qwen2": "qwen2", "qwen35": "qwen35"} {
		metadata := copyModel(t, name).open(gguf.F16).Metadata
		assert.Subset(t, metadata, object{
			"tokenizer.ggml.pre": pre, "tokenizer.ggml.merges": []string{"a b"},
			"tokenizer.ggml.eos_token_id": uint32(257), "tokenizer.ggml.add_bos_token": false,
		})
		assert.Equal(t, []string{"ab", "<|endoftext|>", "<|im_end|>", "<think>", "[PAD260]"},
			metadata["tokenizer.ggml.tokens"].([]string)[256:261])
		assert.Equal(t, []int32{1, 3, 3, 4, 5}, metadata["tokenizer.ggml.token_type"].([]int32)[256:261])
		assert.Contains(t, metadata["tokenizer.chat_template"], "m.content")
	}
}

func TestSettingsOfOlderTransformers(t *testing.T) {
	f := copyModel(t, "llama3")
	require.NoError(t, os.Remove(filepath.Join(f.dir, templateFile)))
	f.set(ConfigFile, object{
		"architectures": []string{"MistralForCausalLM"}, "sliding_window": 128,
		"rope_parameters": nil, "rope_theta": 123, "rope_scaling": object{"type": "linear", "factor": 2},
	})
	f.set(generationFile, object{"eos_token_id": []int{257, 258, 999}, "temperature": 0.5, "top_k": 20})
	f.set(TokenizerConfigFile, object{
		"eos_token":            object{"content": "<|im_end|>"},
		"added_tokens_decoder": object{"260": object{"content": "<s>", "special": true}},
		"chat_template": []object{
			{"name": "default", "template": "plain"},
			{"name": "tool_use", "template": "tools"},
		},
	})
	f.set(tokenizerFile, object{
		"model": object{"type": "BPE", "vocab": object{"a": 0, "b": 1, "ab": 2}, "merges": []string{"a b"}},
		"post_processor": object{"type": "Sequence", "processors": []object{{"type": "ByteLevel"}, {
			"type":   "TemplateProcessing",
			"single": []object{{"SpecialToken": object{"id": "<s>"}}, {"Sequence": object{"id": "A"}}},
		}}},
	})
	assert.Subset(t, f.open(gguf.F16).Metadata, object{
		"llama.context_length":    uint32(128),
		"llama.rope.freq_base":    float32(123),
		"llama.rope.scaling.type": "linear",
		"general.sampling.temp":   float32(0.5),

		"tokenizer.chat_template.tool_use": "tools",
		"general.sampling.top_k":           int32(20),
		"tokenizer.chat_template":          "plain",
		"tokenizer.ggml.merges":            []string{"a b"},
		"tokenizer.ggml.add_bos_token":     true,
		"tokenizer.ggml.bos_token_id":      uint32(260),
		"tokenizer.ggml.add_eos_token":     false,
		"tokenizer.ggml.eos_token_id":      uint32(258),
		"tokenizer.ggml.eot_token_id":      uint32(257),
	})
}

func TestWindowsTextFilesGiveTheSameModel(t *testing.T) {
	f := copyModel(t, "qwen3")
	want := f.convert(gguf.Q8_0)
	for _, name := range SettingsFiles() {
		if _, err := os.Stat(filepath.Join(f.dir, name)); err != nil {
			continue
		}
		f.edit(name, func(data []byte) []byte {
			return []byte("\ufeff" + strings.ReplaceAll(string(data), "\n", "\r\n"))
		})
	}
	assert.True(t, bytes.Equal(want, f.convert(gguf.Q8_0)))
}

func TestRefusals(t *testing.T) {
	config := func(keys object) func(folder) { return func(f folder) { f.set(ConfigFile, keys) } }
	weights := func(change func([]byte) []byte) func(folder) {
		return func(f folder) { f.edit(WeightsFile, change) }
	}
	tokenizer := func(keys object) func(folder) { return func(f folder) { f.set(tokenizerFile, keys) } }
	ropeScaling := func(keys object) func(folder) { return config(object{"rope_scaling": keys}) }
	firstWeight := func(bf16 string) func(folder) {
		return weights(func(data []byte) []byte {
			copy(data[8+binary.LittleEndian.Uint64(data):], bf16)
			return data
		})
	}
	for want, damage := range map[string]func(folder){
		"MambaForCausalLM":          config(object{"architectures": []string{"MambaForCausalLM"}}),
		"already quantized":         config(object{"quantization_config": object{"bits": 4}}),
		"hidden_act":                config(object{"hidden_act": "gelu"}),
		"num_attention_heads":       config(object{"num_attention_heads": 0}),
		"vocab_size":                config(object{"vocab_size": 1 << 40}),
		"longrope":                  ropeScaling(object{"type": "longrope"}),
		"beta_fast":                 ropeScaling(object{"type": "yarn", "factor": 2, "beta_fast": 8}),
		"implies [64 32]":           config(object{"intermediate_size": 64}),
		"lack tensor model.layers":  config(object{"num_hidden_layers": 3}),
		"has no place":              config(object{"num_hidden_layers": 1}),
		"config.json is not the":    func(f folder) { f.replace(ConfigFile, "{", "[") },
		"byte-level BPE":            tokenizer(object{"pre_tokenizer": object{"type": "Metaspace"}}),
		"Lowercase":                 tokenizer(object{"normalizer": object{"type": "Lowercase"}}),
		"token id 999":              func(f folder) { f.replace(tokenizerFile, `"ab": 256`, `"ab": 999`) },
		`type "BF17"`:               func(f folder) { f.replace(WeightsFile, "BF16", "BF17") },
		"does not suit":             func(f folder) { f.replace(WeightsFile, `"BF16"`, ` "F32"`) },
		"cut short":                 weights(func(data []byte) []byte { return data[:len(data)-1] }),
		"not a safetensors file":    weights(func([]byte) []byte { return []byte("<!DOCTYPE html>") }),
		"value NaN":                 firstWeight("\xc0\x7f"),
		"65536, which cannot be st": firstWeight("\x80\x47"),
		"pre_tokenizer is not": func(f folder) {
			f.replace(tokenizerFile, `"add_prefix_space": false`, `"add_prefix_space": true`)
		},
		"git lfs pull": weights(func([]byte) []byte {
			return []byte("version https://git-lfs.github.com/spec/v1\n")
		}),
		"expected JSON: line 2": func(f folder) { f.replace(ConfigFile, "{", "{\n,") },
		"tokenizer.json is not UTF-8": func(f folder) {
			f.replace(tokenizerFile, "<think>", "<r\xe9fl\xe9chir>")
		},
		"chat_template.jinja is empty": func(f folder) {
			f.edit(templateFile, func([]byte) []byte { return nil })
		},
		"outside the folder": func(f folder) {
			require.NoError(f, os.Remove(filepath.Join(f.dir, WeightsFile)))
			f.edit(IndexFile, func([]byte) []byte { return []byte(`{"weight_map": {"a": "../secret"}}`) })
		},
	} {
		t.Run(want, func(t *testing.T) {
			f := copyModel(t, "llama3")
			outDir := t.TempDir()
			damage(f)
			err := Convert(t.Context(), f.dir, filepath.Join(outDir, "out.gguf"), gguf.F16, Options{})
			require.ErrorContains(t, err, want)
			left, _ := os.ReadDir(outDir)
			assert.Empty(t, left)
		})
	}
}

func TestSourceIsNeverOverwritten(t *testing.T) {
	f := copyModel(t, "qwen2")
	assert.ErrorContains(t,
		Convert(t.Context(), f.dir, filepath.Join(f.dir, WeightsFile), gguf.F16, Options{}), "own files")
}

func TestCancellationLeavesNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	outDir := t.TempDir()
	err := Convert(ctx, "testdata/qwen3", filepath.Join(outDir, "out.gguf"), gguf.F16,
		Options{Progress: func(int64, int64) { cancel() }})
	require.ErrorIs(t, err, context.Canceled)
	left, _ := os.ReadDir(outDir)
	assert.Empty(t, left)
}

func TestLargeTensorsKeepTheirOrderAcrossChunks(t *testing.T) {
	const rows, columns = 20_000, 96
	values := make([]float32, rows*columns)
	for i := range values {
		values[i] = float32(i)
	}
	s := constantStep("matrix", values)
	s.tensor.Shape = []int{columns, rows}
	s.source.rows, s.source.columns = rows, columns
	s.change = change{
		row:    func(i int) int { return rows - 1 - i },
		column: func(j int) int { return columns - 1 - j },
	}
	var out bytes.Buffer
	require.NoError(t, writeModel(t.Context(), &out, nil, []step{s}, nil))
	file, err := gguf.Read(bytes.NewReader(out.Bytes()), int64(out.Len()))
	require.NoError(t, err)
	got, err := file.Floats(file.Tensors[0])
	require.NoError(t, err)
	slices.Reverse(values)
	assert.True(t, slices.Equal(values, got))
}

func seed(f *testing.F, path string) []byte {
	data, err := os.ReadFile(filepath.Join("testdata", path))
	require.NoError(f, err)
	return data
}

func FuzzConfig(f *testing.F) {
	for _, name := range []string{"llama3", "qwen2", "qwen35"} {
		f.Add(name, seed(f, name+"/"+ConfigFile))
	}
	f.Fuzz(func(t *testing.T, name string, text []byte) {
		model, err := parseConfig(text)
		if err != nil || !slices.Contains([]string{"llama3", "qwen2", "qwen35"}, name) {
			return
		}
		weights, err := openCheckpoint(
			[]string{WeightsFile},
			openIn(filepath.Join("testdata", name)),
			isLanguage,
		)
		require.NoError(t, err)
		defer weights.close()
		if plan, err := planTensors(model, weights, gguf.Q8_0); err == nil {
			require.NoError(t, writeModel(t.Context(), io.Discard, model.metadata(), plan, nil))
		}
	})
}

func FuzzSafetensors(f *testing.F) {
	const header = `{"__metadata__":{"a":"b"},"w":{"dtype":"F16","shape":[2,2],"data_offsets":[0,8]}}`
	f.Add(append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header+"12345678"...))
	f.Fuzz(func(t *testing.T, data []byte) {
		tensors, _ := readShard(bytes.NewReader(data), int64(len(data)))
		for _, tensor := range tensors {
			content, err := io.ReadAll(tensor.data)
			require.NoError(t, err)
			require.EqualValues(t, tensor.Offsets[1]-tensor.Offsets[0], len(content))
		}
	})
}

func FuzzTokenizer(f *testing.F) {
	f.Add([]byte(`{"model":{"type":"BPE","vocab":{"a":0},"merges":[["a","a"]]},
		"added_tokens":[{"id":1,"content":"<|e|>"}],
		"pre_tokenizer":{"type":"Sequence","pretokenizers":[{"type":"ByteLevel"}]}}`),
		seed(f, "qwen2/"+TokenizerConfigFile))
	f.Fuzz(func(t *testing.T, text, settings []byte) {
		var vocabulary tokenizer
		metadata := gguf.Metadata{}
		if json.Unmarshal(text, &vocabulary) != nil ||
			json.Unmarshal(settings, &vocabulary.settings) != nil ||
			vocabulary.identify() != nil ||
			vocabulary.addMetadata(metadata, &config{Vocabulary: 8}, nil) != nil {
			return
		}
		require.NotContains(t, metadata["tokenizer.ggml.tokens"], "")
	})
}
