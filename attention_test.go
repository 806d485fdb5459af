package prism_test

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism"
)

func TestCacheTypeNames(t *testing.T) {
	assert.Equal(t, "q8", prism.CacheQ8.String())
	assert.NotContains(t, prism.CacheTypes(), prism.CacheDefault)
	for _, want := range prism.CacheTypes() {
		got, err := prism.ParseCacheType(strings.ToUpper(want.String()))
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	_, err := prism.ParseCacheType("q3")
	assert.ErrorContains(t, err, `unknown cache type "q3"`)
}

// Saved sessions hold whole pages, so these sizes are part of their format.
func TestPageBytes(t *testing.T) {
	for kind, want := range map[prism.CacheType]int{
		prism.CacheF16:     32768,
		prism.CacheF32:     65536,
		prism.CacheQ8:      17408,
		prism.CacheInt8:    17664,
		prism.CacheQ4:      9472,
		prism.CacheDefault: 17664,
		prism.CacheQ4 + 1:  0,
		-1:                 0,
	} {
		assert.Equal(t, want, prism.Cache{Type: kind, Layers: 1, Heads: 1, HeadSize: 128}.PageBytes(), kind)
	}
}

// oneHead is the queries, keys and values of a sequence, a row for each position.
type oneHead struct{ queries, keys, values prism.Rows }

func randomHead(tokens, size int) oneHead {
	random := rand.New(rand.NewPCG(1, 1))
	return oneHead{
		queries: randomRows(random, tokens, size),
		keys:    randomRows(random, tokens, size),
		values:  randomRows(random, tokens, size),
	}
}

func (h oneHead) attend(t *testing.T, pool *prism.Pool, kind prism.CacheType) prism.Rows {
	tokens, size := h.keys.Count(), h.keys.Width()
	cache := prism.Cache{Type: kind, Layers: 1, Heads: 1, HeadSize: size}
	sequence := prism.Sequence{RowCount: tokens}
	for len(sequence.Pages)*prism.PageTokens < tokens {
		sequence.Pages = append(sequence.Pages, make([]byte, cache.PageBytes()))
	}
	output := emptyRows(tokens, size)
	k := pool.NewRunner()
	k.StoreKV(cache, 0, []prism.Sequence{sequence}, h.keys, h.values)
	k.Attend(cache, 0, []prism.Sequence{sequence}, output, h.queries)
	require.NoError(t, k.Err())
	return output
}

// roundingError returns the distance of a cache's results from those of f32, as a share of their length.
func (h oneHead) roundingError(t *testing.T, pool *prism.Pool, kind prism.CacheType) float64 {
	want, got := h.attend(t, pool, prism.CacheF32), h.attend(t, pool, kind)
	var squaredError, squaredLength float64
	for row := range want.Count() {
		for i, value := range want.Row(row) {
			difference := float64(got.Row(row)[i] - value)
			squaredError += difference * difference
			squaredLength += float64(value * value)
		}
	}
	return math.Sqrt(squaredError / squaredLength)
}

func TestAnOffsetInTheKeysDoesNotUseUpTheLevels(t *testing.T) {
	const tokens, size = 300, 128
	plain, shifted := randomHead(tokens, size), randomHead(tokens, size)
	for row := range tokens {
		shifted.keys.Row(row)[5] += 300
		shifted.keys.Row(row)[77] -= 120
	}
	isas, err := prism.SupportedISAs()
	require.NoError(t, err)
	for _, isa := range isas {
		pool := openPool(t, prism.PoolOptions{Threads: 1, ISA: isa})
		for kind, limit := range map[prism.CacheType]float64{prism.CacheInt8: 0.016, prism.CacheQ4: 0.16} {
			without := plain.roundingError(t, pool, kind)
			assert.Less(t, without, limit, "%v on %v", kind, isa)
			// What is rounded is now a difference of two keys, which is √2 times as long as one.
			assert.Less(t, shifted.roundingError(t, pool, kind), math.Sqrt2*without, "%v on %v", kind, isa)
		}
	}
}
