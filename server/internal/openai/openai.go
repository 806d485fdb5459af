// Package openai translates OpenAI's responses, and its chat and text completions with the fields that
// llama.cpp and vLLM add.
//
// In completions, a field that one of the three would act on is either honoured, by a member of a request's
// struct, or listed in unsupported.go and refused by name. Other fields are ignored.
package openai

import (
	"cmp"
	"fmt"
	"net/http"

	"prism/model"
	"prism/server/internal/wire"
)

// Endpoints returns the routes that generate, with storage of their own for responses.
func Endpoints() []wire.Endpoint {
	stored := &stores{byClient: map[wire.Client]*store{}}
	return []wire.Endpoint{
		{Pattern: "/v1/responses", Decode: stored.decodeResponse, Error: Error},
		{Pattern: "/v1/chat/completions", Decode: decodeChat, Error: Error},
		{Pattern: "/v1/completions", Decode: decodeCompletion, Error: Error},
	}
}

type object = map[string]any

// nullable is for the fields that OpenAI sends as null when they are empty.
func nullable(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

// Error is the [wire.ErrorBody] of this protocol.
func Error(e *wire.Error) any {
	kind := "invalid_request_error"
	if e.Status >= http.StatusInternalServerError {
		kind = "server_error"
	}
	return object{"error": object{
		"message": errorMessage(e),
		"type":    kind,
		"param":   nullable(e.Field),
		"code":    nullable(e.Code),
	}}
}

// errorMessage words an overflow as OpenAI does, since agents shorten their history only when they read that.
func errorMessage(e *wire.Error) string {
	if e.Overflow == nil {
		return e.Message
	}
	length := fmt.Sprint(e.PromptTokens())
	if e.Overflow.AtLeast {
		length = "at least " + length
	}
	advice := "That leaves no room for a reply."
	if e.LongText != nil {
		advice = fmt.Sprintf(`Split input[%d], or send "truncate": true.`, e.LongText.Index)
	}
	return fmt.Sprintf("This model's maximum context length is %d tokens. "+
		"However, your messages resulted in %s tokens. %s", e.Overflow.Context, length, advice)
}

// Model describes a model, for GET /v1/models/{id}.
func Model(m wire.Model) any {
	return object{
		"id":            m.Name,
		"object":        "model",
		"created":       cmp.Or(m.Modified, m.Loaded).Unix(),
		"owned_by":      "prism",
		"max_model_len": m.Context,
		"writes_text":   m.Info.Purpose == model.ForText,
	}
}

// Models lists the models, for GET /v1/models.
func Models(models []wire.Model) any {
	var data []any
	for _, m := range models {
		data = append(data, Model(m))
	}
	return object{"object": "list", "data": data}
}
