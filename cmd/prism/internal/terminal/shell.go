package terminal

import (
	"bytes"
	"context"
	"io"
	"os"
	"regexp"
	"slices"
	"unicode"
	"unicode/utf8"
	_ "unsafe" // for go:linkname

	"github.com/reeflective/readline"
)

// This file holds what reeflective/readline v1.3.0 needs to lose no keys and never to hang. The tests in
// editor_test.go tell which parts a later release has made needless.

var shellSettings = map[string]any{
	// Asking where the cursor is hangs on a terminal that does not answer, and drops the keys that arrive
	// together with the answer.
	"cursor-position-probe": false,
	// The shell would turn bracketed paste off after each line. Editor keeps it on.
	"enable-bracketed-paste": false,
	"convert-meta":           false,     // or é would be a key with Alt
	"cursor-emacs":           "default", // the cursor keeps its shape
}

// makeRoomBelow moves two rows down, which scrolls at the bottom of the screen, and up again.
const makeRoomBelow = "\x1bD\x1bD\x1bM\x1bM"

func newShell() (*readline.Shell, error) {
	shell := readline.NewShell()
	for name, value := range shellSettings {
		if err := shell.Config.Set(name, value); err != nil {
			return nil, err
		}
	}
	// The shell clears the row below its line. At the bottom of the screen it would clear the line itself.
	shell.SyntaxHighlighter = func(line []rune) string { return string(line) + makeRoomBelow }
	// The shell's own command drops accents and vowel signs, and moves the cursor by a character's width.
	shell.Keymap.Register(map[string]func(){"self-insert": func() {
		shell.History.SkipSave() // Undo takes back a run of typing, not each key.
		if typed := shell.Keys.Caller(); !slices.ContainsFunc(typed, unicode.IsControl) {
			shell.Cursor().InsertAt(typed...)
		}
	}})
	return shell, nil
}

// shellInput is the variable that the library means its input to be replaced through, but does not export.
//
//go:linkname shellInput github.com/reeflective/readline/internal/core.Stdin
var shellInput io.ReadCloser

// redirectShell makes the shell read through a keyReader and draw on screen, until restore is called.
func redirectShell(ctx context.Context, screen *os.File) (restore func()) {
	input := shellInput
	output := os.Stdout
	shellInput = io.NopCloser(keyReader{ctx: ctx, source: input})
	os.Stdout = screen
	return func() {
		shellInput = input
		os.Stdout = output
	}
}

// A keyReader passes on what the terminal sends, in whole characters, until its context ends.
type keyReader struct {
	ctx    context.Context
	source io.Reader
}

// cursorReport is also what Shift-F3 sends. The shell would wait for ever for someone to take it.
var cursorReport = regexp.MustCompile(`\x1b\[\d+;\d+R`)

func (r keyReader) Read(p []byte) (int, error) {
	type result struct {
		keys []byte
		err  error
	}
	done := make(chan result, 1)
	go func() { // A read from a terminal cannot be interrupted, only left behind.
		keys, err := readCharacters(r.source, len(p))
		done <- result{keys: keys, err: err}
	}()
	select {
	case <-r.ctx.Done():
		return 0, io.EOF
	case read := <-done:
		keys := cursorReport.ReplaceAll(read.keys, nil)
		// To the shell these two are one character, and not Enter.
		keys = bytes.ReplaceAll(keys, []byte("\r\n"), []byte("\r"))
		return copy(p, keys), read.err
	}
}

// readCharacters reads at least one byte and at most limit, and does not stop within a character.
func readCharacters(source io.Reader, limit int) ([]byte, error) {
	keys := make([]byte, limit)
	count, err := source.Read(keys[:limit-utf8.UTFMax])
	for err == nil && count < limit && endsWithinCharacter(keys[:count]) {
		var more int
		more, err = source.Read(keys[count : count+1])
		count += more
	}
	return keys[:count], err
}

func endsWithinCharacter(text []byte) bool {
	for i, b := range slices.Backward(text) {
		if utf8.RuneStart(b) {
			return !utf8.FullRune(text[i:])
		}
	}
	return false
}
