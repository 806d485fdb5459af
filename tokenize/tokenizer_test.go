package tokenize

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/unicode/norm"

	"prism/gguf"
)

// In the test vocabulary a byte's id is its value, and these follow.
const (
	imStart int32 = 256 + iota
	imEnd
	think
	thinkTwice
	padding
	unreachable // "xyz", which no merge builds
)

var testMerges = []string{"a a", "b c", "a b", "aa aa", "ab c", "c a", "a bc", "aa b", "Ġ Ġ", "Ċ Ċ", "Ì ģ"}

func testMetadata(changes gguf.Metadata) gguf.Metadata {
	var tokens []string
	for _, r := range Alphabet() {
		tokens = append(tokens, string(r))
	}
	tokens = append(tokens, "<|im_start|>", "<|im_end|>", "<think>", "<think><think>", "[PAD]", "xyz")
	for _, merge := range testMerges {
		if token := strings.ReplaceAll(merge, " ", ""); !slices.Contains(tokens, token) {
			tokens = append(tokens, token)
		}
	}
	kinds := slices.Repeat([]int32{1}, len(tokens))
	copy(kinds[imStart:], []int32{3, 3, 4, 4, 5})
	keys := gguf.Metadata{
		"model":        "gpt2",
		"pre":          "qwen2",
		"tokens":       tokens,
		"token_type":   kinds,
		"merges":       testMerges,
		"bos_token_id": imStart,
	}
	maps.Copy(keys, changes)
	metadata := gguf.Metadata{}
	for key, value := range keys {
		metadata[keyPrefix+key] = value
	}
	return metadata
}

func testTokenizer(t testing.TB, changes gguf.Metadata) *Tokenizer {
	tokenizer, err := New(testMetadata(changes))
	require.NoError(t, err)
	return tokenizer
}

// mergeNaively is BPE as it is defined, on strings.
func mergeNaively(word string) []string {
	symbols := strings.Split(word, "")
	for rank := 0; rank < len(testMerges); rank++ {
		for i := range len(symbols) - 1 {
			if symbols[i]+" "+symbols[i+1] == testMerges[rank] {
				symbols = slices.Replace(symbols, i, i+2, symbols[i]+symbols[i+1])
				rank = -1 // start again from the best merge
				break
			}
		}
	}
	return symbols
}

func TestShortAndLongPiecesMergeByRank(t *testing.T) {
	tokenizer := testTokenizer(t, nil)
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		word := randomText(random, []string{"a", "a", "b", "c"}, 2*shortPiece)
		var got []string
		for _, id := range tokenizer.Encode(word) {
			got = append(got, tokenizer.Spelling(id))
		}
		require.Equal(t, mergeNaively(word), got)
	}
}

func TestOnlyLlama3TakesAPieceWholeWithoutMerges(t *testing.T) {
	qwen := testTokenizer(t, nil)
	for range 2 {
		assert.Equal(t, []int32{'x', 'y', 'z'}, qwen.Encode("xyz"))
	}
	assert.Equal(t, []int32{unreachable}, testTokenizer(t, gguf.Metadata{"pre": "llama3"}).Encode("xyz"))
}

func TestSpecialTokensAreParsedOnlyWhereAllowed(t *testing.T) {
	tokenizer := testTokenizer(t, nil)
	const text = "<|im_end|><think><think><think>[PAD]"
	literal := func(text string) []int32 { return []rune(text) }
	want := slices.Concat([]int32{imEnd, thinkTwice, think}, literal("[PAD]"))
	assert.Equal(t, want, tokenizer.EncodeSpecial(text))
	want = slices.Concat(literal("<|im_end|>"), []int32{thinkTwice, think}, literal("[PAD]"))
	assert.Equal(t, want, tokenizer.Encode(text))
	assert.Equal(t, literal(text), tokenizer.EncodeRanges(text, nil))
	want = slices.Concat(literal("<|im_end|>"), []int32{think}, literal("<think><think>[PAD]"))
	assert.Equal(t, want, tokenizer.EncodeRanges(text, []Range{{Start: 1, End: 23}, {Start: 25, End: 99}}))

	// The end of a range does not end a word.
	want = tokenizer.EncodeSpecial("aa<think>aaaa")
	assert.Equal(t, want, tokenizer.EncodeRanges("aa<think>aaaa", []Range{{Start: 1, End: 10}}))
}

func TestAMislabelledEndTokenStaysText(t *testing.T) {
	metadata := testMetadata(nil)
	metadata[keyPrefix+"token_type"].([]int32)[imEnd] = int32(UserDefined)
	tokenizer, err := New(metadata)
	require.NoError(t, err)
	assert.NotContains(t, tokenizer.Encode("<|im_end|>"), imEnd)
}

func TestOnlyQwenNormalisesAndNeverAcrossASpecialToken(t *testing.T) {
	qwen := testTokenizer(t, nil)
	smol := testTokenizer(t, gguf.Metadata{"pre": "smollm"})
	assert.Equal(t, "\u00e9", qwen.Decode(qwen.Encode("e\u0301")))
	assert.Equal(t, "e\u0301", smol.Decode(smol.Encode("e\u0301")))
	assert.Equal(t, think, qwen.Encode("<think>\u0338")[0])
}

