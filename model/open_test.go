package model

import (
	"context"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/gguf"
	"prism/internal/arch"
	"prism/sample"
)

type change func(*draftFile)

func key(name string, value any) change {
	return func(d *draftFile) {
		d.metadata[name] = value
		if value == nil {
			delete(d.metadata, name)
		}
	}
}

func rotationKey(name string, value any) change { return key(rotationPrefix+name, value) }

func tensor(name string, value float32, shape ...int) change {
	return func(d *draftFile) { d.set(name, shape, value) }
}

func noTensor(name string) change { return func(d *draftFile) { d.remove(name) } }

func alsoRotated(name string) change {
	return func(d *draftFile) {
		rotationKey("weight_names", append(d.metadata[rotationPrefix+"weight_names"].([]string), name))(d)
	}
}

func changed(t testing.TB, path string, changes ...change) string {
	draft := readDraft(t, path)
	for _, apply := range changes {
		apply(draft)
	}
	return draft.write(t)
}

func TestOpenNamesTheFault(t *testing.T) {
	nan := float32(math.NaN())
	ones := func(n int) []int32 { return slices.Repeat([]int32{1}, n) }
	for want, changes := range map[string][]change{
		`architecture is "mamba"`: {key("general.architecture", "mamba")},
		"vision projector":        {key("general.architecture", "clip")},
		"it is a drafter":         {key("general.architecture", "dspark")},
		"cannot run alone": {
			key("qwen35.nextn_predict_layers", uint32(1)), noTensor("blk.0.attn_norm.weight"),
		},
		"it is an adapter":                  {key("general.type", "adapter")},
		"mixture of experts":                {key("qwen35.expert_count", uint32(8))},
		"missing metadata key qwen35.embe":  {key("qwen35.embedding_length", nil)},
		"head_count is 0":                   {key("qwen35.attention.head_count", uint32(0))},
		"does not divide the 4 heads":       {key("qwen35.attention.head_count_kv", uint32(3))},
		"leaves 4000 layers":                {key("qwen35.block_count", uint32(4000))},
		"epsilon is NaN":                    {key("qwen35.attention.layer_norm_rms_epsilon", nan)},
		"dimension_count is 130":            {key("qwen35.rope.dimension_count", uint32(130))},
		`"longrope"`:                        {key("qwen35.rope.scaling.type", "longrope")},
		"1 entries for 4 layers":            {key("qwen35.attention.recurrent_layers", []bool{true})},
		"inner_size is not":                 {key("qwen35.ssm.inner_size", uint32(512))},
		"temperature":                       {key("general.sampling.temp", nan)},
		`"blk.2.ssm_a" is missing`:          {noTensor("blk.2.ssm_a")},
		"has shape [255]":                   {tensor("output_norm.weight", 1, 255)},
		"no part of the qwen35":             {tensor("blk.0.attn_sinks.weight", 1, 4)},
		`ssm_a": a value is infinite`:       {tensor("blk.0.ssm_a", nan, 6)},
		`beta.weight": a value is infinite`: {tensor("blk.0.ssm_beta.weight", nan, 256, 6)},

		`"prism.hadamard.twist" is unknown`: {rotationKey("twist", true)},
		"version is 3":                      {rotationKey("version", uint32(3))},
		"key prism.hadamard.version":        {rotationKey("version", nil)},
		"block_size holds a string":         {rotationKey("block_size", "256")},
		"not a power of two":                {rotationKey("block_size", uint32(96))},
		`transform is "fourier"`:            {rotationKey("transform", "fourier")},
		`axis is "rows"`:                    {rotationKey("axis", "rows")},
		`sign_mode is "random"`:             {rotationKey("sign_mode", "random")},
		"disagrees with version 1":          {rotationKey("tied_output", true)},
		"must be 2 exactly when": {
			rotationKey("version", uint32(2)), rotationKey("tied_output", true),
		},
		"is also the output head": {
			noTensor(arch.HeadName), rotationKey("weight_names", []string{"blk.0.ffn_up.weight"}),
		},
		"sign_widths is empty":      {rotationKey("sign_widths", []int32{})},
		"holds 100, not a multiple": {rotationKey("sign_widths", []int32{100})},
		"repeats 256":               {rotationKey("sign_widths", []int32{256, 256})},
		"other than 1 and -1":       {rotationKey("sign_values", make([]int32, 1536))},
		"is shorter than":           {rotationKey("sign_values", ones(1535))},
		"is longer than":            {rotationKey("sign_values", ones(1537))},
		"lacks the 768 columns": {
			rotationKey("sign_widths", []int32{256, 512}), rotationKey("sign_values", ones(768)),
		},
		"does not divide the 256 columns": {
			rotationKey("sign_mode", "identity"), rotationKey("block_size", uint32(512)),
		},
		"weight_names is empty":      {rotationKey("weight_names", []string{})},
		"which the file lacks":       {alsoRotated("blk.0.attn_q.weight")},
		`repeats "output.weight"`:    {alsoRotated(arch.HeadName)},
		"which cannot be rotated":    {alsoRotated("blk.0.ssm_alpha.weight")},
		"which is not the embedding": {rotationKey("inverse_weight_names", []string{"blk.0.ffn_up.weight"})},
	} {
		_, err := Open(t.Context(), changed(t, hybridModel, changes...), Options{})
		if assert.ErrorContains(t, err, want) {
			assert.NotContains(t, err.Error(), "\n")
		}
	}
}

