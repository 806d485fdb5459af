//go:build unix

package console

import (
	"bufio"
	"io"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNoticesWrapAtWordsOnATerminal(t *testing.T) {
	t.Setenv("NO_COLOR", "1")
	screen, device, err := pty.Open()
	require.NoError(t, err)
	defer func() { _ = screen.Close() }()
	defer func() { _ = device.Close() }()
	require.NoError(t, pty.Setsize(device, &pty.Winsize{Rows: 10, Cols: 12}))

	NewPrinter(io.Discard, device).Note("Forgot the last turn.")

	shown, err := bufio.NewReader(screen).ReadString('.')
	require.NoError(t, err)
	assert.Equal(t, "Forgot the\r\nlast turn.", shown)
}
