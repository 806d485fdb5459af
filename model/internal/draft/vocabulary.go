package draft

import (
	"errors"
	"fmt"

	"prism/gguf"
	"prism/internal/arch"
	"prism/tokenize"
)

// CompareVocabularies requires every ordinary token to have the same id in both. Special ones and padding may
// differ, as they do within a family of models: that costs a wrong guess at worst.
func CompareVocabularies(own, drafter gguf.Metadata) error {
	ownTokens, ownErr := ordinaryTokens(own)
	drafterTokens, drafterErr := ordinaryTokens(drafter)
	if err := errors.Join(ownErr, drafterErr); err != nil {
		return err
	}
	describe := func(tokens []string, id int) string {
		if id >= len(tokens) || tokens[id] == "" {
			return "no text"
		}
		return fmt.Sprintf("%.40q", tokens[id])
	}
	for id := range max(len(ownTokens), len(drafterTokens)) {
		if id < min(len(ownTokens), len(drafterTokens)) && ownTokens[id] == drafterTokens[id] {
			continue
		}
		if ours, theirs := describe(ownTokens, id), describe(drafterTokens, id); ours != theirs {
			return fmt.Errorf("its vocabulary differs: token %d is %s there and %s in the model; "+
				"choose a small model of the same family", id, theirs, ours)
		}
	}
	return nil
}

// ordinaryTokens returns the spelling of each token, which is empty for special ones and padding.
func ordinaryTokens(metadata gguf.Metadata) ([]string, error) {
	keys := &arch.Keys{Metadata: metadata, Prefix: "tokenizer.ggml."}
	spellings := arch.Required[[]string](keys, "tokens")
	kinds := arch.Optional[[]int32](keys, "token_type", nil)
	ordinary := make([]string, len(spellings))
	for id, spelling := range spellings {
		if id >= len(kinds) || tokenize.Kind(kinds[id]) == tokenize.Normal {
			ordinary[id] = spelling
		}
	}
	return ordinary, keys.Err
}