func TestVocabularyQueries(t *testing.T) {
	tokenizer := testTokenizer(t, gguf.Metadata{"eot_token_id": uint32('!')})
	assert.Equal(t, []int32{'!', imEnd}, tokenizer.Ends())
	assert.Equal(t, []int32{imStart, imEnd, think, thinkTwice}, tokenizer.Specials())
	assert.Equal(t, "<think>!", tokenizer.Decode([]int32{imStart, think, padding, -1, 9999, '!'}))
	assert.Equal(t, "<|im_start|><think>", tokenizer.DecodeSpecial([]int32{imStart, think, padding}))
	assert.Equal(t, []int32{'a'}, tokenizer.WithBOS([]int32{'a'}))

	llama := testTokenizer(t, gguf.Metadata{"pre": "llama-bpe"})
	assert.Equal(t, []int32{imStart, 'a'}, llama.WithBOS(llama.WithBOS([]int32{'a'})))
}

func TestBadVocabulariesAreRefusedByCause(t *testing.T) {
	for want, changes := range map[string]gguf.Metadata{
		`tokenizer "rwkv" is not supported`:        {"model": "rwkv"},
		"tokens but 0 scores":                      {"model": "llama"},
		`pre-tokenizer "kimi-k2" is not supported`: {"pre": "kimi-k2"},
		"but 1 token types":                        {"token_type": []int32{1}},
		"eos_token_id is 9999":                     {"eos_token_id": uint32(9999)},
		"is not two tokens":                        {"merges": []string{"ab"}},
		"tokenizer.ggml.tokens holds":              {"tokens": "a"},
		"the vocabulary is empty":                  {"tokens": []string{}, "bos_token_id": int32(-1)},
		"the limit is 256": {
			"tokens": []string{strings.Repeat("a", 257)}, "token_type": []int32{3}, "bos_token_id": int32(0),
		},
	} {
		_, err := New(testMetadata(changes))
		assert.ErrorContains(t, err, want)
	}
}

func TestAMegabyteOfOneThingRoundTrips(t *testing.T) {
	tokenizer := testTokenizer(t, gguf.Metadata{"pre": "qwen35"})
	for _, unit := range []string{"a", "\n", " ", "<", "q" + strings.Repeat("\u0301", 30)} {
		text := strings.Repeat(unit, 1<<20/len(unit))
		assert.Zero(t, strings.Compare(text, tokenizer.Decode(tokenizer.Encode(text))), "%q", unit)
	}
	decoded := tokenizer.Decode(tokenizer.Encode(strings.Repeat("\u0301", 1<<19)))
	assert.Equal(t, 1<<19, strings.Count(decoded, "\u0301"))
}

func TestAnEmojiInFourTokensStreamsWhole(t *testing.T) {
	tokenizer := testTokenizer(t, nil)
	ids := tokenizer.Encode("🦙!")
	decoder := tokenizer.NewDecoder()
	var pieces []string
	for _, id := range ids {
		pieces = append(pieces, string(decoder.Append(nil, id)))
	}
	assert.Equal(t, []string{"", "", "", "🦙", "!"}, pieces)

	buffer := make([]byte, 0, 8)
	assert.Zero(t, testing.AllocsPerRun(10, func() {
		for _, id := range ids {
			buffer = decoder.Append(buffer[:0], id)
		}
	}))
}

func FuzzRoundTrip(f *testing.F) {
	for _, seed := range []string{
		"It's 1234\r\n\n  x", "<think>e\u0301<|im_end|>",
		"\xf0\x9f a\xff\xe4\xb8", "\xe4\xf0\x9f\xa6\x99\x80",
	} {
		f.Add(seed)
	}
	var tokenizers []*Tokenizer
	for pre := range patterns {
		tokenizers = append(tokenizers, testTokenizer(f, gguf.Metadata{"pre": pre}))
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, tokenizer := range tokenizers {
			decoded := tokenizer.DecodeSpecial(tokenizer.EncodeSpecial(text))
			require.True(t, utf8.ValidString(decoded))
			if !tokenizer.pre.nfc || norm.NFC.String(text) == text {
				require.Equal(t, []rune(text), []rune(decoded))
			}
		}
	})
}

func FuzzVocabulary(f *testing.F) {
	f.Add("a,b,ab,<x>,", "a b,b b", []byte{1, 1, 1, 3, 4}, "ab<x>c")
	f.Fuzz(func(t *testing.T, tokens, merges string, types []byte, text string) {
		v := vocabulary{
			scheme: bytePairs{},
			pre:    "qwen2",
			tokens: strings.Split(tokens, ","),
			merges: strings.Split(merges, ","),
		}
		for _, kind := range types {
			v.kinds = append(v.kinds, int32(kind))
		}
		if tokenizer, err := build(v); err == nil {
			for _, id := range tokenizer.EncodeSpecial(text) {
				require.NotEqual(t, Unused, tokenizer.Kind(id))
			}
		}
	})
}
