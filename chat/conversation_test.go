package chat

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/internal/chattest"
	"prism/model"
)

func conversation(t *testing.T, size int) *Conversation {
	t.Helper()
	m := chattest.Scripted(t, []string{"<|one|>", "First", " reply"}, []string{"<|two|>", "Second"})
	a := assistant(t, m, model.SessionOptions{Context: size})
	c, err := a.NewConversation(Options{}, System("system"))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, c.Close()) })
	return c
}

func contents(c *Conversation) (texts []string) {
	for _, m := range c.Messages() {
		texts = append(texts, m.Content)
	}
	return texts
}

func TestUndoRetryAndClear(t *testing.T) {
	c := conversation(t, 0)
	_, err := Collect(c.Retry(t.Context()))
	require.ErrorIs(t, err, ErrInvalid)
	assert.False(t, c.Undo())

	collect(t, c.Send(t.Context(), "two"))
	collect(t, c.Send(t.Context(), "one"))
	assert.Equal(t, []string{"system", "two", "Second", "one", "First reply"}, contents(c))

	c.Options.MaxTokens = 1
	usage := collect(t, c.Retry(t.Context())).Usage
	assert.Equal(t, []string{"system", "two", "Second", "one", "First"}, contents(c))
	assert.InDelta(t, usage.PromptTokens, usage.CachedTokens, 1)

	assert.True(t, c.Undo())
	assert.Equal(t, []string{"system", "two", "Second"}, contents(c))
	c.Clear()
	assert.Equal(t, []string{"system"}, contents(c))
}

func TestAnInterruptedReplyIsKeptAsDelivered(t *testing.T) {
	c := conversation(t, 0)
	for event := range c.Send(t.Context(), "one") {
		if _, ok := event.(Text); ok {
			break
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var last error
	for event, err := range c.Send(ctx, "one") {
		if _, ok := event.(Text); ok {
			cancel()
		}
		last = err
	}
	assert.ErrorIs(t, last, context.Canceled)
	assert.Equal(t, []string{"system", "one", "First", "one", "First"}, contents(c))
}

func TestAFullContextDropsTheOldestTurns(t *testing.T) {
	c := conversation(t, 256)
	const turns = 20
	dropped, notices := 0, 0
	for range turns {
		for event, err := range c.Send(t.Context(), "one") {
			require.NoError(t, err)
			if notice, ok := event.(Dropped); ok {
				dropped += notice.Turns
				notices++
			}
		}
		assert.Equal(t, []string{"system", "one", "First reply"}, contents(c)[:3])
	}
	assert.Len(t, c.Messages(), 1+2*(turns-dropped))
	assert.Greater(t, dropped, notices, "each notice should make room for several turns")

	before := c.Messages()
	_, err := Collect(c.Send(t.Context(), strings.Repeat("x", 256)))
	assert.ErrorAs(t, err, new(*model.ContextError))
	assert.Equal(t, before, c.Messages())
}

func TestLeavingAtADroppedEventKeepsTheMessage(t *testing.T) {
	c := conversation(t, 256)
	for left := false; !left; {
		for event, err := range c.Send(t.Context(), "one") {
			require.NoError(t, err)
			_, left = event.(Dropped)
			if left {
				break
			}
		}
	}
	assert.Equal(t, User("one"), c.Messages()[len(c.Messages())-1])
}
