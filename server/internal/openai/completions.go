package openai

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"prism/chat"
	"prism/server/internal/wire"
)

var textNames = names{idPrefix: "cmpl-", whole: "text_completion", chunk: "text_completion"}

type completionFields struct {
	generationFields
	Prompts          prompts `json:"prompt"`
	Echo             bool    `json:"echo"`
	LogProbs         *int    `json:"logprobs"`
	AddSpecialTokens *bool   `json:"add_special_tokens"`
}

func decodeCompletion(body []byte, _ wire.Client) (wire.Request, wire.Reply, error) {
	fields := completionFields{Prompts: prompts{{}}} // An empty text is the default.
	if err := decodeFields(body, &fields); err != nil {
		return wire.Request{}, nil, err
	}
	request, err := fields.request()
	if err != nil {
		return wire.Request{}, nil, err
	}
	request.Echo = fields.Echo
	request.Raw = fields.Prompts
	if request.Choices() > maxReplies {
		return wire.Request{}, nil, errTooManyPrompts
	}
	for i := range request.Raw {
		request.Raw[i].NoBOS = isFalse(fields.AddSpecialTokens)
	}
	if fields.LogProbs != nil {
		request.Options.LogProbs = true
		request.Options.TopLogProbs = *fields.LogProbs
	}
	reply := newReply(&fields.generationFields, &request, textNames, func(choice int) wording {
		return &textWording{
			logProbs: request.Options.LogProbs,
			prompt:   request.Raw[choice/request.Variants].Text,
		}
	})
	return request, reply, nil
}

var errTooManyPrompts = wire.BadRequest("prompt", "the prompts, times n, must be at most %d", maxReplies)

// prompts are texts or lists of token ids. One alone may come without a list around it.
type prompts []wire.Prompt

func (p *prompts) UnmarshalJSON(data []byte) error {
	// The first element tells the form, which spares a long list a failed attempt at each.
	inner := bytes.TrimLeft(data[1:], " \t\r\n")
	isList := data[0] == '[' && (inner[0] == '"' || inner[0] == '[')
	elements := []json.RawMessage{data}
	if isList {
		var list [maxReplies + 1]json.RawMessage // An array skips what it has no room for, at no cost.
		if err := json.Unmarshal(data, &list); err != nil {
			return err
		}
		elements = slices.DeleteFunc(list[:], func(element json.RawMessage) bool { return element == nil })
	}
	*p = make(prompts, len(elements))
	for i, element := range elements {
		var into any = &(*p)[i].Tokens
		if element[0] == '"' {
			into = &(*p)[i].Text
		}
		if json.Unmarshal(element, into) != nil {
			return wire.BadRequest(
				"prompt",
				"prompt must be a string or a list of token ids, or a list of those",
			)
		}
	}
	return nil
}

// textWording words one choice of a text completion.
type textWording struct {
	logProbs bool
	prompt   string // empty if it came as tokens

	begun  bool
	offset int // of the next token, in characters from the start of the prompt
}

func (t *textWording) word(d delta, vocabulary wire.Vocabulary) object {
	text := d.Content
	if d.echo != nil {
		text = cmp.Or(t.prompt, spellAll(d.echo.Tokens, vocabulary)) + text
	}
	choice := object{"text": text, "logprobs": nil}
	if t.logProbs {
		choice["logprobs"] = t.wordLogProbs(d, vocabulary)
	}
	return choice
}

// textLogProbs has an element for each token in each of its lists.
type textLogProbs struct {
	Tokens   []string   `json:"tokens"`
	LogProbs []*float32 `json:"token_logprobs"`
	Top      []object   `json:"top_logprobs"`
	Offsets  []int      `json:"text_offset"`
}

func (t *textWording) wordLogProbs(d delta, vocabulary wire.Vocabulary) textLogProbs {
	lists := textLogProbs{Tokens: []string{}, LogProbs: []*float32{}, Top: []object{}, Offsets: []int{}}
	add := func(token int32, logProb *float32, top object) {
		lists.Tokens = append(lists.Tokens, spell(token, vocabulary))
		lists.LogProbs = append(lists.LogProbs, logProb)
		lists.Top = append(lists.Top, top)
		lists.Offsets = append(lists.Offsets, t.offset)
		for _, b := range vocabulary.Bytes(token) {
			if utf8.RuneStart(b) {
				t.offset++
			}
		}
	}
	addScored := func(tokens []chat.Token) {
		for _, token := range tokens {
			add(token.Token, &token.LogProb.LogProb, alternatives(token, vocabulary))
		}
	}
	if d.echo != nil {
		add(d.echo.Tokens[0], nil, nil) // Nothing predicts the first token.
		addScored(d.echo.Scores)
	}
	if !t.begun && t.prompt != "" {
		t.offset = utf8.RuneCountInString(t.prompt)
	}
	t.begun = true
	addScored(d.tokens)
	return lists
}

func alternatives(token chat.Token, vocabulary wire.Vocabulary) object {
	top := object{}
	// Of two that are spelled alike, the better stays.
	for _, alternative := range slices.Backward(token.Top) {
		top[spell(alternative.Token, vocabulary)] = alternative.LogProb
	}
	return top
}

func spellAll(tokens []int32, vocabulary wire.Vocabulary) string {
	var text strings.Builder
	for _, id := range tokens {
		text.WriteString(vocabulary.Spelling(id))
	}
	return text.String()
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
