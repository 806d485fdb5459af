//go:build models

package server

import (
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/hub"
	"prism/model"
)

// This model's template knows no tools. The second call needs the result of the first.
func TestARealModelCompletesATwoStepToolLoop(t *testing.T) {
	path, err := hub.Resolve(t.Context(), "HuggingFaceTB/SmolLM2-1.7B-Instruct", hub.Options{})
	require.NoError(t, err)
	m, err := model.Open(t.Context(), path, model.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, m.Close()) })

	tool := func(name, description, parameter string) openai.ChatCompletionToolUnionParam {
		return openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{
			Name:        name,
			Description: openai.String(description),
			Parameters: object{
				"type":       "object",
				"properties": object{parameter: object{"type": "string"}},
				"required":   []string{parameter},
			},
		})
	}
	params := user("Find out which city Ann lives in, and then tell me the weather there.")
	params.Temperature = openai.Float(0)
	params.MaxCompletionTokens = openai.Int(100)
	params.Tools = []openai.ChatCompletionToolUnionParam{
		tool("get_city", "Returns the city in which a person lives.", "person"),
		tool("get_weather", "Returns the current weather in a city.", "city"),
	}
	complete := completers(t, officialClient(t, m))["streamed"]
	for _, step := range []struct{ name, arguments, result string }{
		{"get_city", `{"person": "Ann"}`, `{"city": "Bergen"}`},
		{"get_weather", `{"city": "Bergen"}`, `{"sky": "rain", "celsius": 11}`},
	} {
		choice := complete(params).Choices[0]
		require.Equal(t, "tool_calls", choice.FinishReason, choice.Message.Content)
		require.Len(t, choice.Message.ToolCalls, 1)
		call := choice.Message.ToolCalls[0]
		require.Equal(t, step.name, call.Function.Name)
		require.JSONEq(t, step.arguments, call.Function.Arguments)
		params.Messages = append(
			params.Messages,
			choice.Message.ToParam(),
			openai.ToolMessage(step.result, call.ID),
		)
	}
	answer := complete(params).Choices[0]
	assert.Equal(t, "stop", answer.FinishReason)
	assert.Regexp(t, `(?s)rain.*11|11.*rain`, answer.Message.Content)
}
