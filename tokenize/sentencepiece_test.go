package tokenize

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/gguf"
)

// scoredTokenizer has three special tokens, one for each byte, and the pieces with their scores.
func scoredTokenizer(t *testing.T, pieces map[string]float32, changes gguf.Metadata) *Tokenizer {
	tokens := []string{"<unk>", "<s>", "</s>"}
	kinds := []int32{2, 3, 3}
	for b := range 256 {
		tokens = append(tokens, fmt.Sprintf("<0x%02X>", b))
		kinds = append(kinds, 6)
	}
	scores := make([]float32, len(tokens))
	for _, piece := range slices.Sorted(maps.Keys(pieces)) {
		tokens = append(tokens, piece)
		kinds = append(kinds, 1)
		scores = append(scores, pieces[piece])
	}
	keys := gguf.Metadata{
		"model": "llama", "tokens": tokens, "token_type": kinds, "scores": scores, "bos_token_id": int32(1),
	}
	maps.Copy(keys, changes)
	return testTokenizer(t, keys)
}

func spellings(tokenizer *Tokenizer, text string) string {
	var all []string
	for _, id := range tokenizer.EncodeSpecial(text) {
		all = append(all, tokenizer.Spelling(id))
	}
	return strings.Join(all, "|")
}

func TestSentencePieceMergesByScore(t *testing.T) {
	pieces := map[string]float32{
		"▁": -9, "a": -9, "b": -9, "c": -9, "é": -9, "ab": -2, "bc": -1, "ca": -2, "▁a": -3, "éé": -1,
	}
	tokenizer := scoredTokenizer(t, pieces, nil)
	for text, want := range map[string]string{
		"":       "",
		"abc":    " a|bc",
		"cab":    " |ca|b", // the leftmost of equals
		"ééé":    " |éé|é",
		"ü\n":    " |\xc3|\xbc|\n",
		"a</s>a": " a|</s>| a",
		"a▁a":    " a| a",
	} {
		assert.Equal(t, want, spellings(tokenizer, text))
	}
	assert.Greater(t, tokenizer.Encode("c")[1], int32(258), "a piece comes before the byte's token")

	ids := tokenizer.WithBOS(tokenizer.Encode(" a ü"))
	assert.Equal(t, int32(1), ids[0])
	assert.Equal(t, " a ü", tokenizer.Decode(ids))
	decoder := tokenizer.NewDecoder()
	assert.Equal(t, " a", string(decoder.Append(nil, tokenizer.Encode("a")[0])))

	unprefixed := scoredTokenizer(t, pieces, gguf.Metadata{"add_space_prefix": false})
	assert.Equal(t, "a| a", spellings(unprefixed, "a a"))
	assert.Equal(t, " a", unprefixed.Decode(unprefixed.Encode(" a")))
}

func TestGemmaMergesByListAndKeepsLineFeedsApart(t *testing.T) {
	pieces := map[string]float32{"▁": 0, "é": 0, "▁é": 0, "éé": 0, "é\n": 0, "\n\n\n": 0}
	changes := gguf.Metadata{"model": "gemma4", "merges": []string{"é \n", "▁ é", "é é"}}
	tokenizer := scoredTokenizer(t, pieces, changes)
	assert.Equal(t, "éé| é|é|\n|é|\n\n\n|\xc3|\xbc", spellings(tokenizer, "éé éé\né\n\n\nü"))
}

func TestSentencePieceMergesInChunksAsItDoesWhole(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	characters := []string{"a", "é", "中", "𐐀"}
	for range 20 {
		pieces := map[string]float32{"é": 0, "中": 0, "𐐀": 0}
		for range 40 {
			pieces[randomText(random, characters, 3)] = -float32(random.IntN(10))
		}
		tokenizer := scoredTokenizer(t, pieces, gguf.Metadata{"add_space_prefix": false})
		text := randomText(random, append(characters, "🦙"), 2*chunkBytes) + strings.Repeat("𐐀a", 900)
		want := tokenizer.merges.apply(nil, text, new(mergeScratch))
		requireLimitIsExact(t, tokenizer, text, want)
		require.Equal(t, text, tokenizer.Decode(want))
	}
}
