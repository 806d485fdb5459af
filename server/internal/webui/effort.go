package webui

import (
	"bytes"
	"errors"
	"strings"
)

// The parser cannot be interrupted, and on some texts its time or memory grows with the square of the length.
// Those are recognised beforehand. No real reply comes near these limits.
const (
	// maxMarkdownBytes is the longest text that is read as Markdown.
	maxMarkdownBytes = 256 << 10
	// maxIndent bounds the start of a line that could nest it in lists and quotes.
	maxIndent = 1000
	// maxNestingSteps bounds the lines times the widest such start, since each line revisits every open list.
	maxNestingSteps = 1 << 21
	// maxSignPairs bounds the pairs of signs within paragraphs, since each may be tried against every other.
	maxSignPairs = 1 << 25
	// maxGrowth bounds the bytes of HTML for each byte of text. One link's address can be used many times.
	maxGrowth = 32
)

const (
	nestingSigns = " \t>-+*.)0123456789"
	pairedSigns  = "`*_~[]"
	// tableRuleSigns make the line under a table's header, which gives every row that many cells.
	tableRuleSigns = " \t\r\n>|-:"
)

// isCostly reports whether parsing a text could take far more than its length suggests.
func isCostly(text string) bool {
	if len(text) > maxMarkdownBytes {
		return true
	}
	var lines, indent, signPairs, cells int
	var signs, columns int // of the paragraph so far
	for line := range strings.Lines(text) {
		lines++
		if strings.Trim(line, " \t\r\n") == "" {
			signs = 0
			columns = 0
			continue
		}
		indent = max(indent, len(line)-len(strings.TrimLeft(line, nestingSigns)))
		for _, sign := range pairedSigns {
			count := strings.Count(line, string(sign))
			signs += count
			signPairs += count * signs
		}
		if strings.Contains(line, "-") && strings.Trim(line, tableRuleSigns) == "" {
			columns = max(columns, strings.Count(line, "|"))
		}
		cells += columns
	}
	return indent > maxIndent || indent*lines > maxNestingSteps || signPairs > maxSignPairs ||
		cells > len(text)
}

var errTooLarge = errors.New("the HTML is too large")

// A boundedBuffer refuses to grow past its limit.
type boundedBuffer struct {
	written bytes.Buffer
	limit   int
}

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if b.written.Len()+len(p) > b.limit {
		return 0, errTooLarge
	}
	return b.written.Write(p)
}
