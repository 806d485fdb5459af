package terminal

import (
	"bufio"
	"bytes"
	"fmt"
	"strings"
	"sync"
	"unicode"

	"github.com/dustin/go-humanize/english"
)

// In bracketed-paste mode a terminal puts these around pasted text.
const (
	pasteStart = "\x1b[200~"
	pasteEnd   = "\x1b[201~"
)

// inlinePasteBytes is the longest paste that is typed into the line, each character of which redraws it.
const inlinePasteBytes = 400

// pasteReader passes keys through, but folds a long or multi-line paste into a label. The line editor
// would otherwise take its line breaks for Enter and its tabs for commands.
type pasteReader struct {
	keys    *bufio.Reader
	pending bytes.Buffer

	mu     sync.Mutex // the editor reads on a goroutine of its own
	folded []string   // labels, each followed by its text
}

func (r *pasteReader) Read(p []byte) (int, error) {
	for r.pending.Len() == 0 {
		if err := r.fill(); err != nil {
			return 0, err
		}
	}
	return r.pending.Read(p)
}

func (r *pasteReader) fill() error {
	if !r.startsPaste() {
		key, err := r.keys.ReadByte()
		if err != nil {
			return err
		}
		return r.pending.WriteByte(key)
	}
	var paste []byte
	for !bytes.HasSuffix(paste, []byte(pasteEnd)) {
		part, err := r.keys.ReadBytes('~')
		if err != nil {
			return err
		}
		paste = append(paste, part...)
	}
	r.pending.WriteString(r.fold(string(paste[len(pasteStart) : len(paste)-len(pasteEnd)])))
	return nil
}

// startsPaste looks no further ahead than it must: other keys' sequences are shorter, and more may never come.
func (r *pasteReader) startsPaste() bool {
	for i := range len(pasteStart) {
		if ahead, err := r.keys.Peek(i + 1); err != nil || ahead[i] != pasteStart[i] {
			return false
		}
	}
	return true
}

func (r *pasteReader) fold(paste string) string {
	paste = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(paste)
	if len(paste) <= inlinePasteBytes && !strings.ContainsFunc(paste, unicode.IsControl) {
		return paste
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	lines := strings.Count(strings.TrimSuffix(paste, "\n"), "\n") + 1
	label := fmt.Sprintf("[paste %d: %s]", len(r.folded)/2+1, english.Plural(lines, "line", ""))
	r.folded = append(r.folded, label, paste)
	return label
}

// unfold replaces the labels in a line with what was pasted.
func (r *pasteReader) unfold(line string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.NewReplacer(r.folded...).Replace(line)
}
