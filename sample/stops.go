package sample

import (
	"fmt"
	"unicode/utf8"
)

const (
	maxStops     = 256
	maxStopBytes = 4096
)

// Stops finds the first stop string in a stream of text. It holds back text for
// as long as it could be the start of one, so the result does not depend on how
// the stream is cut. The zero value never stops.
type Stops struct {
	stops   []stop
	buffer  []byte
	held    int // bytes at the end of buffer
	stopped bool
}

// stop is a Knuth-Morris-Pratt matcher.
type stop struct {
	text     string
	fallback []int // fallback[n] is the longest match that ends a match of n bytes
	matched  int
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
			return nil, fmt.Errorf("%w: a stop string has %d bytes, and the limit is %d", ErrOption, len(text), maxStopBytes)
		case !utf8.ValidString(text):
			return nil, fmt.Errorf("%w: the stop string %q is not UTF-8", ErrOption, text)
		case text != "":
			s.stops = append(s.stops, newStop(text))
		}
	}
	return s, nil
}

func newStop(text string) stop {
	s := stop{text: text, fallback: make([]int, len(text)+1)}
	for i := 1; i < len(text); i++ {
		s.step(text[i])
		s.fallback[i+1] = s.matched
	}
	s.matched = 0
	return s
}

func (s *stop) step(b byte) {
	for s.matched > 0 && s.text[s.matched] != b {
		s.matched = s.fallback[s.matched]
	}
	if s.text[s.matched] == b {
		s.matched++
	}
}

// Feed takes more text and returns what is now safe to emit, valid until the
// next call. Once stopped is true, the stop string and all after it are dropped.
// Whole UTF-8 characters in give whole characters out.
func (s *Stops) Feed(text []byte) (emit []byte, stopped bool) {
	if s.stopped {
		return nil, true
	}
	s.buffer = append(s.buffer[:0], s.buffer[len(s.buffer)-s.held:]...)
	for _, b := range text {
		s.buffer, s.held = append(s.buffer, b), 0
		found := 0
		for i := range s.stops {
			stop := &s.stops[i]
			if stop.step(b); stop.matched == len(stop.text) {
				found = max(found, stop.matched)
			}
			s.held = max(s.held, stop.matched)
		}
		if found > 0 {
			s.held, s.stopped = 0, true
			return s.buffer[:len(s.buffer)-found], true
		}
	}
	return s.buffer[:len(s.buffer)-s.held], false
}

// Flush returns the text still held back when the stream ends, and readies the
// matcher for another stream.
func (s *Stops) Flush() []byte {
	held := s.buffer[len(s.buffer)-s.held:]
	s.held, s.stopped = 0, false
	for i := range s.stops {
		s.stops[i].matched = 0
	}
	return held
}
