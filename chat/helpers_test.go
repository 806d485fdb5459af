package chat_test

import (
	"context"
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/chat"
	"prism/internal/chattest"
	"prism/model"
	"prism/sample"
)

func assistantOf(t *testing.T, m *model.Model) *chat.Assistant {
	t.Helper()
	assistant, err := chat.New(m, model.SessionOptions{})
	require.NoError(t, err)
	return assistant
}

func TestMessagesSurviveJSONInOpenAIsForm(t *testing.T) {
	url := chattest.PictureURL(t, 1)
	text := `[
		{"role": "user", "content": [
			{"type": "text", "text": "Where"}, {"type": "image_url", "image_url": {"url": "` + url + `"}},
			{"type": "text", "text": "?"}]},
		{"role": "assistant", "content": "", "reasoning_content": "Look.", "tool_calls": [
			{"id": "1", "type": "function",
				"function": {"name": "find", "arguments": "{\"b\": 1, \"a\": 2}"}}]},
		{"role": "tool", "content": "Oslo", "name": "find", "tool_call_id": "1"}]`
	var messages []chat.Message
	require.NoError(t, json.Unmarshal([]byte(text), &messages))
	assert.Equal(t, "Where?", messages[0].Content)
	assert.Equal(t, 5, messages[0].Images[0].At)
	call := chat.ToolCall{ID: "1", Name: "find", Arguments: `{"b": 1, "a": 2}`}
	assert.Equal(t, []chat.ToolCall{call}, messages[1].ToolCalls)
	assert.Equal(t, call.Result("Oslo"), messages[2])
	again, err := json.Marshal(messages)
	require.NoError(t, err)
	assert.JSONEq(t, text, string(again))

	for bad, cause := range map[string]string{
		`{"content": 1}`:                         "content",
		`{"ToolCalls": [{"Name": "find"}]}`:      "tool_calls",
		`{"ToolCallID": "1"}`:                    "tool_call_id",
		`{"function_call": {"name": "find"}}`:    "tool_calls",
		`{"content": [{"type": "input_audio"}]}`: "input_audio",
		`{"tool_calls": [{"name": "find"}]}`:     "function.name",
		`{"content": "` + "\xff" + `"}`:          "UTF-8",
	} {
		assert.ErrorContains(t, json.Unmarshal([]byte(bad), new(chat.Message)), cause)
	}
}

func TestDecode(t *testing.T) {
	type city struct {
		Name   string `json:"name"   jsonschema:"as its people write it"`
		People int    `json:"people"`
	}
	script := chattest.Pieces(`{"name"`, `: "Oslo", `, `"people": `, `7}`)
	assistant := assistantOf(t, chattest.Reciter{Steps: script}.Load(t))
	question := []chat.Message{chat.User("A city?")}
	got, err := chat.Decode[city](t.Context(), assistant, question, chat.Options{})
	require.NoError(t, err)
	assert.Equal(t, city{Name: "Oslo", People: 7}, got)
	assert.Equal(t, "A city?", question[0].Content)

	_, err = chat.Decode[city](t.Context(), assistant, question, chat.Options{MaxTokens: 2})
	assert.ErrorIs(t, err, chat.ErrCutShort)
	_, err = chat.Decode[chan int](t.Context(), assistant, question, chat.Options{})
	assert.ErrorIs(t, err, chat.ErrInvalid)
}

func TestRunFunctions(t *testing.T) {
	assistant := assistantOf(t, chattest.Scripted(
		t,
		[]string{
			"<|weather|>",
			"<tool_call>",
			"\n" + `{"name": "sky", `,
			`"arguments": {"city": "Oslo"}}` + "\n",
			"</tool_call>",
		},
		[]string{"<|sunny|>", "It is", " sunny."},
	))
	run := func(result string, failure error) ([]chat.Message, int, error) {
		type place struct {
			City string `json:"city"`
		}
		calls := 0
		sky, err := chat.NewFunction("sky", "", func(_ context.Context, p place) (string, error) {
			assert.Equal(t, "Oslo", p.City)
			calls++
			return result, failure
		})
		require.NoError(t, err)
		added, err := assistant.RunFunctions(
			t.Context(),
			[]chat.Message{chat.User("weather")},
			chat.Options{},
			2,
			sky,
		)
		return added, calls, err
	}
	added, _, err := run("sunny", nil)
	require.NoError(t, err)
	require.Len(t, added, 3)
	assert.Equal(t, added[0].ToolCalls[0].Result("sunny"), added[1])
	assert.Equal(t, "It is sunny.", added[2].Content)

	added, _, err = run("", errors.New("closed"))
	require.NoError(t, err)
	assert.Equal(t, "Error: closed", added[1].Content)

	_, calls, err := run("weather", nil) // which cues another call
	assert.ErrorIs(t, err, chat.ErrTooManyRounds)
	assert.Equal(t, 2, calls)
}

