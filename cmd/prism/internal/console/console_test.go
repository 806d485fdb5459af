package console

import (
	"context"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/chat"
	"prism/cmd/prism/internal/terminal"
	"prism/model"
	"prism/sample"
)

const hybridModel = "../../../../testdata/models/qwen35.Q1_0.gguf"

func TestAnswersAndReasoningGoToTheirOwnStreams(t *testing.T) {
	var answers, notes strings.Builder
	printer := NewPrinter(&answers, &notes)
	printer.dim = true
	want := chat.Done{Usage: chat.Usage{
		PromptTokens: 30, CachedTokens: 10, Prefill: time.Second, CompletionTokens: 5, Decode: time.Second,
	}}
	events := []chat.Event{chat.Reasoning("hm\x1b[2J\n"), chat.Text("Par"), chat.Text("is"), want}
	done, err := printer.Reply(func(yield func(chat.Event, error) bool) {
		for _, event := range events {
			yield(event, nil)
		}
	})
	require.NoError(t, err)
	assert.Equal(t, want, done)
	assert.Equal(t, "Paris\n", answers.String())
	assert.Contains(t, notes.String(), "\x1b[2mhm␛[2J\n\x1b[0m")
	assert.Contains(t, notes.String(),
		"prompt: 30 tokens, 10 reused, 20.0 tokens/s; reply: 5 tokens, 4.0 tokens/s")
}

// converse types lines into a seeded chat, "^C" standing for Ctrl-C, and returns its messages and notices.
func converse(t *testing.T, lines ...string) ([]chat.Message, string) {
	m, err := model.Open(t.Context(), hybridModel, model.Options{Threads: 1})
	require.NoError(t, err)
	defer func() { _ = m.Close() }()
	assistant, err := chat.New(m, model.SessionOptions{Context: 128})
	require.NoError(t, err)
	options := chat.Options{MaxTokens: 4, Sampling: func(o *sample.Options) { o.Seed = new(uint64(1)) }}
	conversation, err := assistant.NewConversation(options, chat.System("s"))
	require.NoError(t, err)
	read := func(context.Context) (string, error) {
		if len(lines) == 0 {
			return "", io.EOF
		}
		line := lines[0]
		lines = lines[1:]
		if line == "^C" {
			return "", terminal.ErrInterrupt
		}
		return line, nil
	}
	var notes strings.Builder
	d := dialogue{conversation: conversation, printer: NewPrinter(io.Discard, &notes)}
	require.NoError(t, d.run(t.Context(), read))
	return conversation.Messages(), notes.String()
}

func TestChatCommands(t *testing.T) {
	first, _ := converse(t, "a")
	require.Len(t, first, 3)

	undone, notes := converse(t, "/undo", "a", "^C", " ", "/etc/hosts", "/nope", "/undo", "/exit", "unread")
	assert.Equal(t, first, undone)
	assert.Contains(t, notes, "nothing to undo")
	assert.Contains(t, notes, "/nope is not a command")

	retried, _ := converse(t, "a", "/retry")
	assert.Equal(t, first[:2], retried[:2])
	assert.NotEqual(t, first[2], retried[2])

	cleared, _ := converse(t, "a", "b", "/clear")
	assert.Equal(t, first[:1], cleared)
}

func TestAChatOutlivesItsContext(t *testing.T) {
	messages, notes := converse(t, "a", strings.Repeat("x", 200), "b", "c", "d", "e")
	assert.Contains(t, notes, "Error: ")
	assert.Contains(t, notes, "The context is full")
	assert.Equal(t, chat.System("s"), messages[0])
	assert.Equal(t, chat.User("e"), messages[len(messages)-2])
}
