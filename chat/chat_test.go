package chat

import (
	"encoding/json"
	"iter"
	"math"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/internal/chattest"
	"prism/model"
	"prism/sample"
)

const (
	thinkOpen  = "<think>"
	thinkClose = "</think>"
	callOpen   = "<tool_call>"
	callClose  = "</tool_call>"
	jsonCall   = callOpen + "\n" + `{"name": "sh", "arguments": {"cmd": "ls"}}` + "\n" + callClose
)

var shell = []Tool{{Name: "sh", Parameters: []byte(`{"properties": {"cmd": {"type": "string"}}}`)}}

func assistant(t *testing.T, m *model.Model, sessions model.SessionOptions) *Assistant {
	t.Helper()
	a, err := New(m, sessions)
	require.NoError(t, err)
	return a
}

func scripted(t *testing.T, scripts ...[]string) *Assistant {
	t.Helper()
	return assistant(t, chattest.Scripted(t, scripts...), model.SessionOptions{})
}

func collect(t *testing.T, events iter.Seq2[Event, error]) Done {
	t.Helper()
	done, err := Collect(events)
	require.NoError(t, err)
	return done
}

func ask(t *testing.T, a *Assistant, text string, o Options) Done {
	t.Helper()
	return collect(t, a.Reply(t.Context(), []Message{User(text)}, o))
}

func greedy(o *sample.Options) { o.Temperature = 0 }

func seeded(seed int) func(*sample.Options) {
	return func(o *sample.Options) { o.Seed = new(uint64(seed)) }
}

func TestEventsOfAReply(t *testing.T) {
	a := scripted(t, []string{
		"<|hi|>", "<think>", "Be", " kind.", "</think>", "\n\n", "Hello ", "\xf0", "\x9f", "\x98", "\x80",
	})
	var events []Event
	for event, err := range a.Reply(t.Context(), []Message{User("hi")}, Options{}) {
		require.NoError(t, err)
		if _, ok := event.(Progress); !ok {
			events = append(events, event)
		}
	}
	require.Len(t, events, 5)
	assert.Equal(t, []Event{Reasoning("Be"), Reasoning(" kind."), Text("Hello "), Text("😀")}, events[:4])
	done := events[4].(Done)
	assert.Equal(t, Message{Role: RoleAssistant, Content: "Hello 😀", Reasoning: "Be kind."}, done.Message)
	assert.Equal(t, FinishStop, done.Finish)
	assert.Equal(t, []int{11, 4}, []int{done.Usage.CompletionTokens, done.Usage.ReasoningTokens})
}

func TestStopStringsEndTheAnswerOnly(t *testing.T) {
	a := scripted(t, []string{"<|hi|>", "<think>", "END?", "</think>", "an E", "ach EN", "D more"})
	done := ask(t, a, "hi", Options{Stop: []string{"END"}})
	assert.Equal(t, Message{Role: RoleAssistant, Content: "an Each ", Reasoning: "END?"}, done.Message)
	assert.Equal(t, FinishStop, done.Finish)
	assert.Equal(t, "END", done.StopString)
	assert.Equal(t, "an Each END more", ask(t, a, "hi", Options{Stop: []string{"more!"}}).Message.Content)
}

func TestABudgetClosesEndlessReasoningBetweenCharacters(t *testing.T) {
	a := scripted(t, []string{"<|hi|>", "<think>", "\xe2", "\x82", "\xac", "\xe2"}, []string{"\n", "Answer"})
	for budget := 1; budget <= 7; budget++ {
		done := ask(t, a, "hi", Options{ReasoningBudget: budget})
		assert.Equal(t, strings.Repeat("€", (budget+2)/3), done.Message.Reasoning)
		assert.Equal(t, "Answer", done.Message.Content)
	}
}

