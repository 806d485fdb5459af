package tokenize

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// randomTokenizer has merges of a, b and c in any order, even one that training could not give, and lacks z.
func randomTokenizer(t *testing.T, random *rand.Rand) *Tokenizer {
	v := vocabulary{
		scheme: bytePairs{},
		pre:    "qwen2",
		tokens: []string{"a", "b", "c"},
		bos:    noToken,
		eos:    noToken,
	}
	for range 30 {
		left := v.tokens[random.IntN(len(v.tokens))]
		right := v.tokens[random.IntN(min(len(v.tokens), 6))]
		v.merges = append(v.merges, left+" "+right)
		if !slices.Contains(v.tokens, left+right) {
			v.tokens = append(v.tokens, left+right)
		}
	}
	random.Shuffle(len(v.merges), func(i, j int) { v.merges[i], v.merges[j] = v.merges[j], v.merges[i] })
	tokenizer, err := build(v)
	require.NoError(t, err)
	return tokenizer
}

// requireLimitIsExact checks the limits on both sides of the true count.
func requireLimitIsExact(t *testing.T, tokenizer *Tokenizer, text string, want []int32) {
	t.Helper()
	ids, err := tokenizer.EncodeUpTo(text, Whole(text), len(want))
	require.NoError(t, err)
	require.True(t, slices.Equal(want, ids))
	for _, limit := range []int{0, len(want) / 2, len(want) - 1} {
		_, err = tokenizer.EncodeUpTo(text, Whole(text), limit)
		require.Equal(t, &LimitError{AtLeast: limit + 1}, err)
	}
}

func TestAWordInChunksMergesAsItDoesWhole(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 60 {
		tokenizer := randomTokenizer(t, random)
		var word strings.Builder
		for length := chunkBytes*(1+random.IntN(3)) + 1 + random.IntN(4); word.Len() < length; {
			word.WriteString(tokenizer.Spelling(int32(random.IntN(tokenizer.Size()))))
			word.WriteString(strings.Repeat("z", random.IntN(8)/7))
		}
		want := tokenizer.merges.apply(nil, word.String(), new(mergeScratch))
		requireLimitIsExact(t, tokenizer, word.String(), want)
	}
}

func TestAWordFitsAlthoughItsFirstChunkDoesNot(t *testing.T) {
	// The first chunk ends in three tokens, a b c, which d then joins into one.
	tokenizer, err := build(vocabulary{
		scheme: bytePairs{},
		pre:    "qwen2",
		tokens: []string{"a", "b", "c", "d", "x", "cd", "bcd", "abcd"},
		merges: []string{"c d", "b cd", "a bcd"},
	})
	require.NoError(t, err)
	word := strings.Repeat("x", chunkBytes-3) + "abcd"
	requireLimitIsExact(t, tokenizer, word, append(slices.Repeat([]int32{4}, chunkBytes-3), 7))
}

func TestTheLimitCountsWordsAndSpecialTokens(t *testing.T) {
	tokenizer := testTokenizer(t, nil)
	for _, text := range []string{"abc abc e\u0301<|im_end|>", "<think><|im_end|>a", "a"} {
		requireLimitIsExact(t, tokenizer, text, tokenizer.EncodeSpecial(text))
	}
}

func TestAHugePromptIsRefusedInLittleMemory(t *testing.T) {
	tokenizer := testTokenizer(t, nil)
	const size = 8 << 20
	for unit, maxAllocated := range map[string]uint64{
		"a":          size / 2,
		" ":          size / 2,
		"ab ":        size / 2,
		"<|im_end|>": size / 2,
		"\U0001d160": 4 * size, // three times as long once it is normalised
	} {
		text := strings.Repeat(unit, size/len(unit))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := tokenizer.EncodeUpTo(text, Whole(text), 100_000)
		runtime.ReadMemStats(&after)
		assert.EqualError(t, err, "the text has at least 100001 tokens")
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, maxAllocated, "%q", unit)
	}
}
