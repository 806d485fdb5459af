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
// a mask puts a guard after the first character of each special spelling on the way in, and unmask tells the
// tokenizer not to trust the guarded characters on the way out.
const (
	guard         = string(jinja.Guard)
	escape        = string(jinja.GuardEscape)
	escapedGuard  = escape + "0"
	escapedEscape = escape + "1"
)

var (
	escapeGuards   = strings.NewReplacer(guard, escapedGuard, escape, escapedEscape)
	unescapeGuards = strings.NewReplacer(escapedGuard, guard, escapedEscape, escape)
)

func hasGuards(text string) bool {
	return strings.Contains(text, guard) || strings.Contains(text, escape)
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

// apply guards each spelling in a text, which must be UTF-8.
func (m *mask) apply(text string) string {
	if hasGuards(text) {
		text = escapeGuards.Replace(text)
	}
	// Counting first spares a long text from being copied again and again as it grows.
	guards := 0
	for range m.places(text) {
		guards++
	}
	if guards == 0 {
		return text
	}
	var out strings.Builder
	out.Grow(len(text) + guards*len(guard))
	copied := 0
	for place := range m.places(text) {
		out.WriteString(text[copied:place])
		out.WriteString(guard)
		copied = place
	}
	out.WriteString(text[copied:])
	return out.String()
}

// places yields the offsets at which text needs a guard: after the first character of each spelling.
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

// unmask removes the guards from a rendered prompt and returns the ranges that may hold special tokens.
func unmask(masked string) (text string, trusted []tokenize.Range) {
	if !hasGuards(masked) {
		return masked, tokenize.Whole(masked)
	}
	var out strings.Builder
	out.Grow(len(masked))
	trusted = make([]tokenize.Range, 0, strings.Count(masked, guard)+1)
	for piece := range strings.SplitAfterSeq(masked, guard) {
		piece, isGuarded := strings.CutSuffix(piece, guard)
		if strings.Contains(piece, escape) {
			piece = unescapeGuards.Replace(piece)
		}
		span := tokenize.Range{Start: out.Len(), End: out.Len() + len(piece)}
		if isGuarded { // The guard follows the character that is not to be trusted.
			_, size := utf8.DecodeLastRuneInString(piece)
			span.End -= size
		}
		trusted = append(trusted, span)
		out.WriteString(piece)
	}
	return out.String(), trusted
}
