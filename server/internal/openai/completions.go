package openai

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"

	"prism/chat"
	"prism/server/internal/wire"
)

type completionFields struct {
	generationFields
	Prompt           prompt `json:"prompt"`
	LogProbs         *int   `json:"logprobs"`
	AddSpecialTokens *bool  `json:"add_special_tokens"`
}

func decodeCompletion(body []byte) (wire.Request, wire.Reply, error) {
	var fields completionFields
	if err := decodeFields(body, &fields); err != nil {
		return wire.Request{}, nil, err
	}
	request, err := fields.request()
	if err != nil {
		return wire.Request{}, nil, err
	}
	request.Raw = &wire.Prompt{
		Text:   fields.Prompt.text,
		NoBOS:  isFalse(fields.AddSpecialTokens),
		Tokens: fields.Prompt.tokens,
	}
	if fields.LogProbs != nil {
		request.Options.LogProbs = true
		request.Options.TopLogProbs = *fields.LogProbs
	}
	choices := &textChoices{
		logProbs: request.Options.LogProbs,
		offset:   utf8.RuneCountInString(fields.Prompt.text),
	}
	return request, newReply(&fields.generationFields, choices), nil
}

// A prompt is a text or token ids, either of which may come as the only element of a list.
type prompt struct {
	text   string
	tokens []int32
}

func (p *prompt) UnmarshalJSON(data []byte) error {
	// The first element tells the form, which spares a long list a failed attempt at each.
	inner := bytes.TrimLeft(data[1:], " \t\r\n")
	var ok bool
	switch {
	case data[0] == '"':
		ok = json.Unmarshal(data, &p.text) == nil
	case bytes.HasPrefix(inner, []byte(`"`)):
		ok = unmarshalOnlyElement(data, &p.text)
	case bytes.HasPrefix(inner, []byte("[")):
		ok = unmarshalOnlyElement(data, &p.tokens)
	default:
		ok = json.Unmarshal(data, &p.tokens) == nil
	}
	if !ok {
		return wire.BadRequest("prompt",
			"prompt must be one string or one list of token ids; send parallel requests for more")
	}
	return nil
}

// unmarshalOnlyElement reads a list of one. An array skips what it has no room for, at no cost in memory.
func unmarshalOnlyElement[T any](list []byte, element *T) (ok bool) {
	var elements [2]*T
	elements[0] = element
	return json.Unmarshal(list, &elements) == nil && elements[1] == nil
}

// textChoices words the choices of a text completion.
type textChoices struct {
	logProbs bool
	offset   int // of the next token, in characters from the start of the prompt
}

func (*textChoices) names() (idPrefix, whole, chunk string) {
	return "cmpl-", "text_completion", "text_completion"
}

func (t *textChoices) choice(d delta, finish chat.Finish, vocabulary wire.Vocabulary) any {
	choice := object{
		"index":         0,
		"text":          d.Content,
		"finish_reason": nullable(string(finish)),
		"logprobs":      nil,
	}
	if t.logProbs {
		choice["logprobs"] = t.wordLogProbs(d.tokens, vocabulary)
	}
	return choice
}

func (t *textChoices) wordLogProbs(tokens []chat.Token, vocabulary wire.Vocabulary) object {
	spellings := make([]string, len(tokens))
	logProbs := make([]float32, len(tokens))
	tops := make([]object, len(tokens))
	offsets := make([]int, len(tokens))
	for i, token := range tokens {
		spellings[i] = spell(token.Token, vocabulary)
		logProbs[i] = token.LogProb.LogProb
		tops[i] = object{}
		for _, alternative := range token.Top {
			tops[i][spell(alternative.Token, vocabulary)] = alternative.LogProb
		}
		offsets[i] = t.offset
		for _, b := range vocabulary.Bytes(token.Token) {
			if utf8.RuneStart(b) {
				t.offset++
			}
		}
	}
	return object{
		"tokens":         spellings,
		"token_logprobs": logProbs,
		"top_logprobs":   tops,
		"text_offset":    offsets,
	}
}

// spell returns a token's text. As at OpenAI, part of a character is written as bytes, so that it stays a
// distinct key.
func spell(id int32, vocabulary wire.Vocabulary) string {
	spelling := vocabulary.Spelling(id)
	if utf8.ValidString(spelling) {
		return spelling
	}
	return `bytes:\x` + strings.ReplaceAll(fmt.Sprintf("% x", spelling), " ", `\x`)
}
