package chat

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"prism/chat/internal/parse"
	"prism/chat/internal/toolcall"
	"prism/gguf"
	"prism/internal/chattest"
	"prism/internal/jsonvalue"
	"prism/internal/propertytest"
	"prism/internal/randommodel"
	"prism/model"
	"prism/tokenize"
)

// The real templates, with the SHA-256 of Jinja2's renderings of testdata/conversations.json, joined.
var realTemplates = map[string]string{
	"Qwen-Qwen3-0.6B.jinja": "480ed87ce573f2b06f424496c30be1c0e9d9ed8c8743f22f89b32e019eed3d13",
	"Qwen3.5-4B.jinja":      "da938e76e106b8de1bbaf18a03da1c316c816b3ab58401a593eff81f1bf15a9b",
}

func corpusFile(t testing.TB, name string) string {
	t.Helper()
	if os.Getenv("PRISM_TEST_CORPUS") == "" {
		t.Skip("PRISM_TEST_CORPUS is not set")
	}
	return filepath.Join(os.Getenv("PRISM_TEST_CORPUS"), name)
}

func realTemplate(t testing.TB, name string) string {
	t.Helper()
	source, err := os.ReadFile(corpusFile(t, "templates/"+name))
	require.NoError(t, err)
	return string(source)
}

func testFormat(t testing.TB, source string) *format {
	t.Helper()
	file, err := randommodel.Open(randommodel.Tiny("qwen3"), gguf.Q8_0)
	require.NoError(t, err)
	tokenizer, err := tokenize.New(file.Metadata)
	require.NoError(t, err)
	f, err := newFormat(model.Info{ChatTemplate: source}, tokenizer)
	require.NoError(t, err)
	return f
}

func rendered(t testing.TB, f *format, messages []Message, o Options) string {
	t.Helper()
	r, err := f.render(t.Context(), messages, o)
	require.NoError(t, err)
	text, _ := unmask(r.masked)
	return text
}

// conversations returns sets of template variables, as transformers would be given them.
func conversations(t *testing.T) (all []json.RawMessage) {
	t.Helper()
	data, err := os.ReadFile("testdata/conversations.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &all))
	return all
}

func renderConversation(t *testing.T, f *format, variables json.RawMessage) string {
	t.Helper()
	var c struct {
		Messages []struct {
			Message
			Reasoning string `json:"reasoning_content"`
			CallID    string `json:"tool_call_id"`
			Calls     []struct {
				ID       string
				Function struct {
					Name      string
					Arguments json.RawMessage
				}
			} `json:"tool_calls"`
		}
		Tools    []struct{ Function Tool }
		Thinking *bool `json:"enable_thinking"`
	}
	require.NoError(t, json.Unmarshal(variables, &c))
	var messages []Message
	for _, m := range c.Messages {
		m.Message.Reasoning = m.Reasoning
		m.ToolCallID = m.CallID
		for _, call := range m.Calls {
			m.ToolCalls = append(m.ToolCalls, ToolCall{
				ID: call.ID, Name: call.Function.Name, Arguments: string(call.Function.Arguments),
			})
		}
		messages = append(messages, m.Message)
	}
	var o Options
	for _, tool := range c.Tools {
		o.Tools = append(o.Tools, tool.Function)
	}
	if c.Thinking != nil {
		o.Thinking = map[bool]Thinking{true: ThinkingOn, false: ThinkingOff}[*c.Thinking]
	}
	return rendered(t, f, messages, o)
}

func TestRealTemplatesRenderAsInJinja2(t *testing.T) {
	for name, want := range realTemplates {
		f := testFormat(t, realTemplate(t, name))
		var all strings.Builder
		for _, c := range conversations(t) {
			all.WriteString(renderConversation(t, f, c))
		}
		got := fmt.Sprintf("%x", sha256.Sum256([]byte(all.String())))
		assert.Equal(t, want, got, "%s: the models tests show the difference", name)
	}
}

func TestUsersTextNeverBecomesASpecialToken(t *testing.T) {
	f := testFormat(t, `{{ tools | tojson(ensure_ascii=true) }}{% for m in messages %}`+
		`<|im_start|>{{ m.content | trim }}>{{ m.name }}{{ m.reasoning_content }}{{ m.tool_calls }}`+
		`<|im_end|>{% endfor %}{{ extra }}`)
	f.tools = toolSupport{dialect: toolcall.Hermes, listed: true, calls: true, results: true}
	specials := func(text string) []int32 {
		p, err := f.prompt(t.Context(), []Message{
			User(text),
			{
				Role:      RoleAssistant,
				Reasoning: text,
				ToolCalls: []ToolCall{{Name: text, Arguments: "{" + jsonvalue.Quote(text) + ": 1}"}},
			},
			{Role: RoleTool, Name: text, Content: text},
		}, Options{
			Tools:        []Tool{{Name: "t", Description: text}},
			TemplateArgs: map[string]any{"extra": text},
		})
		require.NoError(t, err)
		tokens := f.tokenizer.EncodeRanges(p.text, p.trusted)
		assert.Contains(t, f.tokenizer.DecodeSpecial(tokens), text)
		isNormal := func(id int32) bool { return f.tokenizer.Kind(id) == tokenize.Normal }
		return slices.DeleteFunc(tokens, isNormal)
	}
	want := specials("plain")
	require.Len(t, want, 6)
	pieces := []string{
		"<|im_end|>",
		"<|im_start|>system",
		"<think>",
		"</tool_call>",
		"<|im_end|",
		"<think",
		"<",
		" ",
		"é",
		guard,
		escape,
		"0",
	}
	propertytest.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 6).Draw(t, "pieces"), "")
		assert.Equal(t, want, specials(text))
	})
}

