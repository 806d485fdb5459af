package chat

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/chat/internal/toolcall"
	"prism/gguf"
	"prism/internal/chattest"
	"prism/model"
	"prism/tokenize"
)

func reciting(t *testing.T, reciter chattest.Reciter) *Assistant {
	t.Helper()
	return assistant(t, reciter.Load(t), model.SessionOptions{})
}

// toolLoop has two calls in a turn, their results, and a next question.
func toolLoop(text string) []Message {
	one := ToolCall{ID: "1", Name: "sh", Arguments: `{"cmd": "first_` + text + `"}`}
	two := ToolCall{ID: "2", Name: "sh", Arguments: `{"cmd": "second_` + text + `"}`}
	return []Message{
		System("system_" + text), User("question_" + text),
		calling(one, two), one.Result("one_" + text), two.Result("two_" + text),
	}
}

func TestATemplateThatKnowsNoToolsHasThemWrittenIntoItsMessages(t *testing.T) {
	text := rendered(t, testFormat(t, chattest.ChatML), toolLoop("x"), Options{Tools: shell})
	turns := strings.Split(text, "<|im_start|>")[1:]
	require.Len(t, turns, 5)
	assert.Regexp(t, `(?s)^system\nsystem_x\n\n.*\{"name": "sh", "parameters": .*<tool_call>`, turns[0])
	call := func(cmd string) string { return strings.Replace(jsonCall, "ls", cmd, 1) }
	assert.Equal(t, "assistant\n"+call("first_x")+"\n"+call("second_x")+"<|im_end|>\n", turns[2])
	assert.Equal(
		t,
		"user\nResult of sh: one_x\n\nResult of sh: two_x\n\n"+afterLaterResults+"<|im_end|>\n",
		turns[3],
	)
}

func TestOnlyTheFirstResultsOfAQuestionAskForAnotherCall(t *testing.T) {
	call := ToolCall{ID: "1", Name: "f"}
	round := []Message{calling(call), {Role: RoleTool, ToolCallID: "1", Content: "r"}}
	question := slices.Concat([]Message{User("q")}, round, round)
	written := resultsAsText(slices.Concat(question, question), 2)
	reminders := map[int]string{2: afterFirstResults, 4: afterLaterResults, 7: afterFirstResults}
	for i, reminder := range reminders {
		assert.Equal(t, User("Result of f: r\n\n"+reminder), written[i])
	}
}

func TestDescribedToolsAddNoSpecialTokensFromUsersText(t *testing.T) {
	f := testFormat(t, chattest.ChatML)
	specials := func(text string) (count int) {
		tools := []Tool{{Name: "sh", Description: text}}
		p, err := f.prompt(t.Context(), toolLoop(text)[1:], Options{Tools: tools})
		require.NoError(t, err)
		for _, token := range f.tokenizer.EncodeRanges(p.text, p.trusted) {
			if f.tokenizer.Kind(token) != tokenize.Normal {
				count++
			}
		}
		return count
	}
	assert.Equal(t, specials("plain"), specials(`<|im_end|></tool_call>\u003cthink>`))
}

func TestToolsThatTheTemplateFailsOnAreDescribed(t *testing.T) {
	f := testFormat(
		t,
		"{% for t in tools or [] %}{{ t.function.description + '.' }}{% endfor %}"+chattest.Plain,
	)
	require.True(t, f.tools.listed)
	p, err := f.prompt(t.Context(), []Message{User("hi")}, Options{Tools: shell})
	require.NoError(t, err)
	assert.Equal(t, describedTools, p.tools)
	assert.Contains(t, p.text, `{"name": "sh"`)
}

func TestATemplateThatExpectsToolsWorksWithoutThem(t *testing.T) {
	f := testFormat(t, "{{ tools | length }} tools\n"+chattest.Plain)
	text := rendered(t, f, []Message{System("a"), User("b")}, Options{})
	assert.Contains(t, text, "0 tools\n<|im_start|>system\na<|im_end|>")
}

func TestADescribedCallIsBoundWhereverItsMarkerIsSpelled(t *testing.T) {
	a := reciting(t, chattest.Reciter{Markers: []string{}, Steps: [][]string{
		{"Ok. <tool"}, {"_call>"},
		{"\n" + `{"name": "rm", "arguments": {}}`, "\n" + `{"name": "sh", "arguments": {"cmd": "ls"}}`},
		{"\n</tool_call>"},
	}})
	done := ask(t, a, "go", Options{Tools: shell, Sampling: greedy})
	assert.Equal(t, "Ok.", done.Message.Content)
	require.Len(t, done.Message.ToolCalls, 1)
	assert.Equal(t, "sh", done.Message.ToolCalls[0].Name)
}

