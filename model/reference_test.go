package model

import (
	"encoding/json"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism"
	"prism/gguf"
	"prism/internal/arch"
	"prism/internal/npy"
	"prism/internal/randommodel"
)

func referenceTokens(t *testing.T) []int32 { return readTokens(t, fixtures+"tokens.txt") }

func readTokens(t *testing.T, path string) (tokens []int32) {
	for field := range strings.FieldsSeq(string(readFile(t, path))) {
		id, err := strconv.ParseInt(field, 10, 32)
		require.NoError(t, err)
		tokens = append(tokens, int32(id))
	}
	return tokens
}

// relativeError is the relative RMS error, averaged over positions.
func relativeError(want, got [][]float32) (mean float64) {
	for i := range want {
		var difference, norm float64
		for j, w := range want[i] {
			difference += math.Pow(float64(w-got[i][j]), 2)
			norm += math.Pow(float64(w), 2)
		}
		mean += math.Sqrt(difference/norm) / float64(len(want))
	}
	return mean
}

func allLogits(t *testing.T, m *Model, options SessionOptions, tokens []int32) [][]float32 {
	options.NoReuse = true
	_, logits := evaluate(t, newSession(t, m, options), Pass{Tokens: tokens, Logits: true})
	return logits
}

func eachISA(t *testing.T, test func(t *testing.T, isa prism.ISA)) {
	supported, err := prism.SupportedISAs()
	require.NoError(t, err)
	for _, isa := range supported {
		t.Run(isa.String(), func(t *testing.T) {
			t.Parallel()
			test(t, isa)
		})
	}
}

func TestReferenceLogits(t *testing.T) {
	var cases []struct {
		Model, Lora, Logits string
		Scale               float32 `json:"lora_scale"`
	}
	require.NoError(t, json.Unmarshal(readFile(t, fixtures+"cases.json"), &cases))
	tokens := referenceTokens(t)
	eachISA(t, func(t *testing.T, isa prism.ISA) {
		for _, c := range cases {
			want, err := npy.ReadFile(fixtures + c.Logits)
			require.NoError(t, err)
			for exact, tolerance := range map[bool]float64{true: 1e-4, false: 0.08} {
				m := open(t, fixtures+c.Model, Options{ISA: isa, Exact: exact})
				options := SessionOptions{}
				if c.Lora != "" {
					options.Adapters = []ScaledAdapter{{openAdapter(t, m), c.Scale}}
				}
				measured := relativeError(want, allLogits(t, m, options, tokens))
				t.Logf("%s %s exact=%v: %.2g", c.Model, c.Lora, exact, measured)
				assert.LessOrEqual(t, measured, tolerance, "%+v, exact=%v", c, exact)
			}
		}
	})
}

func TestLogitsDoNotDependOnThreadsOrBatches(t *testing.T) {
	tokens := referenceTokens(t)[:70]
	eachISA(t, func(t *testing.T, isa prism.ISA) {
		paths := []string{hybridModel, fixtures + "qwen3-yarn.Q1_0.gguf", fixtures + "llama.Q8_0.gguf"}
		for _, path := range paths {
			want := allLogits(t, open(t, path, Options{ISA: isa}), SessionOptions{BatchSize: 512}, tokens)
			for _, c := range []struct{ threads, batch int }{{1, 1}, {2, 7}, {5, 512}} {
				m := open(t, path, Options{ISA: isa, Threads: c.threads})
				got := allLogits(t, m, SessionOptions{BatchSize: c.batch}, tokens)
				require.Equal(t, want, got, "%s %+v", path, c)
			}
		}
	})
}

func TestEveryTypeAndArchitectureRuns(t *testing.T) {
	tokens := randomTokens(1, 12)
	for i, kind := range gguf.Types() {
		architecture := []string{"llama", "qwen2", "qwen3", "qwen35"}[i%4]
		t.Run(fmt.Sprint(architecture, "/", kind), func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "model.gguf")
			require.NoError(t, randommodel.WriteFile(path, randommodel.Tiny(architecture), kind))
			exact := allLogits(t, open(t, path, Options{Exact: true}), SessionOptions{}, tokens)
			fast := allLogits(t, open(t, path, Options{}), SessionOptions{}, tokens)
			assert.Less(t, relativeError(exact, fast), 0.08)
		})
	}
}

func TestChunkwiseAgreesWithRecurrent(t *testing.T) {
	m := open(t, hybridModel, Options{Exact: true})
	tokens := referenceTokens(t)
	recurrent := allLogits(t, m, SessionOptions{}, tokens)
	chunkwise := allLogits(t, m, SessionOptions{Chunkwise: true}, tokens)
	assert.NotEqual(t, recurrent, chunkwise)
	assert.Less(t, relativeError(recurrent, chunkwise), 1e-4)

	s := newSession(t, m, SessionOptions{Chunkwise: true}, tokens...)
	stopAfter(t, s, seeded(tokens[:100], 9, 1), 3, false)
	for _, n := range []int{len(tokens), 145, 90} {
		require.NoError(t, s.Rewind(n))
		assert.Less(t, relativeError(recurrent[n-1:n], [][]float32{logitsOf(t, s)}), 1e-4)
	}
}

