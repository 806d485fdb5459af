package server

import (
	"cmp"
	"encoding/json"

	"prism/chat"
	"prism/sample"
)

// generation holds the fields that chat and text completions share. Nil means the server's default.
type generation struct {
	Stream        bool `json:"stream"`
	StreamOptions struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
	N                   *int              `json:"n"`
	MaxTokens           *int              `json:"max_tokens"`
	MaxCompletionTokens *int              `json:"max_completion_tokens"`
	Stop                oneOrMany[string] `json:"stop"`

	Temperature      *float64          `json:"temperature"`
	TopP             *float64          `json:"top_p"`
	TopK             *int              `json:"top_k"`
	MinP             *float64          `json:"min_p"`
	RepeatPenalty    *float64          `json:"repeat_penalty"`
	RepeatLastN      *int              `json:"repeat_last_n"`
	PresencePenalty  *float64          `json:"presence_penalty"`
	FrequencyPenalty *float64          `json:"frequency_penalty"`
	LogitBias        map[int32]float32 `json:"logit_bias"`
	Seed             *int64            `json:"seed"`

	ResponseFormat struct {
		Type       string `json:"type"`
		JSONSchema struct {
			Schema *json.RawMessage `json:"schema"`
		} `json:"json_schema"`
		Schema *json.RawMessage `json:"schema"`
	} `json:"response_format"`
	JSONSchema *json.RawMessage `json:"json_schema"`
	Grammar    string           `json:"grammar"`
}

// oneOrMany is a list that may be written as its only element.
type oneOrMany[T any] []T

func (list *oneOrMany[T]) UnmarshalJSON(data []byte) error {
	if data[0] == '[' || data[0] == 'n' {
		return json.Unmarshal(data, (*[]T)(list))
	}
	*list = make([]T, 1)
	return json.Unmarshal(data, &(*list)[0])
}

func override[T any](field, value *T) {
	if value != nil {
		*field = *value
	}
}

func (g *generation) options(defaults chat.Options) (o chat.Options, err error) {
	o = chat.Options{MaxTokens: defaults.MaxTokens, Stop: defaults.Stop}
	if g.N != nil && *g.N != 1 {
		return o, badRequest("n", "n must be 1; send parallel requests for more replies")
	}
	// llama.cpp's clients send -1 for no limit.
	if limit := cmp.Or(g.MaxCompletionTokens, g.MaxTokens); limit != nil && *limit != -1 {
		if o.MaxTokens = *limit; *limit < 1 {
			return o, badRequest("max_tokens", "max_tokens must be at least 1")
		}
	}
	if g.Stop != nil {
		o.Stop = g.Stop
	}
	o.Sampling = func(s *sample.Options) {
		if defaults.Sampling != nil {
			defaults.Sampling(s)
		}
		g.adjust(s)
	}
	o.Grammar, err = g.grammar()
	return o, err
}

func (g *generation) adjust(s *sample.Options) {
	override(&s.Temperature, g.Temperature)
	override(&s.TopK, g.TopK)
	override(&s.MinP, g.MinP)
	override(&s.RepeatPenalty, g.RepeatPenalty)
	override(&s.PresencePenalty, g.PresencePenalty)
	override(&s.FrequencyPenalty, g.FrequencyPenalty)
	if g.TopP != nil {
		s.SetTopP(*g.TopP)
	}
	if g.RepeatLastN != nil {
		s.SetPenaltyWindow(*g.RepeatLastN)
	}
	if g.LogitBias != nil {
		s.LogitBias = g.LogitBias
	}
	if g.Seed != nil && *g.Seed != -1 {
		s.Seed = new(uint64(*g.Seed))
	}
}

func (g *generation) grammar() (grammar *sample.Grammar, err error) {
	format := g.ResponseFormat
	schema := cmp.Or(format.JSONSchema.Schema, format.Schema, g.JSONSchema)
	isJSON := format.Type == "json_object" || format.Type == "json_schema"
	switch {
	case !isJSON && format.Type != "" && format.Type != "text":
		return nil, badRequest("response_format", "the type of response_format must be text, json_object or json_schema")
	case g.Grammar != "" && (isJSON || schema != nil):
		return nil, badRequest("grammar", "give a grammar or a JSON format, not both")
	case g.Grammar != "":
		if grammar, err = sample.GBNF(g.Grammar); err != nil {
			return nil, badRequest("grammar", "%v", err)
		}
	case schema != nil:
		if grammar, err = sample.JSONSchema(*schema); err != nil {
			return nil, badRequest("response_format", "%v", err)
		}
	case format.Type == "json_schema":
		return nil, badRequest("response_format", "response_format.json_schema.schema is required")
	case isJSON:
		grammar = sample.JSONObject()
	}
	return grammar, nil
}
