package terminal

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTextCannotCommandATerminal(t *testing.T) {
	var screen strings.Builder
	_, err := io.WriteString(guarded{&screen}, "a\x1b]52;c;eA==\a\u009b2J\x9b\b\x7f\tb 🦙\r\n")
	require.NoError(t, err)
	assert.Equal(t, "a␛]52;c;eA==␇�2J�␈�\tb 🦙\n", screen.String())
	assert.Equal(t, "a b␛", Line("a\nb\x1b\n"))
}
