package terminal

import (
	"bufio"
	"context"
	"io"
	"os"
	"strings"

	"github.com/chzyer/readline"
)

const (
	bracketPastesOn  = "\x1b[?2004h"
	bracketPastesOff = "\x1b[?2004l"
	// blockQuote opens and closes a message that is typed over several lines.
	blockQuote = `"""`
)

// ErrInterrupt is returned for Ctrl-C at the prompt.
var ErrInterrupt = readline.ErrInterrupt

// Editor reads messages from the terminal, with line editing and a history that is never written to disk.
type Editor struct {
	lines  *readline.Instance
	pastes *pasteReader
}

// NewEditor returns an editor that reads standard input, echoes on standard error and completes the given words.
func NewEditor(words ...string) (*Editor, error) {
	completer := readline.NewPrefixCompleter()
	for _, word := range words {
		completer.Children = append(completer.Children, readline.PcItem(word))
	}
	pastes := &pasteReader{keys: bufio.NewReader(readline.Stdin)}
	lines, err := readline.NewEx(&readline.Config{
		Stdin: readline.NewCancelableStdin(pastes), Stdout: readline.Stderr, AutoComplete: completer, EOFPrompt: "\n",
	})
	return &Editor{lines, pastes}, err
}

// Close restores the terminal.
func (e *Editor) Close() error {
	_, _ = io.WriteString(os.Stderr, bracketPastesOff)
	return e.lines.Close()
}

// Read returns the next message. Ctrl-D on an empty line, and the end of ctx, give io.EOF.
func (e *Editor) Read(ctx context.Context) (string, error) {
	defer context.AfterFunc(ctx, func() { _ = e.Close() })()
	_, _ = io.WriteString(os.Stderr, bracketPastesOn) // left on, so that a paste during a reply stays whole too

	message, err := e.readLine(">>> ")
	message, quoted := strings.CutPrefix(message, blockQuote)
	if quoted {
		for err == nil && !strings.HasSuffix(message, blockQuote) {
			var line string
			line, err = e.readLine("... ")
			message += "\n" + line
		}
		message = strings.Trim(strings.TrimSuffix(message, blockQuote), "\n")
	}
	return e.pastes.unfold(message), err
}

func (e *Editor) readLine(prompt string) (string, error) {
	e.lines.SetPrompt(prompt)
	return e.lines.Readline()
}
