package convert_test

import (
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/gguf"
	"prism/internal/convert"
	"prism/model"
)

func exactSession(t *testing.T, path string) (*model.Model, *model.Session) {
	t.Helper()
	m, err := model.Open(t.Context(), path, model.Options{Exact: true})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, m.Close()) })
	s, err := m.NewSession(model.SessionOptions{})
	require.NoError(t, err)
	return m, s
}

// tokens is the list for which testdata/generate.py saved logits.
func tokens() []int32 {
	ids := make([]int32, 24)
	for i := range ids {
		ids[i] = int32((7 + 37*i) % 264)
	}
	return ids
}

// logitError is the relative RMS distance from transformers' logits, at the worst position.
func logitError(t *testing.T, name, logits string) (worst float64) {
	dir := filepath.Join("testdata", name)
	out := filepath.Join(t.TempDir(), "model.gguf")
	require.NoError(t, convert.Convert(t.Context(), dir, out, gguf.F16, convert.Options{}))
	data, err := os.ReadFile(filepath.Join(dir, logits))
	require.NoError(t, err)
	want := make([]float32, len(data)/4)
	gguf.Decode(gguf.F32, want, data)

	_, s := exactSession(t, out)
	for output, err := range s.Evaluate(t.Context(), model.Pass{Tokens: tokens(), Logits: true}) {
		require.NoError(t, err)
		var distance, size float64
		for i, got := range output.Logits {
			distance += float64((got - want[i]) * (got - want[i]))
			size += float64(want[i] * want[i])
		}
		want = want[len(output.Logits):]
		worst = max(worst, math.Sqrt(distance/size))
	}
	require.Empty(t, want)
	return worst
}

func TestLogitsMatchTransformers(t *testing.T) {
	for _, name := range []string{"llama3", "qwen2", "qwen3", "qwen35", "qwen3moe", "qwen35moe", "bitnet"} {
		t.Run(name, func(t *testing.T) { assert.Less(t, logitError(t, name, "logits.f32"), 1e-4) })
	}
}

// Transformers rounds each matrix's input to bytes, which Exact never does.
func TestBitNetIsCloseToTransformersWithItsRounding(t *testing.T) {
	distance := logitError(t, "bitnet", "rounded.f32")
	t.Log(distance)
	assert.Less(t, distance, 0.08)
}