func TestEightBitCacheIsCloseAtHalfTheSize(t *testing.T) {
	tokens := referenceTokens(t)
	half := open(t, denseModel, Options{KV: prism.CacheF16})
	eightBit := open(t, denseModel, Options{KV: prism.CacheQ8})
	assert.InDelta(t, 0.55, float64(eightBit.Info().TokenBytes)/float64(half.Info().TokenBytes), 0.05)
	got := allLogits(t, eightBit, SessionOptions{}, tokens)
	assert.Less(t, relativeError(allLogits(t, half, SessionOptions{}, tokens), got), 0.08)
	assert.Equal(t, got, allLogits(t, eightBit, SessionOptions{BatchSize: 7}, tokens))
}

func TestSplitLayersEqualOnePass(t *testing.T) {
	eachKind(t, func(t *testing.T, m *Model) {
		tokens := randomTokens(2, 40)
		layers := m.Info().Layers
		want := allLogits(t, m, SessionOptions{}, tokens)
		for k := range layers + 1 {
			front := newSession(t, m, SessionOptions{Layers: &LayerRange{To: k}})
			hidden, _ := evaluate(t, front, Pass{Tokens: tokens})
			rest := newSession(t, m, SessionOptions{Layers: &LayerRange{k, layers}, BatchSize: 9})
			_, got := evaluate(t, rest, Pass{Rows: hidden, Logits: true})
			require.Equal(t, want, got, "split at %d", k)
			require.NoError(t, rest.Rewind(3))
			require.Equal(t, want[2], logitsOf(t, rest), "split at %d", k)
		}
	})
}

func TestHiddenRowsStandForTokens(t *testing.T) {
	eachKind(t, func(t *testing.T, m *Model) {
		tokens := randomTokens(3, 9)
		noLayers := newSession(t, m, SessionOptions{Layers: &LayerRange{}})
		rows, _ := evaluate(t, noLayers, Pass{Tokens: tokens[4:6]})
		s := newSession(t, m, SessionOptions{})
		evaluate(t, s, Pass{Tokens: tokens[:4], Rows: rows})
		require.NoError(t, s.Feed(t.Context(), tokens[6:]...))
		assert.Equal(t, slices.Concat(tokens[:4], []int32{HiddenRow, HiddenRow}, tokens[6:]), s.Tokens())
		assert.Equal(t, freshLogits(t, m, tokens), logitsOf(t, s))

		path := filepath.Join(t.TempDir(), "session")
		loaded := newSession(t, m, SessionOptions{})
		require.NoError(t, s.Save(t.Context(), path))
		require.NoError(t, loaded.Load(t.Context(), path))
		require.NoError(t, loaded.Rewind(5))
		assert.Equal(t, freshLogits(t, m, tokens[:5]), logitsOf(t, loaded))
		assert.Len(t, generate(t, s, Request{Append: true, MaxTokens: 3, IgnoreEnd: true}).tokens, 3)
	})
}

func matricesOf(m *Model) map[string]gguf.Tensor {
	matrices := map[string]gguf.Tensor{}
	for _, tensor := range m.file.Tensors {
		if _, isMatrix := m.weights.Matrix(tensor.Name); isMatrix {
			matrices[tensor.Name] = tensor
		}
	}
	return matrices
}

func TestObserverSeesWhatMatricesMultiply(t *testing.T) {
	m := open(t, hybridModel, Options{Exact: true})
	seen := map[string][]float32{}
	observe := func(names []string, inputs []float32) {
		for _, name := range names {
			seen[name] = slices.Clone(inputs)
		}
	}
	pass := Pass{Tokens: []int32{7}, Logits: true, Observe: observe}
	_, logits := evaluate(t, newSession(t, m, SessionOptions{}), pass)
	assert.Len(t, seen, len(matricesOf(m))-1, "all but the embedding")
	assert.NotEqual(t, seen["blk.0.attn_qkv.weight"], seen["blk.0.ssm_alpha.weight"], "only one is rotated")
	head, err := m.file.Floats(matricesOf(m)[arch.HeadName])
	require.NoError(t, err)
	var first float32
	for i, input := range seen[arch.HeadName] {
		first += head[i] * input
	}
	assert.InDelta(t, logits[0][0], first, 1e-4)
}

func TestVariantEqualsAFileWithThoseEncodings(t *testing.T) {
	const tied = fixtures + "qwen3-yarn.Q1_0.gguf"
	base := open(t, tied, Options{})
	draft := readDraft(t, tied)
	replacements := map[string]Encoding{}
	for _, name := range []string{arch.EmbeddingName, "blk.1.attn_k.weight"} {
		draft.set(name, matricesOf(base)[name].Shape, 0.1, -0.2, 0.05, 0, 0.3, -0.1, -0.15)
		replacements[name] = Encoding{gguf.F32, draft.data[name]}
	}
	_, err := base.Variant(t.Context(), map[string]Encoding{arch.EmbeddingName: {gguf.Q8_0, make([]byte, 5)}})
	require.ErrorIs(t, err, ErrInvalid)
	variant, err := base.Variant(t.Context(), replacements)
	require.NoError(t, err)
	defer func() { _ = variant.Close() }()
	require.NoError(t, base.Close())
	tokens := randomTokens(4, 10)
	want := freshLogits(t, open(t, draft.write(t), Options{}), tokens)
	assert.Equal(t, want, freshLogits(t, variant, tokens))
}
