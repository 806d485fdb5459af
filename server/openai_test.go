//go:build models

package server

import (
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/hub"
	"prism/model"
)

func officialClient(t *testing.T, m *model.Model) openai.Client {
	t.Helper()
	s := start(t, m, Options{Name: "tiny", APIKey: "key", Session: model.SessionOptions{Context: 1024}})
	return openai.NewClient(
		option.WithBaseURL(s.url+"/v1"),
		option.WithAPIKey("key"),
		option.WithMaxRetries(0),
	)
}

func user(text string) openai.ChatCompletionNewParams {
	return openai.ChatCompletionNewParams{
		Model:    "any",
		Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(text)},
	}
}

type completer func(openai.ChatCompletionNewParams) openai.ChatCompletion

// completers get a reply whole, and by adding up a stream.
func completers(t *testing.T, client openai.Client) map[string]completer {
	t.Helper()
	return map[string]completer{
		"whole": func(params openai.ChatCompletionNewParams) openai.ChatCompletion {
			completion, err := client.Chat.Completions.New(t.Context(), params)
			require.NoError(t, err)
			return *completion
		},
		"streamed": func(params openai.ChatCompletionNewParams) openai.ChatCompletion {
			params.StreamOptions.IncludeUsage = openai.Bool(true)
			var sum openai.ChatCompletionAccumulator
			stream := client.Chat.Completions.NewStreaming(t.Context(), params)
			for stream.Next() {
				require.True(t, sum.AddChunk(stream.Current()))
			}
			require.NoError(t, stream.Err())
			return sum.ChatCompletion
		},
	}
}

func TestOfficialClientChats(t *testing.T) {
	for name, complete := range completers(t, officialClient(t, scriptedModel(t))) {
		params := user("hello")
		params.Logprobs = openai.Bool(true)
		params.TopLogprobs = openai.Int(2)
		got := complete(params)
		choice := got.Choices[0]
		assert.Equal(t, "tiny", got.Model, name)
		assert.Equal(t, "Hi there 👋", choice.Message.Content, name)
		assert.Equal(t, "stop", choice.FinishReason, name)
		assert.EqualValues(t, 10, got.Usage.CompletionTokens, name)
		assert.EqualValues(t, 4, got.Usage.CompletionTokensDetails.ReasoningTokens, name)

		var spelled []byte
		for _, token := range choice.Logprobs.Content {
			assert.InDelta(t, 0, token.Logprob, 1e-3)
			assert.Len(t, token.TopLogprobs, 2)
			for _, b := range token.Bytes {
				spelled = append(spelled, byte(b))
			}
		}
		assert.Equal(t, choice.Message.Content, string(spelled), name)
	}
}

func TestOfficialClientLoopsThroughATool(t *testing.T) {
	for name, complete := range completers(t, officialClient(t, scriptedModel(t))) {
		params := user("weather")
		params.Tools = []openai.ChatCompletionToolUnionParam{
			openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{
				Name:       "sky",
				Parameters: object{"properties": object{"city": object{"type": "string"}}},
			}),
		}
		first := complete(params)
		require.Equal(t, "tool_calls", first.Choices[0].FinishReason, name)
		require.Len(t, first.Choices[0].Message.ToolCalls, 1, name)
		call := first.Choices[0].Message.ToolCalls[0]
		assert.Equal(t, "sky", call.Function.Name, name)
		assert.JSONEq(t, `{"city": "Oslo"}`, call.Function.Arguments, name)

		params.Messages = append(params.Messages, first.Choices[0].Message.ToParam())
		params.Messages = append(params.Messages, openai.ToolMessage("sunny", call.ID))
		second := complete(params)
		assert.Equal(t, "It is sunny.", second.Choices[0].Message.Content, name)
		cached := second.Usage.PromptTokensDetails.CachedTokens
		// The history lacks the cue that ended the first prompt, so the match ends with the user's message.
		const turnOpening = len("assistant\n") + 2 // with <|im_start|> and the cue
		assert.GreaterOrEqual(t, int(cached), int(first.Usage.PromptTokens)-turnOpening, name)
	}
}

