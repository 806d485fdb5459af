package console

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/chat"
	"prism/internal/chattest"
	"prism/model"
)

func TestAnImageGoesWithTheNextMessage(t *testing.T) {
	assistant, err := chat.New(chattest.Seeing(t, chattest.Plain), model.SessionOptions{})
	require.NoError(t, err)
	conversation, err := assistant.NewConversation(chat.Options{MaxTokens: 1})
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "my photo.png")
	require.NoError(t, os.WriteFile(path, chattest.Picture(t, 1), 0o600))
	dropped := `"` + path + `"`
	if runtime.GOOS != "windows" {
		dropped = strings.ReplaceAll(path, " ", `\ `)
	}

	var notes strings.Builder
	d := dialogue{
		conversation: conversation,
		printer:      NewPrinter(io.Discard, &notes),
		enableVision: func(context.Context) error { return nil },
	}
	for _, line := range []string{
		"/image " + path, "/undo", "/image missing.png",
		"/image '" + path + "' ", "/image " + dropped, "a", "b",
	} {
		d.handle(t.Context(), line)
	}
	messages := conversation.Messages()
	require.Len(t, messages, 4)
	assert.Len(t, messages[0].Images, 2)
	assert.Empty(t, messages[2].Images)
	assert.Contains(t, notes.String(), "Error: open missing.png")
	assert.Regexp(t, `1\d\d reused`, notes.String())
}
