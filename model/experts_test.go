package model

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism"
	"prism/gguf"
	"prism/internal/npy"
	"prism/internal/randommodel"
)

const (
	expertModel       = "../testdata/experts/qwen3moe.PQ2_0.gguf"
	hybridExpertModel = "../testdata/experts/qwen35moe-rotated.PQ2_0.gguf"
)

// medianError passes over the few positions at which rounding has changed the choice of experts.
func medianError(want, got [][]float32) float64 {
	distances := make([]float64, len(want))
	for i := range want {
		distances[i] = relativeError(want[i:i+1], got[i:i+1])
	}
	slices.Sort(distances)
	return distances[len(distances)/2]
}

func TestReferenceLogitsOfExperts(t *testing.T) {
	paths := []string{expertModel, hybridExpertModel}
	if corpus := os.Getenv("PRISM_TEST_CORPUS"); corpus != "" {
		others, _ := filepath.Glob(filepath.Join(corpus, "models2", "*moe.Q8_0.gguf"))
		paths = append(paths, others...)
	}
	tokens := readTokens(t, mtpFixtures+"tokens.txt")
	eachISA(t, func(t *testing.T, isa prism.ISA) {
		for _, path := range paths {
			name, _, _ := strings.Cut(filepath.Base(path), ".")
			want, err := npy.ReadFile(filepath.Join(filepath.Dir(path), name+".logits.npy"))
			require.NoError(t, err)
			exact := allLogits(t, open(t, path, Options{ISA: isa, Exact: true}), SessionOptions{}, tokens)
			fast := allLogits(t, open(t, path, Options{ISA: isa}), SessionOptions{}, tokens)
			t.Logf("%s: exact %.2g, fast %.2g", path, relativeError(want, exact), medianError(want, fast))
			assert.Less(t, relativeError(want, exact), 1e-4, path)
			assert.Less(t, medianError(want, fast), 0.15, path)
		}
	})
}

func TestExpertsDoNotDependOnThreadsOrBatches(t *testing.T) {
	tokens := randomTokens(5, 150)
	for _, path := range []string{expertModel, hybridExpertModel} {
		want := allLogits(t, open(t, path, Options{}), SessionOptions{}, tokens)
		for _, c := range []struct{ threads, batch int }{{1, 1}, {2, 7}, {5, 512}} {
			m := open(t, path, Options{Threads: c.threads})
			require.Equal(
				t,
				want,
				allLogits(t, m, SessionOptions{BatchSize: c.batch}, tokens),
				"%s %+v",
				path,
				c,
			)
		}
	}
}

func TestExpertsRunInMixedTypes(t *testing.T) {
	shape := randommodel.Tiny("qwen35moe")
	shape.MixesTypes = true
	path := filepath.Join(t.TempDir(), "model.gguf")
	require.NoError(t, randommodel.WriteFile(path, shape, gguf.Q4_K))
	tokens := randomTokens(1, 12)
	exact := allLogits(t, open(t, path, Options{Exact: true}), SessionOptions{}, tokens)
	assert.Less(t, medianError(exact, allLogits(t, open(t, path, Options{}), SessionOptions{}, tokens)), 0.08)
}

func TestDecodingReadsOnlyTheChosenExperts(t *testing.T) {
	shape := randommodel.Tiny("qwen3moe")
	inspect := func() Info {
		file, err := randommodel.Open(shape, gguf.F16)
		require.NoError(t, err)
		info, err := InspectFile(file, Options{})
		require.NoError(t, err)
		return info
	}
	some := inspect()
	shape.Experts.Count = shape.Experts.Used
	all := inspect()
	assert.Greater(t, some.WeightBytes, all.WeightBytes)
	assert.Equal(t, all.WeightBytes, some.DecodeBytes)
}

func TestAdaptersChangeAllButTheExperts(t *testing.T) {
	m := open(t, expertModel, Options{})
	adapterFor := func(name string) string {
		base := matricesOf(m)[name]
		noTensors := func(d *draftFile) { d.tensors = nil }
		return changed(t, denseAdapter, key("general.architecture", "qwen3moe"), noTensors,
			tensor(name+".lora_a", 0.1, base.Columns(), 2), tensor(name+".lora_b", 0.1, 2, base.Rows()))
	}
	_, err := m.OpenAdapter(adapterFor("blk.0.ffn_up_exps.weight"))
	require.ErrorContains(t, err, `changes the experts in "blk.0.ffn_up_exps.weight"`)

	adapter, err := m.OpenAdapter(adapterFor("blk.0.attn_v.weight"))
	require.NoError(t, err)
	tokens := randomTokens(2, 5)
	assert.NotEqual(t, freshLogits(t, m, tokens), freshLogits(t, m, tokens, ScaledAdapter{adapter, 1}))
}

func TestOpenChecksTheExperts(t *testing.T) {
	for want, change := range map[string]change{
		"expert_used_count is 99":           key("qwen3moe.expert_used_count", uint32(99)),
		"where the metadata calls for":      key("qwen3moe.expert_count", uint32(99)),
		`"blk.0.ffn_up_exps.weight" is mis`: noTensor("blk.0.ffn_up_exps.weight"),
	} {
		_, err := Inspect(changed(t, expertModel, change), Options{})
		assert.ErrorContains(t, err, want)
	}
}
