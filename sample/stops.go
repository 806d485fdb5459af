package sample

import (
	"fmt"
	"unicode/utf8"

	"prism/sample/internal/grammar"
)

const (
	maxStops     = 256
	maxStopBytes = 4096
)

// Stops finds the first stop string in a stream of text. It holds back text for
// as long as it could be the start of one, so the result does not depend on how
// the stream is cut. The zero value never stops.
type Stops struct {
	matchers []matcher
	buffer   []byte
	mayEnd   []bool // for each byte of buffer, whether the text may end before it
	held     int    // bytes at the end of buffer that have not been emitted
	found    string // the stop string that has ended the stream

	grammar  *Grammar
	position *grammar.State // after all the text so far
}

// NewStops returns a matcher for one stream. It ignores empty strings.
func NewStops(texts []string) (*Stops, error) {
	if len(texts) > maxStops {
		return nil, fmt.Errorf("%w: %d stop strings, and the limit is %d", ErrOption, len(texts), maxStops)
	}
	s := &Stops{}
	for _, text := range texts {
		switch {
		case len(text) > maxStopBytes:
			return nil, fmt.Errorf("%w: a stop string has %d bytes, and the limit is %d",
				ErrOption, len(text), maxStopBytes)
		case !utf8.ValidString(text):
			return nil, fmt.Errorf("%w: the stop string %q is not UTF-8", ErrOption, text)
		case text != "":
			s.matchers = append(s.matchers, newMatcher(text))
		}
	}
	return s, nil
}

// Within says that the stream is confined to a grammar, if g is not nil. A stop string then counts only
// where the text before it is complete by that grammar, so that it cannot leave broken JSON, for example.
// Call it before the first Feed.
func (s *Stops) Within(g *Grammar) {
	// A grammar that does not compile confines nothing, and Options.Validate reports it.
	if g != nil && len(s.matchers) > 0 && g.compile() == nil {
		s.grammar = g
		s.position = g.automaton.Start()
	}
}

// Feed takes more text and returns what is now safe to emit, valid until the
// next call. Once stopped is true, the stop string and all after it are dropped.
// Whole UTF-8 characters in give whole characters out.
func (s *Stops) Feed(text []byte) (emit []byte, stopped bool) {
	if s.found != "" {
		return nil, true
	}
	emitted := len(s.buffer) - s.held
	s.mayEnd = append(s.mayEnd[:0], s.mayEnd[emitted:len(s.buffer)]...)
	s.buffer = append(s.buffer[:0], s.buffer[emitted:]...)
	s.markEnds(text)
	for _, b := range text {
		if found := s.take(b); found > 0 {
			s.held = 0
			s.found = string(s.buffer[len(s.buffer)-found:])
			return s.buffer[:len(s.buffer)-found], true
		}
	}
	return s.buffer[:len(s.buffer)-s.held], false
}

// Found returns the stop string at which Feed has stopped, or "".
func (s *Stops) Found() string { return s.found }

// markEnds extends mayEnd over text that is about to enter the buffer.
func (s *Stops) markEnds(text []byte) {
	if s.grammar == nil {
		for range text {
			s.mayEnd = append(s.mayEnd, true)
		}
		return
	}
	s.grammar.mu.Lock()
	defer s.grammar.mu.Unlock()
	automaton := s.grammar.automaton
	automaton.Begin(s.position)
	for i := range text {
		s.mayEnd = append(s.mayEnd, s.position.Complete())
		s.position = automaton.Read(s.position, text[i:i+1])
	}
}

// take adds a byte to the buffer, and returns the length of the longest stop string that it completes.
func (s *Stops) take(b byte) (found int) {
	s.buffer = append(s.buffer, b)
	s.held = 0
	for i := range s.matchers {
		m := &s.matchers[i]
		if m.step(b) && s.mayEnd[len(s.buffer)-len(m.text)] {
			found = max(found, len(m.text))
		}
		s.held = max(s.held, m.matched)
	}
	return found
}

// Flush returns the text still held back when the stream ends or is interrupted.
// No stop string is found across it.
func (s *Stops) Flush() []byte {
	held := s.buffer[len(s.buffer)-s.held:]
	s.held = 0
	s.found = ""
	for i := range s.matchers {
		s.matchers[i].matched = 0
	}
	return held
}

// matcher looks for one string, by the method of Knuth, Morris and Pratt.
type matcher struct {
	text     string
	matched  int   // how many bytes of text the stream ends with; always fewer than all
	fallback []int // fallback[n] is the longest shorter match that ends a match of n bytes
}

func newMatcher(text string) matcher {
	m := matcher{text: text, fallback: make([]int, len(text)+1)}
	for i := 1; i < len(text); i++ { // the text is matched against itself
		m.step(text[i])
		m.fallback[i+1] = m.matched
	}
	m.matched = 0
	return m
}

// step takes the next byte of the stream, and reports whether it completes the string.
func (m *matcher) step(b byte) bool {
	for m.matched > 0 && m.text[m.matched] != b {
		m.matched = m.fallback[m.matched]
	}
	if m.text[m.matched] == b {
		m.matched++
	}
	if m.matched < len(m.text) {
		return false
	}
	m.matched = m.fallback[m.matched]
	return true
}
