package convert

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// maxPipelineBytes is needed because a stage takes far more memory than its shortest text.
const maxPipelineBytes = 64 << 10

// A pipeline is the normalizer, pre-tokenizer or post-processor of tokenizer.json, as a flat list.
type pipeline []*stage

// UnmarshalJSON implements json.Unmarshaler.
func (p *pipeline) UnmarshalJSON(text []byte) error {
	if len(text) > maxPipelineBytes {
		return fmt.Errorf("a normalizer, pre_tokenizer or post_processor is over the limit of %d KiB",
			maxPipelineBytes>>10)
	}
	var root *stage
	err := json.Unmarshal(text, &root)
	*p = root.flatten()
	return err
}

// A stage is one step of a pipeline, or a sequence of them.
type stage struct {
	Type          string   `json:"type"`
	Normalizers   []*stage `json:"normalizers"`
	PreTokenizers []*stage `json:"pretokenizers"`
	Processors    []*stage `json:"processors"`

	Pattern      struct{ Regex, String string } `json:"pattern"`
	Behavior     string                         `json:"behavior"`
	Invert       bool                           `json:"invert"`
	UseRegex     *bool                          `json:"use_regex"`
	PrefixSpace  bool                           `json:"add_prefix_space"`
	SingleDigits bool                           `json:"individual_digits"`

	Prepend       string `json:"prepend"`
	Content       string `json:"content"`
	Replacement   string `json:"replacement"`
	PrependScheme string `json:"prepend_scheme"`
	Split         *bool  `json:"split"`

	bertNormalizer

	Single []struct{ SpecialToken struct{ ID spelling } } `json:"single"`
}

func (s *stage) flatten() []*stage {
	if s == nil {
		return nil
	}
	if s.Type != "Sequence" {
		return []*stage{s}
	}
	var stages []*stage
	for _, inner := range slices.Concat(s.Normalizers, s.PreTokenizers, s.Processors) {
		stages = append(stages, inner.flatten()...)
	}
	return stages
}

// describe says what a pre-tokenizer does, in the terms of preNames. It is empty for one that they do not
// use.
func (s *stage) describe() string {
	switch {
	case s.Type == "Split" && (s.Behavior == "Isolated" || (s.Behavior == "Removed" && s.Invert)):
		return s.Pattern.Regex
	case s.Type == "Digits" && s.SingleDigits:
		return "digits"
	case s.Type == "ByteLevel" && !s.PrefixSpace && s.UseRegex != nil && !*s.UseRegex:
		return "bytes"
	case s.Type == "ByteLevel" && !s.PrefixSpace:
		return "gpt-2, bytes"
	}
	return ""
}

const (
	contractions = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?`
	whitespace   = `[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
)

// preNames maps a pre-tokenizer to the name by which GGUF files refer to it.
var preNames = map[string]string{
	contractions + `\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+` + whitespace + ", bytes":             "qwen2",
	contractions + `[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+` + whitespace + ", bytes": "qwen35",
	contractions + `\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+` + whitespace + ", bytes":        "llama-bpe",
	"gpt-2, bytes":         "gpt-2",
	"digits, gpt-2, bytes": "smollm",
}

// identify sets t.pre, or refuses a tokenizer that no name describes: a near miss would silently give other
// ids.
func (t *tokenizer) identify() error {
	if t.isWordPiece() {
		return t.checkWordPiece()
	}
	if t.isSentencePiece() {
		return t.identifySpaces()
	}
	var steps []string
	byteLevel := false
	for _, s := range t.PreTokenizer {
		steps = append(steps, s.describe())
		byteLevel = byteLevel || s.Type == "ByteLevel"
	}
	if t.Model.Type != "BPE" || !byteLevel {
		return errors.New("it is not WordPiece, byte-level BPE or SentencePiece BPE with byte fallback")
	}
	t.pre = preNames[strings.Join(steps, ", ")]
	if t.pre == "" {
		return errors.New("its pre_tokenizer is not that of Qwen2, Qwen3.5, Llama 3, SmolLM or GPT-2")
	}
	for _, s := range t.Normalizer {
		if s.Type != "NFC" || !strings.HasPrefix(t.pre, "qwen") {
			return fmt.Errorf("normalizer %.40q is not supported with the %s pre-tokenizer", s.Type, t.pre)
		}
	}
	return nil
}

// framing returns the tokens that the post-processor puts before and after a text.
func (t *tokenizer) framing() (before, after spelling) {
	for _, s := range t.PostProcessor {
		if len(s.Single) > 1 {
			return s.Single[0].SpecialToken.ID, s.Single[len(s.Single)-1].SpecialToken.ID
		}
	}
	return "", ""
}
