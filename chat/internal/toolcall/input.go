package toolcall

import "strings"

// endOfText is what peek returns when there is no more.
const endOfText = -1

// maxWordBytes bounds the name of a tool or of a parameter, so that prose is not held back for long.
const maxWordBytes = 256

// An input is a text that may still be arriving. Its methods wait for as much as they need to decide, so
// that what reads it can be written as if the text were whole.
type input struct {
	text []byte
	at   int
	// wait returns once more text may have been added, or false if none will be. It is nil for a whole text.
	wait func() bool
}

func (in *input) peek() int {
	for in.at == len(in.text) {
		if in.wait == nil || !in.wait() {
			return endOfText
		}
	}
	return int(in.text[in.at])
}

func (in *input) nextIsIn(set string) bool {
	next := in.peek()
	return next != endOfText && strings.IndexByte(set, byte(next)) >= 0
}

// take returns the next byte, which peek must have seen.
func (in *input) take() byte {
	in.at++
	return in.text[in.at-1]
}

// takeAll takes bytes for as long as they are in a set.
func (in *input) takeAll(set string) string {
	start := in.at
	for in.nextIsIn(set) {
		in.at++
	}
	return string(in.text[start:in.at])
}

// takeWord takes a name that runs up to the text that follows it, or else to a tag, an object or a new line.
func (in *input) takeWord(following string) string {
	ends := "<{\n"
	if visible := strings.TrimLeft(following, Blanks); visible != "" {
		ends += visible[:1]
	}
	in.takeAll(Blanks)
	start := in.at
	for in.peek() != endOfText && !in.nextIsIn(ends) {
		if in.at-start == maxWordBytes {
			in.at = start
			return ""
		}
		in.at++
	}
	return strings.TrimRight(string(in.text[start:in.at]), Blanks)
}

// accept takes exactly the given text, or nothing.
func (in *input) accept(text string) bool {
	start := in.at
	for _, want := range []byte(text) {
		if in.peek() != int(want) {
			in.at = start
			return false
		}
		in.at++
	}
	return true
}

// acceptTag is like accept, but blanks count for nothing, in the tag or in the text. It stops after the
// tag's last visible character.
func (in *input) acceptTag(tag string) bool {
	start := in.at
	for _, want := range []byte(tag) {
		if strings.IndexByte(Blanks, want) >= 0 {
			continue
		}
		in.takeAll(Blanks)
		if in.peek() != int(want) {
			in.at = start
			return false
		}
		in.at++
	}
	return true
}

// acceptVisible is like acceptTag, but a tag that is blank is never there.
func (in *input) acceptVisible(tag string) bool { return !isBlank(tag) && in.acceptTag(tag) }

// sees reports whether acceptVisible would take a tag.
func (in *input) sees(tag string) bool {
	return in.looksAhead(func() bool { return in.acceptVisible(tag) })
}

// seesEnd reports whether only blanks are left.
func (in *input) seesEnd() bool {
	return in.looksAhead(func() bool {
		in.takeAll(Blanks)
		return in.peek() == endOfText
	})
}

// looksAhead returns what read reports, and gives back the text that it took.
func (in *input) looksAhead(read func() bool) bool {
	start := in.at
	found := read()
	in.at = start
	return found
}

func isBlank(text string) bool { return strings.Trim(text, Blanks) == "" }
