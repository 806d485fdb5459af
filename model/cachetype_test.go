package model

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism"
)

func tokenBytes(t *testing.T, path string, options Options) int64 {
	t.Helper()
	info, err := Inspect(path, options)
	require.NoError(t, err)
	return info.TokenBytes
}

func TestTheDefaultCacheType(t *testing.T) {
	with := func(kv prism.CacheType) int64 { return tokenBytes(t, denseModel, Options{KV: kv}) }
	assert.Equal(t, with(prism.CacheInt8), tokenBytes(t, denseModel, Options{}))
	assert.Equal(t, with(prism.CacheF32), tokenBytes(t, denseModel, Options{Exact: true}))
	exactHalves := Options{Exact: true, KV: prism.CacheF16}
	assert.Equal(t, with(prism.CacheF16), tokenBytes(t, denseModel, exactHalves))
}

func TestALargeKeyBiasCostsNoAccuracy(t *testing.T) {
	plain := fixtures + "llama.Q8_0.gguf"
	info, err := Inspect(plain, Options{})
	require.NoError(t, err)
	// The first pair of a head turns fastest, so this bias differs from one key to the next.
	bias := make([]float32, info.HeadSize)
	bias[0] = 50
	file := readDraft(t, plain)
	file.set("blk.0.attn_k.bias", []int{info.KVHeads * info.HeadSize}, bias...)
	biased := file.write(t)

	logits := func(options Options) [][]float32 {
		return allLogits(t, open(t, biased, options), SessionOptions{}, referenceTokens(t))
	}
	assert.Equal(t, logits(Options{KV: prism.CacheF16}), logits(Options{}))
	assert.NotEqual(t, logits(Options{KV: prism.CacheInt8}), logits(Options{}))
}

func TestEveryCacheTypeGivesTheSameBitsAfterARewind(t *testing.T) {
	tokens := randomTokens(1, 270)
	others := randomTokens(2, 90)
	for _, kv := range prism.CacheTypes() {
		want := freshLogits(t, open(t, denseModel, Options{KV: kv}), tokens)
		m := open(t, denseModel, Options{KV: kv, Threads: 3})
		s := newSession(t, m, SessionOptions{BatchSize: 7, NoReuse: true})
		// One rewind goes to the start of a page, and one into it.
		for _, kept := range []int{128, 200} {
			require.NoError(t, s.Feed(t.Context(), tokens[len(s.Tokens()):kept]...))
			require.NoError(t, s.Feed(t.Context(), others...))
			require.NoError(t, s.Rewind(kept))
		}
		require.NoError(t, s.Feed(t.Context(), tokens[200:]...))
		assert.Equal(t, want, logitsOf(t, s), kv)
	}
}