func TestABudgetClosesReasoningWhoseMarkersAreSpelled(t *testing.T) {
	reply := func(template string, o Options, pieces ...string) Message {
		reciter := chattest.Reciter{
			Steps:    chattest.Pieces(pieces...),
			Template: template,
			Markers:  []string{},
		}
		return ask(t, assistant(t, reciter.Load(t), model.SessionOptions{}), "hi", o).Message
	}
	// After the forced end the script starts again, as the answer.
	got := reply("", Options{ReasoningBudget: 2}, "<thi", "nk>", "one ", "two ", "three")
	assert.Equal(t, "one two", got.Reasoning)

	opening := chattest.ChatML + "<think>\n"
	got = reply(opening, Options{ReasoningBudget: 2, Grammar: sample.Text("ok")}, "one ", "two ", "three")
	assert.Equal(t, Message{Role: RoleAssistant, Content: "ok", Reasoning: "one two"}, got)

	got = reply(opening, Options{ReasoningBudget: 3}, "one ", "</thi", "nk>", "two ", "three")
	assert.Equal(t, Message{Role: RoleAssistant, Content: "two three", Reasoning: "one"}, got)

	got = reply("", Options{ReasoningBudget: 1}, "one ", "two ", "three")
	assert.Equal(t, Message{Role: RoleAssistant, Content: "one two three"}, got)
}

func TestToolCalls(t *testing.T) {
	body := strings.TrimSuffix(strings.TrimPrefix(jsonCall, callOpen), callClose)
	a := scripted(t, []string{"<|go|>", "Sure.\n", callOpen, body[:9], body[9:], callClose, callOpen})
	for _, c := range []struct {
		name    string
		options Options
		calls   int
		finish  Finish
	}{
		{"two, and half a third", Options{MaxTokens: 11}, 2, FinishLength},
		{"single", Options{SingleCall: true}, 1, FinishToolCalls},
		{"cut off", Options{MaxTokens: 3}, 0, FinishLength},
	} {
		c.options.Tools = shell
		done := ask(t, a, "go", c.options)
		assert.Equal(t, "Sure.", done.Message.Content, c.name)
		assert.Equal(t, c.finish, done.Finish, c.name)
		assert.Len(t, done.Message.ToolCalls, c.calls, c.name)
	}
}

func TestAForcedCallFitsItsSchemaInBothForms(t *testing.T) {
	tools := []Tool{{Name: "other"}, {Name: "set", Parameters: []byte(`{"type": "object", "properties": {
		"n": {"type": "integer", "minimum": 1, "maximum": 9},
		"unit": {"enum": ["7", "kg"]},
		"on": {"type": "boolean"}
	}, "required": ["n", "unit"], "additionalProperties": false}`)}}
	for _, template := range []string{chattest.Plain, chattest.Thinking} {
		a := assistant(t, chattest.Random(t, "qwen3", template), model.SessionOptions{})
		for seed, choice := range slices.Repeat([]ToolChoice{{Name: "set"}, {Required: true}}, 2) {
			done := ask(t, a, "go", Options{
				Tools: tools, ToolChoice: choice, SingleCall: true,
				ReasoningBudget: 3, MaxTokens: 300, Sampling: seeded(seed),
			})
			require.Equal(t, FinishToolCalls, done.Finish, "%+v", done)
			require.Len(t, done.Message.ToolCalls, 1)
			call := done.Message.ToolCalls[0]
			if choice.Required && call.Name == "other" {
				assert.Equal(t, "{}", call.Arguments)
				continue
			}
			var got struct {
				N    int
				Unit string
				On   bool
			}
			require.NoError(t, json.Unmarshal([]byte(call.Arguments), &got))
			assert.Equal(t, "set", call.Name)
			assert.InDelta(t, 5, got.N, 4)
			assert.Contains(t, []string{"7", "kg"}, got.Unit)
		}
	}
}

func TestAStrictToolBindsTheCallsThatTheModelChooses(t *testing.T) {
	a := scripted(t, []string{"<|go|>", "Sure.", "<tool_call>", "nonsense"})
	tool := Tool{Name: "f", Strict: true, Parameters: []byte(`{"const": {"n": 1}}`)}
	done := ask(t, a, "go", Options{Tools: []Tool{tool}, SingleCall: true})
	assert.Equal(t, "Sure.", done.Message.Content)
	require.Len(t, done.Message.ToolCalls, 1)
	assert.JSONEq(t, `{"n": 1}`, done.Message.ToolCalls[0].Arguments)
}

func TestASchemaBindsTheAnswerAndNotTheReasoning(t *testing.T) {
	a := scripted(t, []string{"<|hi|>", "<think>", "free prose", "</think>", "more prose"})
	grammar, err := sample.JSONSchema([]byte(`{"enum": [[1], [2]]}`))
	require.NoError(t, err)
	done := ask(t, a, "hi", Options{Grammar: grammar})
	assert.Equal(t, "free prose", done.Message.Reasoning)
	assert.Regexp(t, `^\[\s*[12]\s*\]\s*$`, done.Message.Content)
}

