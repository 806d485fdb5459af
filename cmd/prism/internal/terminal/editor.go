package terminal

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize/english"
	"github.com/reeflective/readline"
)

const (
	bracketPastesOn  = "\x1b[?2004h"
	bracketPastesOff = "\x1b[?2004l"
	// blockQuote opens and closes a message that is typed over several lines.
	blockQuote = `"""`
	// maxInlinePaste limits the bytes of a paste that is shown, since a line must fit the screen.
	maxInlinePaste = 400
)

// ErrInterrupt is returned for Ctrl-C at the prompt.
var ErrInterrupt = readline.ErrInterrupt

// Editor reads messages from the terminal, with line editing and a history that is never written to disk.
type Editor struct {
	shell  *readline.Shell
	screen *os.File
	pastes []string // labels, each followed by the text that it stands for
}

// NewEditor returns an editor that reads standard input and completes the given commands. It draws on
// standard output, or on standard error if that is redirected.
func NewEditor(commands ...string) (*Editor, error) {
	e := &Editor{screen: os.Stdout}
	if !Is(os.Stdout) {
		e.screen = os.Stderr
	}
	shell, err := newShell()
	if err != nil {
		return nil, err
	}
	shell.PasteTransformer = e.fold
	shell.Completer = func(line []rune, _ int) readline.Completions {
		if !strings.HasPrefix(string(line), "/") {
			return readline.Completions{}
		}
		return readline.CompleteValues(commands...)
	}
	e.shell = shell
	// This stays on between messages, so that a paste during a reply stays whole too.
	_, err = io.WriteString(e.screen, bracketPastesOn)
	return e, err
}

// Close restores the terminal.
func (e *Editor) Close() error {
	_, err := io.WriteString(e.screen, bracketPastesOff)
	return err
}

// Read returns the next message. Ctrl-D on an empty line, and the end of ctx, give io.EOF.
func (e *Editor) Read(ctx context.Context) (string, error) {
	message, err := e.readLine(ctx, ">>> ")
	message, quoted := strings.CutPrefix(message, blockQuote)
	if quoted {
		for err == nil && !strings.HasSuffix(message, blockQuote) {
			var line string
			line, err = e.readLine(ctx, "... ")
			message += "\n" + line
		}
		message = strings.Trim(strings.TrimSuffix(message, blockQuote), "\n")
	}
	return strings.NewReplacer(e.pastes...).Replace(message), err
}

func (e *Editor) readLine(ctx context.Context, prompt string) (string, error) {
	e.shell.Prompt.Primary(func() string { return prompt })
	defer redirectShell(ctx, e.screen)()
	return e.shell.Readline()
}

// fold returns what the line shows for a paste: a label, if the paste is long or holds line breaks or other
// control characters.
func (e *Editor) fold(paste string) string {
	if len(paste) <= maxInlinePaste && !strings.ContainsFunc(paste, unicode.IsControl) {
		return paste
	}
	lines := strings.Count(strings.TrimSuffix(paste, "\n"), "\n") + 1
	label := fmt.Sprintf("[paste %d: %s]", len(e.pastes)/2+1, english.Plural(lines, "line", ""))
	e.pastes = append(e.pastes, label, paste)
	return label
}
