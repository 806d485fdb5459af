package convert

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"prism/gguf"
)

// tokenizer.json holds a SentencePiece model as BPE, with a merge for each way to split a token in two, in
// the order of the tokens' scores. A GGUF holds the scores.

const (
	spaceMark = "▁"
	byteToken = 6 // in tokenizer.ggml.token_type
)

var byteSpelling = regexp.MustCompile(`^<0x[0-9A-F]{2}>$`)

// isSentencePiece reports whether characters without a token fall back on tokens for their bytes.
func (t *tokenizer) isSentencePiece() bool { return t.Model.Type == "BPE" && t.Model.ByteFallback }

// identifySpaces sets t.spacePrefix, or refuses a pipeline that does more than mark spaces.
func (t *tokenizer) identifySpaces() error {
	marksSpaces := false
	for _, s := range slices.Concat(t.Normalizer, t.PreTokenizer) {
		switch {
		case s.Type == "Prepend" && s.Prepend == spaceMark:
			t.spacePrefix = true
		case s.Type == "Replace" && s.Pattern.String == " " && s.Content == spaceMark:
			marksSpaces = true
		case s.Type == "Metaspace" && s.Replacement == spaceMark && s.Split != nil && !*s.Split:
			marksSpaces = true
			t.spacePrefix = s.PrependScheme != "never"
		default:
			return fmt.Errorf("its step %.40q is not supported with SentencePiece", s.Type)
		}
	}
	if !marksSpaces {
		return errors.New("it falls back on bytes as SentencePiece does, but does not mark spaces with ▁")
	}
	return nil
}

// toSentencePiece turns the keys of a BPE vocabulary into those of a scored one.
func (t *tokenizer) toSentencePiece(
	keys gguf.Metadata,
	tokens []string,
	types []int32,
	merges []string,
) error {
	ids := map[string]int{}
	for id, token := range tokens {
		switch {
		case types[id] == userDefinedToken: // these are matched in the text as it is
			tokens[id] = strings.ReplaceAll(token, spaceMark, " ")
		case types[id] != normalToken:
		case byteSpelling.MatchString(token):
			types[id] = byteToken
		default:
			ids[token] = id
		}
	}
	scores := make([]float32, len(tokens))
	listed := map[string]bool{}
	for rank, merge := range merges {
		listed[merge] = true
		if id, ok := ids[strings.Replace(merge, " ", "", 1)]; ok && scores[id] == 0 {
			scores[id] = -float32(1 + rank)
		}
	}
	for id, token := range tokens {
		if types[id] == normalToken && lacksMerge(token, ids, listed) {
			return fmt.Errorf("its merges are not SentencePiece's: one that makes %.40q is missing", token)
		}
	}
	delete(keys, "merges")
	keys["model"] = "llama"
	keys["pre"] = "default"
	keys["scores"] = scores
	keys["add_space_prefix"] = t.spacePrefix
	return nil
}

// lacksMerge reports whether scores would join two tokens into this one although no merge does.
func lacksMerge(token string, ids map[string]int, listed map[string]bool) bool {
	for cut := range token {
		_, hasLeft := ids[token[:cut]]
		if !hasLeft {
			continue
		}
		if _, hasRight := ids[token[cut:]]; hasRight && !listed[token[:cut]+" "+token[cut:]] {
			return true
		}
	}
	return false
}