func TestOfficialClientGetsStructuredOutput(t *testing.T) {
	for name, complete := range completers(t, officialClient(t, scriptedModel(t))) {
		params := user("hello")
		params.Seed = openai.Int(1)
		params.ResponseFormat.OfJSONSchema = &openai.ResponseFormatJSONSchemaParam{
			JSONSchema: openai.ResponseFormatJSONSchemaJSONSchemaParam{
				Name:   "age",
				Strict: openai.Bool(true),
				Schema: json.RawMessage(`{"type": "object", "additionalProperties": false,
					"properties": {"age": {"type": "integer", "minimum": 40, "maximum": 42}},
					"required": ["age"]}`),
			},
		}
		var got struct{ Age int }
		require.NoError(t, json.Unmarshal([]byte(complete(params).Choices[0].Message.Content), &got), name)
		assert.InDelta(t, 41, got.Age, 1, name)
	}
}

func TestOfficialClientCompletesTextListsModelsAndSeesErrors(t *testing.T) {
	client := officialClient(t, scriptedModel(t))
	completion, err := client.Completions.New(t.Context(), openai.CompletionNewParams{
		Prompt: openai.CompletionNewParamsPromptUnion{
			OfString: openai.String("<|sunny|>"),
		}, Logprobs: openai.Int(1),
	})
	require.NoError(t, err)
	assert.Equal(t, "It is sunny.", completion.Choices[0].Text)
	assert.Equal(t, []string{"It is", " sunny."}, completion.Choices[0].Logprobs.Tokens)
	assert.Equal(t, []int64{9, 14}, completion.Choices[0].Logprobs.TextOffset)

	models, err := client.Models.List(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "tiny", models.Data[0].ID)

	params := user(strings.Repeat("x", 2000))
	_, wholeErr := client.Chat.Completions.New(t.Context(), params)
	for _, err := range []error{wholeErr, client.Chat.Completions.NewStreaming(t.Context(), params).Err()} {
		var refusal *openai.Error
		require.ErrorAs(t, err, &refusal)
		assert.Equal(t, 400, refusal.StatusCode)
		assert.Equal(t, "context_length_exceeded", refusal.Code)
		assert.Equal(t, "invalid_request_error", refusal.Type)
	}
}

// realModel can answer a question, but its template has no tools.
func realModel(t *testing.T) *model.Model {
	t.Helper()
	path, err := hub.Resolve(t.Context(), "HuggingFaceTB/SmolLM2-135M-Instruct", hub.Options{})
	require.NoError(t, err)
	m, err := model.Open(t.Context(), path, model.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, m.Close()) })
	return m
}

func TestOfficialClientWithARealModel(t *testing.T) {
	for name, complete := range completers(t, officialClient(t, realModel(t))) {
		params := user("What is the capital of France?")
		params.Temperature = openai.Float(0)
		params.MaxCompletionTokens = openai.Int(40)
		assert.Contains(t, complete(params).Choices[0].Message.Content, "Paris", name)

		params.ResponseFormat.OfJSONSchema = &openai.ResponseFormatJSONSchemaParam{
			JSONSchema: openai.ResponseFormatJSONSchemaJSONSchemaParam{
				Name: "place",
				Schema: json.RawMessage(`{"properties": {"capital": {"enum": ["Berlin", "Paris"]}},
					"required": ["capital"]}`),
			},
		}
		assert.JSONEq(t, `{"capital": "Paris"}`, complete(params).Choices[0].Message.Content, name)
	}
}

// runPython runs a script of testdata, which must succeed.
func runPython(t *testing.T, script string, urls ...string) {
	t.Helper()
	python := os.Getenv("PRISM_TEST_PYTHON")
	if python == "" {
		t.Skip("PRISM_TEST_PYTHON is not set")
	}
	command := exec.CommandContext(t.Context(), python, append([]string{"testdata/" + script}, urls...)...)
	command.Env = append(os.Environ(), "no_proxy=127.0.0.1")
	output, err := command.CombinedOutput()
	assert.NoError(t, err, string(output))
}

func TestOfficialPythonClient(t *testing.T) {
	options := Options{APIKey: "key"}
	runPython(t, "client.py", start(t, realModel(t), options).url, start(t, scriptedModel(t), options).url)
}

func TestOfficialClientsOfTheOtherProtocols(t *testing.T) {
	// With so short an interval, signs of life fall between all other events.
	options := Options{
		APIKey:    "key",
		KeepAlive: time.Millisecond,
		Session:   model.SessionOptions{Context: 1024},
	}
	runPython(t, "protocols.py", start(t, scriptedModel(t), options).url)
}