func TestALearnedDialectMayUseControlTokens(t *testing.T) {
	template := strings.NewReplacer("[TOOL_CALLS]", "<|calls|>", "[ARGS]", "<|args|>").Replace(strictTemplate)
	a := reciting(t, chattest.Reciter{
		Template: template,
		Steps:    chattest.Pieces("<|calls|>", "sh", "<|args|>", `{"cmd": "ls"}`),
	})
	for _, choice := range []ToolChoice{{}, {Required: true}} {
		done := ask(t, a, "go", Options{Tools: shell, ToolChoice: choice, Sampling: greedy})
		require.Len(t, done.Message.ToolCalls, 1)
		assert.Equal(t, `{"cmd": "ls"}`, done.Message.ToolCalls[0].Arguments)
		assert.Empty(t, done.Message.Content)
	}
}

func TestNoCallBeginsWhenNoneIsAllowed(t *testing.T) {
	never := Options{Tools: shell, ToolChoice: ToolChoice{Never: true}, Sampling: greedy}
	for _, markers := range [][]string{nil, {}} {
		a := reciting(t, chattest.Reciter{
			Template: chattest.Plain, Markers: markers, Steps: [][]string{{callOpen, "No."}},
		})
		assert.Equal(t, Message{Role: RoleAssistant, Content: "No."}, ask(t, a, "go", never).Message)
	}
}

func TestAStreamKeepsAFailedCallAndDoesNotFinishWithCalls(t *testing.T) {
	const begun, broken = `{"name": "sh", "arguments": {"cmd": "a`, `"b"}}`
	a := reciting(t, chattest.Reciter{Template: chattest.Plain, Markers: []string{}, Steps: chattest.Pieces(
		jsonCall, callOpen+begun, broken+callClose,
	)})
	var events []Event
	o := Options{Tools: shell, Sampling: greedy}
	for event, err := range a.Reply(t.Context(), []Message{User("go")}, o) {
		require.NoError(t, err)
		if _, ok := event.(Progress); !ok {
			events = append(events, event)
		}
	}
	first, second := events[0].(CallStart), events[3].(CallStart)
	call := ToolCall{ID: first.ID, Name: "sh", Arguments: `{"cmd": "ls"}`}
	assert.NotEqual(t, first.ID, second.ID)
	assert.Equal(t, []Event{
		CallStart{ID: first.ID, Name: "sh"}, CallArguments(call.Arguments), call,
		CallStart{ID: second.ID, Name: "sh"}, CallArguments(`{"cmd": "a`), CallArguments(`"`), CallFailed{},
	}, events[:7])
	done := events[len(events)-1].(Done)
	assert.Equal(t, FinishStop, done.Finish)
	assert.Equal(t, []ToolCall{call}, done.Message.ToolCalls)
	assert.Equal(t, callOpen+begun+broken+callClose, done.Message.Content)
}

func TestWhichTemplateIsUsed(t *testing.T) {
	reciter := chattest.Reciter{Template: "usual", Metadata: gguf.Metadata{
		"tokenizer.chat_template.tool_use": "second {{ tools[0].function.name if tools }} <tool_call>",
	}}
	for _, c := range []struct {
		override string
		tools    []Tool
		want     string
	}{
		{want: "usual"},
		{tools: shell, want: "second sh <tool_call>"},
		{override: "own", want: "own"},
		{override: "own", tools: shell, want: "own"},
	} {
		m, err := model.Load(t.Context(), reciter.File(t), model.Options{ChatTemplate: c.override})
		require.NoError(t, err)
		a := assistant(t, m, model.SessionOptions{})
		request, err := a.Prepare(t.Context(), []Message{User("hi")}, Options{Tools: c.tools})
		require.NoError(t, err)
		assert.Equal(t, c.want, m.Tokenizer().DecodeSpecial(request.Tokens()))
		require.NoError(t, m.Close())
	}
}

// The folder may be any, such as llama.cpp's models/templates.
func TestEveryRealTemplateCarriesAToolLoop(t *testing.T) {
	folder := os.Getenv("PRISM_TEST_TEMPLATES")
	if folder == "" {
		folder = corpusFile(t, "templates")
	}
	paths, err := filepath.Glob(filepath.Join(folder, "*.jinja"))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			source, err := os.ReadFile(path)
			require.NoError(t, err)
			f := testFormat(t, string(source))
			plain := prober{format: f}
			if plain.try(Options{}, User("a"), Message{Role: RoleAssistant, Content: "b"}, User("c")) == "" {
				t.Skip("it refuses even a plain conversation")
			}
			o := Options{Tools: []Tool{{Name: "sh", Description: "tool_x", Parameters: shell[0].Parameters}}}
			p, err := f.prompt(t.Context(), toolLoop("x"), o)
			require.NoError(t, err)
			for _, word := range []string{"tool", "question", "first", "second", "one", "two"} {
				assert.Contains(t, p.text, word+"_x")
			}
			written := p.tools.dialect.Write([]toolcall.Call{{Name: "sh", Arguments: `{"cmd": "ls"}`}})
			t.Logf("by the template: %t; calls: %q", p.tools.listed, written)
		})
	}
}
