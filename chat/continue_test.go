package chat

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/chat/internal/parse"
	"prism/internal/chattest"
	"prism/model"
	"prism/sample"
)

func TestAContinuedMessageStaysOpen(t *testing.T) {
	const turns = "{% for m in messages %}[{{ m.content | trim }}]{% endfor %}"
	for _, c := range []struct {
		template string
		last     Message
		want     string
		start    parse.Phase
	}{
		{turns + "[", Message{Content: "Colour: "}, "[Pick.][Colour: ", parse.InAnswer},
		{turns + "[", Message{}, "[Pick.][", parse.AtStart},
		{turns + "[", Message{Reasoning: "Red or"}, "[Pick.][<think>\nRed or", parse.InReasoning},
		{turns + "[<think>", Message{Reasoning: "Red or"}, "[Pick.][<think>Red or", parse.InReasoning},
		{turns + "[", Message{Content: "<think>\nRed or"}, "[Pick.][<think>\nRed or", parse.InReasoning},
	} {
		c.last.Role = RoleAssistant
		messages := []Message{User("Pick."), c.last}
		p, err := testFormat(t, c.template).prompt(t.Context(), messages, Options{Continue: true})
		require.NoError(t, err)
		assert.Equal(t, c.want, p.text)
		assert.Equal(t, c.start, p.start, c.want)
	}
}

func TestWhatCannotBeContinued(t *testing.T) {
	f := testFormat(t, "{{ messages[0].content }}")
	for want, c := range map[string]struct {
		last    Message
		grammar *sample.Grammar
	}{
		"tool calls": {last: Message{ToolCalls: []ToolCall{{Name: "f"}}}},
		"grammar":    {last: Message{Content: "{"}, grammar: sample.JSONObject()},
		"leaves out": {last: Message{Content: "a"}},
	} {
		c.last.Role = RoleAssistant
		_, err := f.prompt(
			t.Context(),
			[]Message{User("hi"), c.last},
			Options{Continue: true, Grammar: c.grammar},
		)
		assert.ErrorIs(t, err, ErrInvalid)
		assert.ErrorContains(t, err, want)
	}
}

func TestAConversationJoinsAContinuationToItsMessage(t *testing.T) {
	a := assistant(t, chattest.Scripted(t, []string{":", " blue"}), model.SessionOptions{})
	c, err := a.NewConversation(Options{Continue: true})
	require.NoError(t, err)
	defer func() { require.NoError(t, c.Close()) }()
	done := collect(t, c.Append(t.Context(), User("Pick."), Message{Role: RoleAssistant, Content: "Colour:"}))
	assert.Equal(t, " blue", done.Message.Content)
	assert.Equal(t, []Message{User("Pick."), {Role: RoleAssistant, Content: "Colour: blue"}}, c.Messages())
}
