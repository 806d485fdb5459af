package chat

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"prism/internal/chattest"
)

func calling(calls ...ToolCall) Message { return Message{Role: RoleAssistant, ToolCalls: calls} }

func TestReplayedArgumentsAreAMappingInTheOrderWritten(t *testing.T) {
	f := testFormat(t, chattest.Plain)
	for arguments, want := range map[string]string{
		`{"z":1,"a":2}`:   `{"z": 1, "a": 2}`,
		`"{\"z\": 1}"`:    `{"z": 1}`,
		`{'z': True}`:     `{"z": true}`,
		``:                `{}`,
		`null`:            `{}`,
		`{"z":`:           `{}`,
		`[1]`:             `{}`,
		`{"z": "\ud83d"}`: `{}`,
	} {
		text := rendered(t, f, []Message{calling(ToolCall{Name: "f", Arguments: arguments})}, Options{})
		assert.Contains(t, text, `{"name": "f", "arguments": `+want+`}`, arguments)
	}
}

// strictTemplate demands all that Llama's, Mistral's and Gemma's do.
const strictTemplate = `{{ tools | tojson if tools }}{% set turn = namespace(user=true) %}
{%- for m in messages %}
	{%- if m.role == 'system' or m.tool_calls | length > 1 %}{{ raise_exception('no') }}{% endif %}
	{%- if m.role != 'tool' and not m.tool_calls %}
		{%- if (m.role == 'user') != turn.user %}{{ raise_exception('no') }}{% endif %}
		{%- set turn.user = not turn.user %}
	{%- endif %}
	{{- m.role[0] }}:{{ m.content }}
	{%- for call in m.tool_calls %}
		{%- if call.id | length != 9 %}{{ raise_exception('no') }}{% endif %}
		{{- '[TOOL_CALLS]' ~ call.function.name ~ '[ARGS]' ~ call.function.arguments | tojson }}
	{%- endfor %}<|im_end|>
{%- endfor %}`

func TestAHistoryIsBroughtIntoTheShapeThatTheTemplateDemands(t *testing.T) {
	f := testFormat(t, strictTemplate)
	one, two := ToolCall{ID: "1", Name: "f"}, ToolCall{ID: "2", Name: "g"}
	said := Message{Role: RoleAssistant, Content: "b"}
	for want, messages := range map[string][]Message{
		"u:s\n\na;":                 {System("s"), User("a")},
		"u:a\n\nc;":                 {User("a"), User("c")},
		"u:Continue.;a:b\n\nb;u:c;": {said, said, User("c")},
		"u:a;a:b;u:s\n\nc;":         {User("a"), said, System("s"), User("c")},
		"u:a;a:f{};t:r\n\ns;":       {User("a"), calling(one), one.Result("r"), System("s")},
		"u:a;a:f{};t:r;a:;u:c;":     {User("a"), calling(one), one.Result("r"), User("c")},
		"u:a;a:f{};t:r;a:g{};t:q;":  {User("a"), calling(one, two), one.Result("r"), two.Result("q")},
	} {
		brief := strings.NewReplacer("<|im_end|>", ";", "[TOOL_CALLS]", "", "[ARGS]", "")
		assert.Equal(t, want, brief.Replace(rendered(t, f, messages, Options{})))
	}
}

func TestACallThatTheTemplateCannotShowIsWrittenAsText(t *testing.T) {
	unanswered := []Message{User("a"), calling(ToolCall{Name: "f"}), User("c")}
	text := rendered(t, testFormat(t, strictTemplate), unanswered, Options{})
	assert.Contains(t, text, "a:<tool_call>\n"+`{"name": "f", "arguments": {}}`)
}