func TestScoresAreTheProbabilitiesOfGeneration(t *testing.T) {
	for _, architecture := range []string{"qwen3", "qwen35"} {
		assistant := assistantOf(t, chattest.Random(t, architecture, chattest.Plain))
		question := []chat.Message{chat.User("a")}
		texts := []string{"xqz", "j", "zzqxj"} // letters that the vocabulary does not merge
		scores, err := assistant.Score(t.Context(), question, chat.Options{}, texts...)
		require.NoError(t, err)
		for i, text := range texts {
			var want chat.Score
			options := chat.Options{Grammar: sample.Text(text), LogProbs: true, MaxTokens: len(text)}
			options.Thinking = chat.ThinkingOff
			for event, err := range assistant.Reply(t.Context(), question, options) {
				require.NoError(t, err)
				if token, ok := event.(chat.Token); ok {
					want.LogProb += float64(token.LogProb.LogProb)
					want.Tokens++
				}
			}
			assert.Equal(t, want.Tokens, scores[i].Tokens)
			assert.InDelta(t, want.LogProb, scores[i].LogProb, 1e-4)
		}
	}
}

func TestATextWithoutTokensCannotBeScored(t *testing.T) {
	const key = "tokenizer.ggml.tokens"
	reciter := chattest.Reciter{Steps: chattest.Pieces("hello")}
	tokens, isList := reciter.File(t).Metadata[key].([]string)
	require.True(t, isList)
	tokens[4] = "unused"
	reciter.Metadata = map[string]any{key: tokens}
	question := []chat.Message{chat.User("a")}
	_, err := assistantOf(t, reciter.Load(t)).Score(t.Context(), question, chat.Options{}, "\x04")
	assert.ErrorIs(t, err, chat.ErrInvalid)
}

func TestMessagesAreReadAsClientsWriteThem(t *testing.T) {
	url := chattest.PictureURL(t, 1)
	text := `{"role": "assistant", "content": [{"type": "thinking", "thinking": "a"},
		{"type": "text", "text": "b"}, {"type": "image_url", "image_url": "` + url + `"}],
		"tool_calls": [{"id": "1", "function": {"name": "f", "arguments": {"x": 1}}}]}`
	var message chat.Message
	require.NoError(t, json.Unmarshal([]byte(text), &message))
	assert.Equal(t, "a", message.Reasoning)
	assert.Equal(t, "b", message.Content)
	assert.NotNil(t, message.Images[0].Picture)
	assert.Equal(t, []chat.ToolCall{{ID: "1", Name: "f", Arguments: `{"x": 1}`}}, message.ToolCalls)
}

func TestADecodedTimeIsOneThatGoReads(t *testing.T) {
	assistant := assistantOf(t, chattest.Random(t, "qwen3", chattest.Plain))
	for seed := range uint64(4) {
		o := chat.Options{Thinking: chat.ThinkingOff, Sampling: func(o *sample.Options) { o.Seed = &seed }}
		_, err := chat.Decode[time.Time](t.Context(), assistant, []chat.Message{chat.User("When?")}, o)
		assert.NoError(t, err)
	}
}

func TestNewFunction(t *testing.T) {
	find, err := chat.NewFunction("find", "", func(context.Context, struct{}) ([]string, error) {
		return []string{"/a?b&c", "<d>"}, nil
	})
	require.NoError(t, err)
	result, err := find.Call(t.Context(), "")
	require.NoError(t, err)
	assert.Equal(t, `["/a?b&c", "<d>"]`, result)

	_, err = chat.NewFunction("echo", "", func(_ context.Context, text string) (string, error) {
		return text, nil
	})
	assert.ErrorContains(t, err, "must take a struct")
}
