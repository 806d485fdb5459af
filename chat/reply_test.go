package chat

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMarkersSpelledInOrdinaryTokensAreText(t *testing.T) {
	a := scripted(t,
		[]string{"<|hi|>", thinkOpen, "a </th", "ink> b", thinkClose, "It says " + jsonCall},
		[]string{"<|quote|>", "<thi", "nk>x"},
	)
	done := ask(t, a, "hi", Options{Tools: shell})
	want := Message{Role: RoleAssistant, Reasoning: "a </think> b", Content: "It says " + jsonCall}
	assert.Equal(t, want, done.Message)
	assert.Equal(t, "<think>x", ask(t, a, "quote", Options{}).Message.Content)
}

func TestTokensThatAStopStringRemovesAreNotOfTheAnswer(t *testing.T) {
	a := scripted(t, []string{"<|hi|>", "one ", "\xc3", "\xa9", "two E", "ND", callOpen, " more"})
	for stop, want := range map[string]string{
		"END": "one étwo E", "étwo": "one ", "one": "", callOpen: "one étwo END", "ND<": "one étwo E",
		"more!": "one étwo END<tool_call> more",
	} {
		got := ""
		o := Options{Stop: []string{stop}, LogProbs: true}
		for event, err := range a.Reply(t.Context(), []Message{User("hi")}, o) {
			require.NoError(t, err)
			if token, ok := event.(Token); ok && token.Answer {
				got += a.model.Tokenizer().Spelling(token.Token)
			}
		}
		assert.Equal(t, want, got, stop)
	}
}
