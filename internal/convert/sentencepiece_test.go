package convert

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/gguf"
	"prism/tokenize"
)

func sentencePieceFolder(t *testing.T, normalizer, preTokenizer object, merges ...string) folder {
	vocabulary := object{"<0x21>": 0, "▁": 1, "a": 2, "b": 3, "▁a": 4, "ab": 5, "▁ab": 6}
	f := copyModel(t, "llama3")
	f.set(tokenizerFile, object{
		"model":         object{"type": "BPE", "byte_fallback": true, "vocab": vocabulary, "merges": merges},
		"normalizer":    normalizer,
		"pre_tokenizer": preTokenizer,
	})
	return f
}

func metaspace(scheme string) object {
	return object{"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": false}
}

func TestSentencePieceInEitherForm(t *testing.T) {
	merges := []string{"a b", "▁ a", "▁ ab", "▁a b"}
	normalizer := object{"type": "Sequence", "normalizers": []object{
		{"type": "Prepend", "prepend": "▁"},
		{"type": "Replace", "pattern": object{"String": " "}, "content": "▁"},
	}}
	for _, c := range []struct {
		folder folder
		want   []int32
	}{
		{sentencePieceFolder(t, normalizer, nil, merges...), []int32{6, 4, 0}},
		{sentencePieceFolder(t, nil, metaspace("first"), merges...), []int32{6, 4, 0}},
		{sentencePieceFolder(t, nil, metaspace("never"), merges...), []int32{5, 4, 0}},
	} {
		tokenizer, err := tokenize.New(c.folder.open(gguf.F16).Metadata)
		require.NoError(t, err)
		assert.Equal(t, c.want, tokenizer.Encode("ab a!"))
		assert.Equal(t, "ab a!", tokenizer.Decode(c.want))
	}
}

func TestSentencePieceThatScoresCannotHoldIsRefused(t *testing.T) {
	for want, f := range map[string]folder{
		`one that makes "▁ab"`: sentencePieceFolder(t, nil, metaspace("first"), "a b", "▁ a", "▁ ab"),
		`step "NFKC"`:          sentencePieceFolder(t, object{"type": "NFKC"}, metaspace("first")),
		"does not mark spaces": sentencePieceFolder(t, nil, nil),
	} {
		err := Convert(t.Context(), f.dir, filepath.Join(t.TempDir(), "out.gguf"), gguf.F16, Options{})
		assert.ErrorContains(t, err, want)
	}
}