func someLogits(t *testing.T, path string) []float32 {
	return freshLogits(t, open(t, path, Options{}), randomTokens(1, 9))
}

func TestDraftBlockChangesNothing(t *testing.T) {
	path := changed(t, hybridModel,
		key("qwen35.block_count", uint32(5)),
		key("qwen35.nextn_predict_layers", uint32(1)),
		tensor("blk.4.nextn.eh_proj.weight", 1, 512, 256),
		tensor("blk.4.ffn_up.weight", 1, 256, 512),
		alsoRotated("blk.4.ffn_up.weight"))
	assert.Equal(t, someLogits(t, hybridModel), someLogits(t, path))
}

func TestTiedRotatedHeadEqualsACopyOfTheEmbedding(t *testing.T) {
	copyEmbedding := func(d *draftFile) { d.data[arch.HeadName] = d.data[arch.EmbeddingName] }
	copied := changed(t, hybridModel, copyEmbedding)
	unlistHead := func(d *draftFile) {
		rotationKey("weight_names", d.metadata[rotationPrefix+"weight_names"].([]string)[1:])(d)
	}
	tied := changed(t, hybridModel,
		noTensor(arch.HeadName), unlistHead,
		rotationKey("version", uint32(2)), rotationKey("tied_output", true))
	assert.Equal(t, someLogits(t, copied), someLogits(t, tied))
}

func TestRoPEScalingsReachThePass(t *testing.T) {
	logits := func(changes ...change) []float32 { return someLogits(t, changed(t, denseModel, changes...)) }
	halve := key("qwen3.rope.scaling.factor", float32(2))
	assert.NotEqual(t, logits(), logits(halve))
	assert.Equal(t, logits(halve), logits(tensor("rope_freqs.weight", 2, 64)))
	assert.Equal(t, logits(), logits(halve, key("qwen3.rope.scaling.type", "none")))
}

func TestSamplingDefaults(t *testing.T) {
	sampling := func(thinking bool, path string, changes ...change) sample.Options {
		info, err := Inspect(changed(t, path, changes...), Options{})
		require.NoError(t, err)
		return info.Sampling(thinking)
	}
	assert.Equal(t, sample.Defaults(), sampling(true, fixtures+"llama.Q8_0.gguf"))
	assert.Equal(t, sample.Options{Temperature: 0.5, TopP: 0.85, TopK: 20}, sampling(true, denseModel))
	cool := key("general.sampling.temp", float32(0.25))
	assert.Equal(t, sample.Options{Temperature: 0.25, TopP: 0.85, TopK: 20}, sampling(true, denseModel, cool))
	notThinking := sample.Options{Temperature: 0.7, TopP: 0.8, TopK: 20, PresencePenalty: 1.5}
	assert.Equal(t, notThinking, sampling(false, hybridModel))

	// Bonsai 2 27B and 2.5 store the values for thinking.
	stored := []change{
		key("general.sampling.temp", float32(1)), key("general.sampling.top_p", float32(0.95)),
		key("general.sampling.top_k", int32(20)), key("general.sampling.min_p", float32(0.05)),
	}
	assert.Equal(t, sampling(false, hybridModel), sampling(false, hybridModel, stored...))
	assert.InDelta(t, 0.05, sampling(true, hybridModel, stored...).MinP, 1e-6)
	assert.Equal(t, 0.25, sampling(false, hybridModel, cool).Temperature, "a value that is nobody's advice")
}

func TestInspectAgreesWithOpen(t *testing.T) {
	options := Options{Threads: 1, MemoryBytes: 1 << 30}
	inspected, err := Inspect(hybridModel, options)
	require.NoError(t, err)
	opened := open(t, hybridModel, options).Info()
	assert.Equal(t, opened.Config, inspected.Config)
	assert.GreaterOrEqual(t, inspected.WeightBytes, opened.WeightBytes)
	assert.Equal(t, []bool{true, true, true, false}, opened.Recurrent)
	assert.Equal(t, gguf.PQ2_0, opened.Types[0].Type)
	assert.True(t, opened.Rotated)
}

func TestOpenCanBeCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := Open(ctx, denseModel, Options{})
	assert.ErrorIs(t, err, context.Canceled)
}

