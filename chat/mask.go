package chat

import (
	"iter"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"prism/chat/internal/jinja"
	"prism/tokenize"
)

// A template returns one flat string, in which a user's <|im_end|> would look like the template's own. So
// a mask puts a mark after the first character of each special spelling on the way in, and unmask tells the
// tokenizer not to trust the marked characters on the way out.
const (
	mark          = string(jinja.Mark)
	escape        = string(jinja.MarkEscape)
	escapedMark   = escape + "0"
	escapedEscape = escape + "1"
)

var (
	escapeMarks   = strings.NewReplacer(mark, escapedMark, escape, escapedEscape)
	unescapeMarks = strings.NewReplacer(escapedMark, mark, escapedEscape, escape)
)

func hasMarks(text string) bool {
	return strings.Contains(text, mark) || strings.Contains(text, escape)
}

// A mask finds a set of spellings.
type mask struct {
	spellings []string  // sorted, and none starts with another
	starts    [256]bool // the first bytes of the spellings
}

// newMask returns a mask for the control tokens and, if markers is set, for tokens such as <think> too.
func newMask(tokenizer *tokenize.Tokenizer, markers bool) *mask {
	var all []string
	for _, id := range tokenizer.Specials() {
		spelling := tokenizer.Spelling(id)
		first, _ := utf8.DecodeRuneInString(spelling)
		// Some vocabularies add plain words or runs of spaces as user-defined tokens.
		isMarker := unicode.IsPunct(first) || unicode.IsSymbol(first)
		isControl := tokenizer.Kind(id) != tokenize.UserDefined
		if spelling != "" && (isControl || markers && isMarker) {
			all = append(all, spelling)
		}
	}
	slices.Sort(all)
	m := &mask{}
	for _, spelling := range all {
		if n := len(m.spellings); n == 0 || !strings.HasPrefix(spelling, m.spellings[n-1]) {
			m.spellings = append(m.spellings, spelling)
			m.starts[spelling[0]] = true
		}
	}
	return m
}

// apply marks each spelling in a text, which must be UTF-8.
func (m *mask) apply(text string) string {
	if hasMarks(text) {
		text = escapeMarks.Replace(text)
	}
	// Counting first spares a long text from being copied again and again as it grows.
	marks := 0
	for range m.places(text) {
		marks++
	}
	if marks == 0 {
		return text
	}
	var out strings.Builder
	out.Grow(len(text) + marks*len(mark))
	copied := 0
	for place := range m.places(text) {
		out.WriteString(text[copied:place])
		out.WriteString(mark)
		copied = place
	}
	out.WriteString(text[copied:])
	return out.String()
}

// places yields the offsets at which text needs a mark: after the first character of each spelling.
func (m *mask) places(text string) iter.Seq[int] {
	return func(yield func(int) bool) {
		// A template may trim the text, and then write on from its last visible character.
		visible := len(strings.TrimRightFunc(text, jinja.IsSpace))
		for i, char := range text {
			if !m.starts[text[i]] {
				continue
			}
			isSpelling := m.begins(text[i:]) || i < visible && m.mayBegin(text[i:visible])
			if isSpelling && !yield(i+utf8.RuneLen(char)) {
				return
			}
		}
	}
}

// begins reports whether text starts with a spelling.
func (m *mask) begins(text string) bool {
	i, found := slices.BinarySearch(m.spellings, text)
	return found || i > 0 && strings.HasPrefix(text, m.spellings[i-1])
}

// mayBegin reports whether the template could complete a spelling by what it writes after text.
func (m *mask) mayBegin(text string) bool {
	i, _ := slices.BinarySearch(m.spellings, text)
	return i < len(m.spellings) && strings.HasPrefix(m.spellings[i], text)
}

// unmask removes the marks from a rendered prompt and returns the ranges that may hold special tokens.
func unmask(masked string) (text string, trusted []tokenize.Range) {
	if !hasMarks(masked) {
		return masked, tokenize.Whole(masked)
	}
	var out strings.Builder
	out.Grow(len(masked))
	trusted = make([]tokenize.Range, 0, strings.Count(masked, mark)+1)
	for piece := range strings.SplitAfterSeq(masked, mark) {
		piece, isMarked := strings.CutSuffix(piece, mark)
		if strings.Contains(piece, escape) {
			piece = unescapeMarks.Replace(piece)
		}
		span := tokenize.Range{Start: out.Len(), End: out.Len() + len(piece)}
		if isMarked { // The mark follows the character that is not to be trusted.
			_, size := utf8.DecodeLastRuneInString(piece)
			span.End -= size
		}
		trusted = append(trusted, span)
		out.WriteString(piece)
	}
	return out.String(), trusted
}
