package terminal

import (
	"io"
	"os"
	"strings"

	"github.com/mattn/go-runewidth"
	"golang.org/x/term"
)

const tabWidth = 8

// Columns returns the width of a stream's terminal, or 0 if it is none.
func Columns(stream io.Writer) int {
	file, isFile := stream.(*os.File)
	if !isFile {
		return 0
	}
	columns, _, _ := term.GetSize(int(file.Fd())) // 0 after an error
	return columns
}

// Wrapper breaks streamed text into lines at blanks. It holds back each word until the word has ended. Fenced
// code is left as it is, so that it can be copied.
type Wrapper struct {
	// Columns is the width of a line. At 0, text passes unchanged.
	Columns int

	column       int
	blanks, word string // held back
	inCode       bool
}

// Add returns what can be shown, now that some more text has arrived.
func (w *Wrapper) Add(text string) string {
	if w.Columns == 0 {
		return text
	}
	var out strings.Builder
	for _, r := range text {
		switch {
		case r == '\n':
			out.WriteString(w.Flush() + "\n")
			w.column = 0
		case r == ' ' || r == '\t':
			if w.word != "" {
				out.WriteString(w.Flush())
			}
			w.blanks += string(r)
		case runewidth.RuneWidth(r) > 1:
			// Scripts with wide characters have no blanks, and may break before any character.
			if w.word != "" {
				out.WriteString(w.Flush())
			}
			w.word = string(r)
		default:
			w.word += string(r)
			// The terminal will have to break so long a word, and it need not wait.
			if len(w.word) > 4*w.Columns {
				out.WriteString(w.Flush())
			}
		}
	}
	return out.String()
}

// Flush returns what has been held back.
func (w *Wrapper) Flush() string {
	blanks, word := w.blanks, w.word
	w.blanks = ""
	w.word = ""
	if w.column == 0 && strings.HasPrefix(word, "```") {
		w.inCode = !w.inCode
	}
	start := w.column
	for _, blank := range blanks {
		if blank == '\t' {
			start += tabWidth - 1 - start%tabWidth
		}
		start++
	}
	width := runewidth.StringWidth(word)
	fits := start+width <= w.Columns
	if fits || w.inCode || w.column == 0 || width > w.Columns || word == "" {
		w.column = start + width
		// A line that the terminal broke by itself goes on in the middle of the next row.
		if !w.inCode && w.column > w.Columns && w.Columns > 0 {
			w.column = (w.column-1)%w.Columns + 1
		}
		return blanks + word
	}
	w.column = width
	return "\n" + word
}
