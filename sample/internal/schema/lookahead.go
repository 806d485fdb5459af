package schema

import "strings"

// A lookahead at the start of the text is one more pattern that the text must match, or must not.

// lookahead is a group (?=...) or (?!...).
type lookahead struct {
	source  string
	negated bool
}

// cutLookaheads splits the leading lookaheads off a pattern, and anchors the rest. If they need not be tried
// at the start of the text, or hold for only one alternative, it returns the pattern as it is.
func cutLookaheads(source string, isAnchored bool) (found []lookahead, rest string) {
	rest = source
	for {
		if after, ok := strings.CutPrefix(rest, "^"); ok {
			rest = after
			isAnchored = true
			continue
		}
		negated := strings.HasPrefix(rest, "(?!")
		if !negated && !strings.HasPrefix(rest, "(?=") {
			break
		}
		inner := rest[len("(?="):]
		end := indexOutside(inner, ')')
		if end < 0 {
			return nil, source
		}
		found = append(found, lookahead{source: "^(?:" + inner[:end] + ")", negated: negated})
		rest = inner[end+1:]
	}
	if found == nil || !isAnchored || indexOutside(rest, '|') >= 0 {
		return nil, source
	}
	return found, "^" + rest
}

// indexOutside returns the index of the first wanted byte that no escape, class or group holds, or -1.
func indexOutside(source string, wanted byte) int {
	depth := 0
	inClass := false
	for i := 0; i < len(source); i++ {
		switch b := source[i]; {
		case b == '\\':
			i++
		case inClass:
			inClass = b != ']'
		case b == wanted && depth == 0:
			return i
		case b == '[':
			inClass = true
		case b == '(':
			depth++
		case b == ')':
			depth--
		}
	}
	return -1
}
