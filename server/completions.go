package server

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"

	"prism/chat"
	"prism/tokenize"
)

type completionRequest struct {
	generation
	Prompt   prompt `json:"prompt"`
	LogProbs *int   `json:"logprobs"`
	Echo     bool   `json:"echo"`
	Suffix   string `json:"suffix"`
	BestOf   int    `json:"best_of"`
}

// A prompt is a text or token ids, either of which may come as the only element of a list.
type prompt struct {
	text   string
	tokens []int32
}

func (p *prompt) UnmarshalJSON(data []byte) error {
	var texts oneOrMany[string]
	var lists [][]int32
	// The first element tells the form, which spares a long list a failed attempt at each.
	switch first := bytes.TrimLeft(data[1:], " \t\r\n"); {
	case data[0] == '"' || bytes.HasPrefix(first, []byte(`"`)):
		if json.Unmarshal(data, &texts) == nil && len(texts) == 1 {
			p.text = texts[0]
			return nil
		}
	case bytes.HasPrefix(first, []byte("[")):
		if json.Unmarshal(data, &lists) == nil && len(lists) == 1 {
			p.tokens = lists[0]
			return nil
		}
	case json.Unmarshal(data, &p.tokens) == nil:
		return nil
	}
	return badRequest("prompt", "prompt must be one string or one list of token ids; send parallel requests for more")
}

func (s *Server) completions(x *exchange) error {
	var body completionRequest
	if err := x.decode(&body); err != nil {
		return err
	}
	if body.Echo || body.Suffix != "" || body.BestOf > 1 {
		return badRequest("", "echo, suffix and best_of are not supported")
	}
	options, err := body.options(s.options.Defaults)
	if err != nil {
		return err
	}
	options.LogProbs = body.LogProbs != nil
	override(&options.TopLogProbs, body.LogProbs)
	tokens := body.Prompt.tokens
	if tokens == nil {
		tokens = s.tokenizer.WithBOS(s.tokenizer.EncodeSpecial(body.Prompt.text))
	}
	request, err := s.assistant.PrepareRaw(tokens, options)
	if err != nil {
		return err
	}
	words := &textDialect{tokenizer: s.tokenizer, logProbs: options.LogProbs, offset: utf8.RuneCountInString(body.Prompt.text)}
	return s.generate(x, request, &body.generation, words)
}

type textDialect struct {
	tokenizer *tokenize.Tokenizer
	logProbs  bool
	offset    int // in characters, from the start of the prompt
}

func (*textDialect) names() (idPrefix, whole, chunk string) {
	return "cmpl-", "text_completion", "text_completion"
}

func (t *textDialect) choice(d delta, finish chat.Finish) any {
	choice := object{"index": 0, "text": d.Content, "finish_reason": nullable(string(finish)), "logprobs": nil}
	if !t.logProbs {
		return choice
	}
	n := len(d.tokens)
	spellings, logProbs, tops, offsets := make([]string, n), make([]float32, n), make([]object, n), make([]int, n)
	for i, token := range d.tokens {
		spellings[i], logProbs[i], tops[i], offsets[i] = t.spell(token.Token), token.LogProb.LogProb, object{}, t.offset
		for _, alternative := range token.Top {
			tops[i][t.spell(alternative.Token)] = alternative.LogProb
		}
		for _, b := range t.tokenizer.Bytes(token.Token) {
			if utf8.RuneStart(b) {
				t.offset++
			}
		}
	}
	choice["logprobs"] = object{"tokens": spellings, "token_logprobs": logProbs, "top_logprobs": tops, "text_offset": offsets}
	return choice
}

// spell returns a token's text. As at OpenAI, part of a character is written as bytes, so that it stays a
// distinct key.
func (t *textDialect) spell(id int32) string {
	spelling := t.tokenizer.Spelling(id)
	if utf8.ValidString(spelling) {
		return spelling
	}
	return `bytes:\x` + strings.ReplaceAll(fmt.Sprintf("% x", spelling), " ", `\x`)
}
