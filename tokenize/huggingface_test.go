//go:build models

package tokenize

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/unicode/rangetable"

	"prism/gguf"
)

// mixedText is a few megabytes of code and prose from the Go distribution, words in every script, and
// awkward spacing.
func mixedText(t testing.TB) string {
	goRoot, err := exec.CommandContext(t.Context(), "go", "env", "GOROOT").Output()
	require.NoError(t, err)
	var text strings.Builder
	globs := []string{"src/net/http/*.go", "src/testdata/Isaac*.txt", "doc/*.html", "src/unicode/*_test.go"}
	for _, pattern := range globs {
		paths, err := filepath.Glob(filepath.Join(strings.TrimSpace(string(goRoot)), pattern))
		require.NoError(t, err)
		for _, path := range paths {
			data, err := os.ReadFile(path)
			require.NoError(t, err)
			text.Write(data)
		}
	}
	known := rangetable.Assigned("9.0.0") // Hugging Face normalises by that version of Unicode
	random := rand.New(rand.NewPCG(1, 2))
	for _, name := range slices.Sorted(maps.Keys(unicode.Scripts)) {
		characters := []string{" "}
		rangetable.Visit(unicode.Scripts[name], func(r rune) {
			if unicode.Is(known, r) {
				characters = append(characters, string(r))
			}
		})
		for range 200 {
			text.WriteString(randomText(random, characters, 6) + randomText(random, fragments, 3))
		}
	}
	return text.String() + "<|im_start|>user\n<think> <|im_end|>\u0338"
}

type object = map[string]any

// huggingFaceFile describes a GGUF vocabulary as a tokenizer.json with the given steps before the merges.
func huggingFaceFile(metadata gguf.Metadata, normalizer any, steps ...any) any {
	vocabulary := map[string]int{}
	added := []object{}
	for id, token := range metadata[keyPrefix+"tokens"].([]string) {
		vocabulary[token] = id
		if metadata[keyPrefix+"token_type"].([]int32)[id] != int32(Normal) {
			added = append(added, object{
				"id": id, "content": token, "special": true,
				"single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
			})
		}
	}
	return object{
		"added_tokens":  added,
		"normalizer":    normalizer,
		"pre_tokenizer": object{"type": "Sequence", "pretokenizers": steps},
		"model":         object{"type": "BPE", "vocab": vocabulary, "merges": metadata[keyPrefix+"merges"]},
	}
}

func TestQwensVocabularyGivesTheIDsOfHuggingFace(t *testing.T) {
	python := os.Getenv("PRISM_TEST_PYTHON")
	if python == "" {
		t.Skip("PRISM_TEST_PYTHON is not set")
	}
	byteLevel := func(regex bool) any {
		return object{
			"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": regex,
		}
	}
	split := func(pre string) any {
		pattern := object{"Regex": patterns[pre][0]}
		return object{"type": "Split", "pattern": pattern, "behavior": "Isolated", "invert": false}
	}
	nfc := object{"type": "NFC"}
	digits := object{"type": "Digits", "individual_digits": true}
	text := mixedText(t)
	metadata := qwenMetadata(t)
	textPath := filepath.Join(t.TempDir(), "text")
	tokenizerPath := filepath.Join(t.TempDir(), "tokenizer.json")
	require.NoError(t, os.WriteFile(textPath, []byte(text), 0o600))
	for pre, file := range map[string]any{
		"qwen2":  huggingFaceFile(metadata, nfc, split("qwen2"), byteLevel(false)),
		"qwen35": huggingFaceFile(metadata, nfc, split("qwen35"), byteLevel(false)),
		"smollm": huggingFaceFile(metadata, nil, digits, byteLevel(true)),
	} {
		description, err := json.Marshal(file)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(tokenizerPath, description, 0o600))
		oracle := exec.CommandContext(t.Context(), python, "testdata/oracle.py", tokenizerPath, textPath)
		output, err := oracle.Output()
		require.NoError(t, err)
		var want []int32
		require.NoError(t, json.Unmarshal(output, &want))

		metadata[keyPrefix+"pre"] = pre
		tokenizer, err := New(metadata)
		require.NoError(t, err)
		got := tokenizer.EncodeSpecial(text)
		t.Logf("%s: %d bytes, %d tokens", pre, len(text), len(got))
		for i := range min(len(want), len(got)) {
			if want[i] != got[i] {
				t.Fatalf("%s: token %d: want %+q, got %+q",
					pre, i, tokenizer.Decode(want[i:][:20]), tokenizer.Decode(got[i:][:20]))
			}
		}
		require.Len(t, got, len(want))
	}
}

func BenchmarkEncodeMixed(b *testing.B) {
	tokenizer, text := loadQwen(b), mixedText(b)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		tokenizer.Encode(text)
	}
}