func TestPrepareRefuses(t *testing.T) {
	a := assistant(t, chattest.Random(t, "qwen3", chattest.Plain), model.SessionOptions{Context: 256})
	for want, o := range map[string]Options{
		"effort":                 {Effort: "extreme"},
		"matches none":           {Tools: shell, ToolChoice: ToolChoice{Name: "missing"}},
		"1024 tools":             {Tools: make([]Tool, maxTools+1)},
		"JSON values":            {TemplateArgs: map[string]any{"a": make([]int, 300_000)}},
		"no name":                {Tools: []Tool{{}}},
		"outside the vocabulary": {Sampling: sample.Overrides{LogitBias: map[int32]float32{9999: 1}}.Apply},
		"emperature":             {Sampling: func(o *sample.Options) { o.Temperature = math.NaN() }},
	} {
		_, err := a.Prepare(t.Context(), []Message{User("hi")}, o)
		assert.ErrorIs(t, err, ErrInvalid)
		assert.ErrorContains(t, err, want)
	}
	_, err := a.Prepare(t.Context(), []Message{User(strings.Repeat("x", 256))}, Options{})
	assert.ErrorAs(t, err, new(*model.ContextError))
}

func TestAModelWithoutATemplateContinuesRawText(t *testing.T) {
	a := assistant(t, chattest.Random(t, "llama", ""), model.SessionOptions{})
	_, err := a.NewConversation(Options{})
	require.ErrorIs(t, err, ErrNoTemplate)
	request, err := a.PrepareRaw([]int32{1, 2}, Options{MaxTokens: 3, Sampling: seeded(1)})
	require.NoError(t, err)
	done := collect(t, request.Stream(t.Context()))
	assert.Equal(t, FinishLength, done.Finish)
	assert.True(t, utf8.ValidString(done.Message.Content))
}

func TestAStopStringCountsOnlyWhereTheGrammarIsComplete(t *testing.T) {
	a := scripted(t, []string{"<|hi-off|>", "1", ",", "2", ",3"})
	for pattern, want := range map[string]string{`1,2,3`: "1,2,3", `1,2(,3)?`: "1,2", `[0-9,]+`: "1"} {
		grammar, err := sample.Regexp(pattern)
		require.NoError(t, err)
		setGrammar := func(o *sample.Options) { o.Grammar = grammar }
		for _, o := range []Options{{Grammar: grammar}, {Sampling: setGrammar}} {
			o.Thinking = ThinkingOff
			o.Stop = []string{","}
			done := ask(t, a, "hi", o)
			assert.Equal(t, want, done.Message.Content)
			assert.Equal(t, FinishStop, done.Finish)
		}
	}
}

func TestTextThatIsNotUTF8IsRefused(t *testing.T) {
	const bad = "caf\xe9"
	a := assistant(t, chattest.Random(t, "qwen3", chattest.Plain), model.SessionOptions{})
	for _, m := range []Message{
		{Content: bad},
		{Reasoning: bad},
		{Name: bad},
		{ToolCalls: []ToolCall{{Name: bad}}},
		{ToolCalls: []ToolCall{{Name: "f", Arguments: `{"a": "` + bad + `"}`}}},
	} {
		m.Role = RoleAssistant
		_, err := a.Prepare(t.Context(), []Message{m}, Options{})
		assert.ErrorIs(t, err, ErrInvalid)
		assert.ErrorContains(t, err, "not UTF-8")
	}
	for _, o := range []Options{
		{Stop: []string{bad}},
		{Tools: []Tool{{Name: "f", Description: bad}}},
		{Tools: []Tool{{Name: "f", Parameters: []byte(`{"title": "` + bad + `"}`)}}},
		{TemplateArgs: map[string]any{"a": []map[string]string{{"b": bad}}}},
	} {
		_, err := a.Prepare(t.Context(), []Message{User("hi")}, o)
		assert.ErrorIs(t, err, ErrInvalid)
		assert.ErrorContains(t, err, "not UTF-8")
	}
	_, err := a.EncodeRaw(bad)
	assert.ErrorIs(t, err, ErrInvalid)
}