func TestFileChangedWhileOpen(t *testing.T) {
	original := readFile(t, denseModel)
	path := writeFile(t, original)
	m := open(t, path, Options{})
	s := newSession(t, m, SessionOptions{}, 1, 2, 3)
	before := logitsOf(t, s)
	require.NoError(t, m.Health())

	require.NoError(t, os.WriteFile(path, make([]byte, len(original)), 0o600))
	assert.ErrorIs(t, m.Health(), ErrFileChanged)
	assert.ErrorIs(t, s.Feed(t.Context(), 4), ErrFileChanged)
	require.NoError(t, os.Truncate(path, 10))
	assert.ErrorIs(t, m.Health(), gguf.ErrTruncated)
	assert.ErrorIs(t, s.Feed(t.Context(), 4), gguf.ErrTruncated)
	assert.Equal(t, before, logitsOf(t, s))

	// A change to one row is noticed once it has failed a request.
	embedding, _ := m.file.Tensor(arch.EmbeddingName)
	oneRow := slices.Clone(original)
	oneRow[embedding.Offset+6*int64(embedding.RowBytes())] ^= 1
	require.NoError(t, os.WriteFile(path, oneRow, 0o600))
	assert.ErrorIs(t, s.Feed(t.Context(), 6), ErrFileChanged)
	assert.ErrorIs(t, m.Health(), ErrFileChanged)
	require.NoError(t, os.WriteFile(path, original, 0o600))
	assert.NoError(t, m.Health())
}

func TestSplitFileIsTheSameModel(t *testing.T) {
	whole := readDraft(t, hybridModel)
	half := len(whole.tensors) / 2
	folder := t.TempDir()
	var first string
	for i, tensors := range [][]gguf.Tensor{whole.tensors[:half], whole.tensors[half:]} {
		part := draftFile{metadata: gguf.Metadata{}, tensors: tensors, data: whole.data}
		path := filepath.Join(folder, fmt.Sprintf("model-%05d-of-00002.gguf", i+1))
		if i == 0 {
			part.metadata = whole.metadata
			first = path
		}
		part.metadata["split.no"] = uint16(i)
		part.metadata["split.count"] = uint16(2)
		part.metadata["split.tensors.count"] = int32(len(whole.tensors))
		require.NoError(t, os.WriteFile(path, part.bytes(t), 0o600))
	}
	split := open(t, first, Options{})
	joined := open(t, hybridModel, Options{})
	tokens := randomTokens(1, 5)
	assert.Equal(t, freshLogits(t, joined, tokens), freshLogits(t, split, tokens))
	assert.Equal(t, joined.fingerprint, split.fingerprint, "so they take each other's saved sessions")
}

func TestOpenAdapterNamesTheFault(t *testing.T) {
	m := open(t, hybridModel, Options{})
	const down = "blk.0.ffn_down.weight"
	for want, changes := range map[string][]change{
		"not a LoRA adapter": {key("general.type", "model")},
		`for "llama" models`: {key("general.architecture", "llama")},
		"activated LoRA":     {key("adapter.alora.invocation_tokens", []uint32{1})},
		"other half":         {noTensor(down + ".lora_b")},
		"no part of a LoRA":  {tensor(down, 1, 4)},
		"has no matrix": {
			tensor("blk.9.x.weight.lora_a", 1, 4, 1), tensor("blk.9.x.weight.lora_b", 1, 1, 4),
		},
		"this model needs":    {tensor(down+".lora_a", 1, 512, 2)},
		"a value is infinite": {tensor(down+".lora_a", float32(math.Inf(1)), 512, 1)},
		"no LoRA tensors":     {func(d *draftFile) { d.tensors = nil }},
	} {
		_, err := m.OpenAdapter(changed(t, hybridAdapter, changes...))
		assert.ErrorContains(t, err, want)
	}
	_, err := m.OpenAdapter(changed(t, hybridAdapter, tensor("blk.0.attn_norm.weight", 1, 256)))
	assert.NoError(t, err)
}

// Every number in the header, set to each awkward value, must give an error or a model that runs.
func TestAwkwardNumbersNeverCrash(t *testing.T) {
	draft := readDraft(t, hybridModel)
	for _, name := range slices.Sorted(maps.Keys(draft.metadata)) {
		original, isCount := draft.metadata[name].(uint32)
		if !isCount || strings.HasPrefix(name, "tokenizer.") {
			continue
		}
		for _, value := range []int64{-1, 0, 1, 2, int64(original) + 1, 1 << 24, math.MaxInt64} {
			draft.metadata[name] = value
			assert.NotPanics(t, func() { tryModel(t, draft.bytes(t)) }, "%s = %d", name, value)
		}
		draft.metadata[name] = original
	}
}

func TestClaimedHeadsTakeNoMemory(t *testing.T) {
	path := changed(t, hybridModel,
		rotationKey("gdn_v_grouped", true), key("qwen35.ssm.state_size", uint32(1)),
		key("qwen35.ssm.time_step_rank", uint32(1<<24)), key("qwen35.ssm.inner_size", uint32(1<<24)))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := Inspect(path, Options{})
	runtime.ReadMemStats(&after)
	assert.ErrorContains(t, err, "needs 16777216 columns")
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(16<<20))
}
