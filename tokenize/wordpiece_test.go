package tokenize

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/gguf"
)

func newWordPiece(t *testing.T, lowercase bool) *Tokenizer {
	tokens := strings.Fields("[UNK] [CLS] [SEP] ▁a a ▁un ▁una able ble ▁cafe ▁Café ▁$ ▁— ▁東 ▁京 ▁i s ▁ᄒ ᅡ")
	kinds := make([]int32, len(tokens))
	copy(kinds, []int32{int32(Control), int32(Control), int32(Control)})
	tokenizer, err := New(gguf.Metadata{
		keyPrefix + "model":                "bert",
		keyPrefix + "tokens":               tokens,
		keyPrefix + "token_type":           kinds,
		keyPrefix + "unknown_token_id":     uint32(0),
		keyPrefix + "bos_token_id":         uint32(1),
		keyPrefix + "seperator_token_id":   uint32(2), //nolint:misspell // GGUF spells it so
		keyPrefix + "normalizer.lowercase": lowercase,
	})
	require.NoError(t, err)
	return tokenizer
}

func TestWordPieceSpellsWordsWithTheLongestTokens(t *testing.T) {
	tokenizer := newWordPiece(t, true)
	for text, want := range map[string]string{
		"unable":                 " una|ble",
		"unables a":              " una|ble|s| a",
		"unablex a":              "[UNK]| a",
		"CAFÉ cafe\u0301 İ":      " cafe| cafe| i",
		"a$a—a":                  " a| $| a| —| a",
		"a東京a":                   " a| 東| 京| a",
		"a\u200b\x00\xffa\v\va":  " a|a|a",
		"\ta\u00a0a\u2003a\r\n":  " a| a| a",
		"하":                      " ᄒ|ᅡ",
		"[SEP]":                  "[UNK]|[UNK]|[UNK]",
		strings.Repeat("a", 100): " a" + strings.Repeat("|a", 99),
		strings.Repeat("a", 101): "[UNK]",
	} {
		var pieces []string
		for _, id := range tokenizer.Encode(text) {
			pieces = append(pieces, tokenizer.Spelling(id))
		}
		assert.Equal(t, want, strings.Join(pieces, "|"), "%q", text)
	}
	assert.Equal(t, "unable a", tokenizer.Decode(tokenizer.WithBOS(tokenizer.Encode("Unable a"))))
	assert.Len(t, tokenizer.EncodeStart(strings.Repeat("a ", 100), nil, 5), 6)
}

func TestCasedWordPieceKeepsCapitalsAndAccents(t *testing.T) {
	tokenizer := newWordPiece(t, false)
	assert.Equal(t, "Café cafe[UNK]", tokenizer.DecodeSpecial(tokenizer.Encode("Café cafe café")))
}
