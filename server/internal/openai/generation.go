package openai

import (
	"cmp"
	"encoding/json"
	"math"
	"strconv"

	"prism/chat"
	"prism/sample"
	"prism/server/internal/wire"
)

// noLimit is how llama.cpp's clients say that they set no limit.
const noLimit = -1

// maxReplies limits the choices of one request.
const maxReplies = 1024

// generationFields are those that chat and text completions share. Nil means the server's default.
type generationFields struct {
	sample.Overrides
	formatFields
	wire.Cache

	Model        string `json:"model"`
	N            *int   `json:"n"`
	NCompletions *int   `json:"n_cmpl"`

	ReturnProgress bool `json:"return_progress"`
	Stream         bool `json:"stream"`
	StreamOptions  struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`

	MaxCompletionTokens *int              `json:"max_completion_tokens"`
	MaxTokens           *int              `json:"max_tokens"`
	NPredict            *int              `json:"n_predict"`
	Stop                oneOrMany[string] `json:"stop"`
	StopTokens          []int32           `json:"stop_token_ids"`
	IgnoreEnd           bool              `json:"ignore_eos"`
	SkipSpecialTokens   *bool             `json:"skip_special_tokens"`
	NProbs              int               `json:"n_probs"`

	// These two give other names and forms to fields of Overrides.
	RepetitionPenalty *float64  `json:"repetition_penalty"`
	Bias              logitBias `json:"logit_bias"`
}

// decodeFields reads a body into the struct of a route's fields.
func decodeFields(body []byte, fields any) error {
	if err := wire.Unmarshal(body, fields); err != nil {
		return err
	}
	return refuseUnsupported(body)
}

// request returns all but the prompt.
func (g *generationFields) request() (wire.Request, error) {
	maxTokens, task, err := g.maxTokens()
	if err != nil {
		return wire.Request{}, err
	}
	variants := *cmp.Or(g.N, g.NCompletions, new(1))
	if variants < 1 || variants > maxReplies {
		return wire.Request{}, wire.BadRequest("n", "n must be from 1 to %d", maxReplies)
	}
	grammar, err := g.grammar()
	if err != nil {
		return wire.Request{}, err
	}
	sampling := g.Overrides
	sampling.RepeatPenalty = cmp.Or(sampling.RepeatPenalty, g.RepetitionPenalty)
	sampling.LogitBias = g.Bias
	options := chat.Options{
		Grammar:     grammar,
		Sampling:    sampling.Apply,
		MaxTokens:   maxTokens,
		Stop:        g.Stop,
		StopTokens:  g.StopTokens,
		IgnoreEnd:   g.IgnoreEnd,
		ControlText: isFalse(g.SkipSpecialTokens),
		LogProbs:    g.NProbs != 0,
		TopLogProbs: g.NProbs,
	}
	return wire.Request{
		Model:    g.Model,
		Task:     task,
		Options:  options,
		Variants: variants,
		Progress: g.ReturnProgress && g.Stream,
		Cache:    g.Cache,
	}, nil
}

// maxTokens returns the first limit that is set under any of its names, in llama.cpp's order, or 0. A limit
// of no tokens makes another task.
func (g *generationFields) maxTokens() (int, wire.Task, error) {
	for _, field := range []struct {
		name  string
		limit *int
	}{
		{name: "n_predict", limit: g.NPredict},
		{name: "max_completion_tokens", limit: g.MaxCompletionTokens},
		{name: "max_tokens", limit: g.MaxTokens},
	} {
		if field.limit == nil || *field.limit == noLimit {
			continue
		}
		if *field.limit < 0 {
			return 0, wire.Generate, wire.BadRequest(field.name, "%s must be at least 0", field.name)
		}
		if *field.limit == 0 {
			return 0, wire.ReadPrompt, nil
		}
		return *field.limit, wire.Generate, nil
	}
	return 0, wire.Generate, nil
}

// isFalse is for switches that are on unless a request says otherwise.
func isFalse(value *bool) bool { return value != nil && !*value }

// oneOrMany is a list that may be written as its only element.
type oneOrMany[T any] []T

func (list *oneOrMany[T]) UnmarshalJSON(data []byte) error {
	if data[0] == '[' || string(data) == "null" {
		return json.Unmarshal(data, (*[]T)(list))
	}
	*list = make([]T, 1)
	return json.Unmarshal(data, &(*list)[0])
}

// logitBias is OpenAI's object from token ids to numbers, or llama.cpp's list of [id, number] pairs.
type logitBias map[int32]float32

func (b *logitBias) UnmarshalJSON(data []byte) error {
	var byToken map[int32]bias
	var err error
	if data[0] == '[' {
		byToken, err = unmarshalPairs(data)
	} else {
		err = json.Unmarshal(data, &byToken)
	}
	if err != nil {
		return wire.BadRequest("logit_bias", "logit_bias must give token ids, each with a number or false")
	}
	*b = logitBias{}
	for token, value := range byToken {
		(*b)[token] = float32(value)
	}
	return nil
}

func unmarshalPairs(data []byte) (map[int32]bias, error) {
	var pairs []biasPair
	if err := json.Unmarshal(data, &pairs); err != nil {
		return nil, err
	}
	byToken := map[int32]bias{}
	for _, pair := range pairs {
		byToken[pair.token] += pair.bias // llama.cpp applies each entry.
	}
	return byToken, nil
}

type biasPair struct {
	token int32
	bias  bias
}

func (p *biasPair) UnmarshalJSON(data []byte) error {
	var pair [2]json.RawMessage
	if err := json.Unmarshal(data, &pair); err != nil {
		return err
	}
	return cmp.Or(json.Unmarshal(pair[0], &p.token), json.Unmarshal(pair[1], &p.bias))
}

// bias is a number, or as in llama.cpp false to ban a token.
type bias float32

func (b *bias) UnmarshalJSON(data []byte) error {
	if string(data) == "false" {
		*b = bias(math.Inf(-1))
		return nil
	}
	value, err := strconv.ParseFloat(string(data), 32)
	*b = bias(value)
	return err
}
