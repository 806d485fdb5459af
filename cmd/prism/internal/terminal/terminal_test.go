package terminal

import (
	"bufio"
	"io"
	"strings"
	"testing"
	"testing/iotest"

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

func TestAPasteWithLineBreaksBecomesOneMessage(t *testing.T) {
	keys := "\x1b[Afix " + pasteStart + "a~\r\tb\r\nc\r" + pasteEnd + pasteStart + pasteEnd + pasteStart + " now" + pasteEnd + "\r"
	pastes := &pasteReader{keys: bufio.NewReader(iotest.OneByteReader(strings.NewReader(keys)))}
	typed, err := io.ReadAll(pastes)
	require.NoError(t, err)
	assert.Equal(t, "\x1b[Afix [paste 1: 3 lines] now\r", string(typed))
	assert.Equal(t, "fix a~\n\tb\nc\n now", pastes.unfold("fix [paste 1: 3 lines] now"))
}