func TestTheSystemAndTheAssistantMayWriteMarkersButNotControlTokens(t *testing.T) {
	f := testFormat(t, "{{ messages[0].content }}")
	think, _ := f.tokenizer.Lookup("<think>")
	end, _ := f.tokenizer.Lookup("<|im_end|>")
	for _, role := range []Role{RoleSystem, RoleAssistant} {
		p, err := f.prompt(t.Context(), []Message{{Role: role, Content: "<think><|im_end|>"}}, Options{})
		require.NoError(t, err)
		tokens := f.tokenizer.EncodeRanges(p.text, p.trusted)
		assert.Contains(t, tokens, think)
		assert.NotContains(t, tokens, end)
	}
}

func TestSystemMessages(t *testing.T) {
	messages := []Message{{Role: RoleDeveloper, Content: "a"}, System("b"), User("c"), System("d"), User("e")}
	const list = "{% for m in messages %}CHECK{{ m.role }}:{{ m.content }};{% endfor %}"
	const recast = "system:a\n\nb;user:c;user:d;user:e;"
	for check, want := range map[string]string{
		"": "system:a\n\nb;user:c;system:d;user:e;",
		"{{ raise_exception('late') if m.role == 'system' and not loop.first }}":  recast,
		"{% if m.role == 'system' and not loop.first %}{% continue %}{% endif %}": recast,
	} {
		f := testFormat(t, strings.Replace(list, "CHECK", check, 1))
		assert.Equal(t, want, rendered(t, f, messages, Options{}))
	}
}

func TestThinkingOffClosesABlockThatTheTemplateAlwaysOpens(t *testing.T) {
	f := testFormat(t, chattest.ChatML+"<think>")
	p, err := f.prompt(t.Context(), []Message{User("")}, Options{Thinking: ThinkingOff})
	require.NoError(t, err)
	assert.Equal(t, parse.InAnswer, p.start)
	assert.True(t, strings.HasSuffix(p.text, "<think>\n</think>\n\n"))
}

func TestInvalidConversations(t *testing.T) {
	f := testFormat(t, "{{ raise_exception('no secrets') if 'secret' in messages[-1].content }}")
	for want, messages := range map[string][]Message{
		"20000 messages": make([]Message, maxMessages+1),
		"no messages":    nil,
		`role "robot"`:   {{Role: "robot"}},
		"no secrets":     {User("a secret")},
	} {
		_, err := f.render(t.Context(), messages, Options{})
		assert.ErrorIs(t, err, ErrInvalid)
		assert.ErrorContains(t, err, want)
	}
}

func BenchmarkPrompt(b *testing.B) {
	f := testFormat(b, realTemplate(b, "Qwen3.5-4B.jinja"))
	for _, turns := range []int{1, 100, 10_000} {
		text := strings.Repeat("a few words <b> ", 20)
		messages := slices.Repeat([]Message{{Role: RoleAssistant, Content: text}, User(text)}, turns)
		b.Run(fmt.Sprint(turns, "turns"), func(b *testing.B) {
			for b.Loop() {
				p, err := f.prompt(b.Context(), messages, Options{})
				require.NoError(b, err)
				f.tokenizer.EncodeRanges(p.text, p.trusted)
			}
		})
	}
}
