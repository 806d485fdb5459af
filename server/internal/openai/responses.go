package openai

import (
	"cmp"
	"slices"

	"prism/chat"
	"prism/sample"
	"prism/server/internal/wire"
)

// responseFields are those of a request to /v1/responses. Others are ignored: agents send many that only
// OpenAI acts on.
type responseFields struct {
	sample.Overrides
	wire.Cache

	Model        string `json:"model"`
	Instructions string `json:"instructions"`
	Input        input  `json:"input"`
	Previous     string `json:"previous_response_id"`
	Continue     bool   `json:"continue_final_message"`
	Truncation   string `json:"truncation"`
	MaxTokens    *int   `json:"max_output_tokens"`
	Stream       bool   `json:"stream"`
	Store        *bool  `json:"store"`

	Tools             wire.JSON `json:"tools"` // These two are sent back as they came.
	ToolChoice        wire.JSON `json:"tool_choice"`
	ParallelToolCalls *bool     `json:"parallel_tool_calls"`

	Reasoning struct {
		Effort chat.Effort `json:"effort"`
	} `json:"reasoning"`
	Text struct {
		Format struct {
			Type   string    `json:"type"`
			Schema wire.JSON `json:"schema"`
		} `json:"format"`
	} `json:"text"`

	Background   bool      `json:"background"`
	Conversation wire.JSON `json:"conversation"`
	Prompt       wire.JSON `json:"prompt"`
}

func (s *stores) decodeResponse(body []byte, client wire.Client) (wire.Request, wire.Reply, error) {
	var f responseFields
	if err := wire.Unmarshal(body, &f); err != nil {
		return wire.Request{}, nil, err
	}
	if err := f.check(); err != nil {
		return wire.Request{}, nil, err
	}
	store := s.of(client)
	items, err := store.resolve(f.Previous, f.Input)
	if err != nil {
		return wire.Request{}, nil, err
	}
	tools, err := newToolbox(f.Tools, f.ToolChoice)
	if err != nil {
		return wire.Request{}, nil, err
	}
	request, err := f.request(items, tools)
	if err != nil {
		return wire.Request{}, nil, err
	}
	reply := newResponse(&f, tools)
	if !isFalse(f.Store) {
		reply.keep = func(output []*item) { store.add(reply.id, slices.Concat(items, output)) }
	}
	return request, reply, nil
}

func (f *responseFields) check() error {
	switch {
	case f.Background:
		return unsupportedField("background", "false")
	case f.Conversation != nil:
		return unsupportedField("conversation", "null; send previous_response_id")
	case f.Prompt != nil:
		return unsupportedField("prompt", "null; send instructions and input")
	case f.MaxTokens != nil && *f.MaxTokens < 1:
		return wire.BadRequest("max_output_tokens", "max_output_tokens must be at least 1")
	}
	return nil
}

func (f *responseFields) request(items []*item, tools *toolbox) (wire.Request, error) {
	var history wire.History
	if f.Instructions != "" {
		history.Say(chat.RoleSystem, wire.Part{Text: f.Instructions})
	}
	for _, it := range items {
		it.addTo(&history)
	}
	messages, err := history.Messages()
	if err != nil {
		return wire.Request{}, err
	}
	grammar, err := f.grammar()
	if err != nil {
		return wire.Request{}, err
	}
	return wire.Request{
		Model:     f.Model,
		Messages:  messages,
		DropTurns: f.Truncation == "auto",
		Cache:     f.Cache,
		Options: chat.Options{
			Effort:     f.Reasoning.Effort,
			Tools:      tools.tools,
			ToolChoice: tools.choice,
			SingleCall: isFalse(f.ParallelToolCalls),
			Grammar:    grammar,
			Sampling:   f.Apply,
			MaxTokens:  *cmp.Or(f.MaxTokens, new(0)),
			Continue:   f.Continue || len(items) > 0 && items[len(items)-1].isUnfinished(),
		},
	}, nil
}

func (f *responseFields) grammar() (*sample.Grammar, error) {
	switch f.Text.Format.Type {
	case "", "text":
		return nil, nil
	case "json_object":
		return sample.JSONObject(), nil
	case "json_schema":
		return wire.Schema("text.format.schema", f.Text.Format.Schema)
	}
	return nil, wire.BadRequest(
		"text.format",
		"the type of text.format must be text, json_object or json_schema",
	)
}
