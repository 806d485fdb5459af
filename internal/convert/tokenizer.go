package convert

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"prism/gguf"
)

// Values of tokenizer.ggml.token_type.
const (
	normalToken      = 1
	controlToken     = 3
	userDefinedToken = 4
	unusedToken      = 5
)

// tokenizer joins tokenizer.json, tokenizer_config.json and chat_template.jinja.
type tokenizer struct {
	Model struct {
		Type   string          `json:"type"`
		Vocab  json.RawMessage `json:"vocab"`
		Merges json.RawMessage `json:"merges"`

		ByteFallback bool `json:"byte_fallback"`
		wordPieceSettings
	} `json:"model"`
	Added         []addedToken `json:"added_tokens"`
	Normalizer    pipeline     `json:"normalizer"`
	PreTokenizer  pipeline     `json:"pre_tokenizer"`
	PostProcessor pipeline     `json:"post_processor"`

	settings struct {
		Added    map[int]addedToken `json:"added_tokens_decoder"`
		BOS      spelling           `json:"bos_token"`
		EOS      spelling           `json:"eos_token"`
		Padding  spelling           `json:"pad_token"`
		AddBOS   bool               `json:"add_bos_token"`
		Template templates          `json:"chat_template"`
	}
	pre         string
	spacePrefix bool // of SentencePiece
}

type addedToken struct {
	ID      int    `json:"id"`
	Content string `json:"content"`
	Special bool   `json:"special"`
}

// A spelling is a token's text, written as a string or as an added token.
type spelling string

// UnmarshalJSON implements json.Unmarshaler.
func (s *spelling) UnmarshalJSON(text []byte) error {
	if text[0] != '{' {
		return json.Unmarshal(text, (*string)(s))
	}
	var token addedToken
	err := json.Unmarshal(text, &token)
	*s = spelling(token.Content)
	return err
}

// templates are written as one string, or as a list with the entries "default" and "tool_use".
type templates struct{ usual, toolUse string }

// UnmarshalJSON implements json.Unmarshaler.
func (t *templates) UnmarshalJSON(text []byte) error {
	if text[0] != '[' {
		return json.Unmarshal(text, &t.usual)
	}
	var list []struct{ Name, Template string }
	err := json.Unmarshal(text, &list)
	for _, entry := range list {
		switch entry.Name {
		case "default":
			t.usual = entry.Template
		case "tool_use":
			t.toolUse = entry.Template
		}
	}
	return err
}

func readTokenizer(dir string) (*tokenizer, error) {
	t := &tokenizer{}
	if err := readJSON(dir, tokenizerFile, t); err != nil {
		return nil, fmt.Errorf("cannot read the tokenizer: %w", err)
	}
	if err := t.identify(); err != nil {
		return nil, fmt.Errorf("%s: %w", tokenizerFile, err)
	}
	if err := optional(readJSON(dir, TokenizerConfigFile, &t.settings)); err != nil {
		return nil, err
	}
	text, err := readText(dir, templateFile)
	if err == nil {
		t.settings.Template.usual = strings.ReplaceAll(string(text), "\r\n", "\n")
	}
	return t, optional(err)
}

func (t *tokenizer) addMetadata(metadata gguf.Metadata, model *config, stops tokenIDs) error {
	tokens, types, err := t.tokens(model.Vocabulary)
	if err != nil {
		return fmt.Errorf("%s: %w", tokenizerFile, err)
	}
	if t.isWordPiece() {
		return t.addWordPieceMetadata(metadata, model, tokens, types)
	}
	merges, err := t.merges()
	if err != nil {
		return fmt.Errorf("%s: %w", tokenizerFile, err)
	}
	before, after := t.framing()
	keys := gguf.Metadata{
		"model":         "gpt2",
		"pre":           t.pre,
		"tokens":        tokens,
		"token_type":    types,
		"merges":        merges,
		"add_bos_token": before != "" || t.settings.AddBOS,
		"add_eos_token": after != "",
	}
	if t.isSentencePiece() {
		if err := t.toSentencePiece(keys, tokens, types, merges); err != nil {
			return fmt.Errorf("%s: %w", tokenizerFile, err)
		}
	}
	// assign gives the keys, in turn, the ids of the token with this text and of the others.
	assign := func(text spelling, others []int, names ...string) {
		var taken []int
		for _, id := range slices.Concat([]int{slices.Index(tokens, string(text))}, others) {
			usable := id >= 0 && id < len(tokens) && !slices.Contains(taken, id)
			if usable && len(taken) < len(names) {
				keys[names[len(taken)]] = uint32(id)
				taken = append(taken, id)
			}
		}
	}
	assign(cmp.Or(before, t.settings.BOS), model.BOS, "bos_token_id")
	assign(cmp.Or(after, t.settings.EOS), slices.Concat(stops, model.EOS),
		"eos_token_id", "eot_token_id", "eom_token_id")
	assign(t.settings.Padding, nil, "padding_token_id")
	for key, value := range keys {
		metadata["tokenizer.ggml."+key] = value
	}
	if usual := t.settings.Template.usual; usual != "" {
		metadata["tokenizer.chat_template"] = usual
	}
	if toolUse := t.settings.Template.toolUse; toolUse != "" {
		metadata["tokenizer.chat_templates"] = []string{"tool_use"}
		metadata["tokenizer.chat_template.tool_use"] = toolUse
	}
	return nil
}

// tokens lists one token for each row of the embedding. Added tokens without a row are dropped: the model
// cannot read them.
func (t *tokenizer) tokens(count int) (tokens []string, types []int32, err error) {
	var vocabulary map[string]int
	if err := json.Unmarshal(t.Model.Vocab, &vocabulary); err != nil || len(vocabulary) == 0 {
		return nil, nil, errors.New("model.vocab is not a map from tokens to ids")
	}
	tokens = make([]string, count)
	types = make([]int32, count)
	for text, id := range vocabulary {
		if id < 0 || id >= count || types[id] != 0 {
			return nil, nil, fmt.Errorf("token id %d is used twice or is outside the vocab_size of %d",
				id, count)
		}
		tokens[id] = text
		types[id] = normalToken
	}
	add := func(id int, token addedToken) {
		if id < 0 || id >= count {
			return
		}
		tokens[id] = token.Content
		types[id] = userDefinedToken
		// Some models leave markers of their chat format unflagged.
		looksSpecial := strings.HasPrefix(token.Content, "<|") && strings.HasSuffix(token.Content, "|>")
		if token.Special || looksSpecial {
			types[id] = controlToken
		}
	}
	for id, token := range t.settings.Added {
		add(id, token)
	}
	for _, token := range t.Added {
		add(token.ID, token)
	}
	for id := range tokens {
		if tokens[id] == "" {
			tokens[id] = fmt.Sprintf("[PAD%d]", id)
			types[id] = unusedToken
		}
	}
	return tokens, types, nil
}

// merges reads either form of the list: "left right", or ["left", "right"].
func (t *tokenizer) merges() ([]string, error) {
	var pairs [][2]string
	var merges []string
	if json.Unmarshal(t.Model.Merges, &pairs) != nil {
		err := json.Unmarshal(t.Model.Merges, &merges)
		return merges, err
	}
	for _, pair := range pairs {
		merges = append(merges, pair[0]+" "+pair[1])
	}
	return merges, nil
}
