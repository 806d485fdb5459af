// Package terminal shows text and progress to a person, and reads what they type.
package terminal

import (
	"io"
	"os"
	"strings"
	"unicode"

	"golang.org/x/term"
)

// Is reports whether a stream is a terminal.
func Is(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Printable makes untrusted text safe to show. Line feeds and tabs stay and carriage returns go; other
// control characters, with which text could command a terminal, become visible symbols.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\n' || r == '\t' || !unicode.IsControl(r):
			return r
		case r == '\r':
			return -1
		case r < ' ':
			return '␀' + r
		default:
			return unicode.ReplacementChar
		}
	}, text)
}

// Line is like Printable, and also joins the text into one line.
func Line(text string) string {
	return strings.NewReplacer("\n", " ", "\t", " ").Replace(Printable(strings.TrimSpace(text)))
}

// Guard returns a writer that passes text through Printable if w is a terminal, and w itself otherwise.
// Each write must hold whole characters.
func Guard(w io.Writer) io.Writer {
	if Is(w) {
		return guarded{w}
	}
	return w
}

type guarded struct{ w io.Writer }

func (g guarded) Write(p []byte) (int, error) {
	if _, err := io.WriteString(g.w, Printable(string(p))); err != nil {
		return 0, err
	}
	return len(p), nil
}
