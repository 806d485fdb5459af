package sample

import (
	"bytes"
	"slices"
	"unicode/utf8"
)

type phase uint8

const (
	answering          phase = iota
	undecided                // the model may yet open the block
	inside                   // the block is open
	finishingCharacter       // its budget is spent, in the middle of a character
)

// thinking is the position relative to the reasoning block.
type thinking struct {
	phase   phase
	spent   int
	partial partialRune
	forced  []int32
}

// normalized returns a private copy in which Closing is set.
func (r *Reasoning) normalized() *Reasoning {
	if r == nil {
		return nil
	}
	own := *r
	if own.Closing = slices.Clone(r.Closing); len(own.Closing) == 0 {
		own.Closing = []int32{r.End}
	}
	return &own
}

func (r *Reasoning) tokens() []int32 {
	if r == nil {
		return nil
	}
	return append([]int32{r.Start}, r.Closing...)
}

func (r *Reasoning) begin() thinking {
	switch {
	case r == nil:
		return thinking{}
	case r.Open:
		return thinking{phase: inside}
	}
	return thinking{phase: undecided}
}

// followReasoning records a chosen token and reports whether it is part of the answer.
func (s *Sampler) followReasoning(id int32) (isAnswer bool) {
	t, r, constrained := &s.state.thinking, s.state.options.Reasoning, s.state.position != nil
	switch {
	case t.phase == answering:
		return true
	case t.phase == undecided && id == r.Start:
		t.phase = inside
	case t.phase == undecided:
		if constrained || len(bytes.TrimSpace(s.vocabulary.text(id))) > 0 {
			t.phase = answering
		}
		return true
	case id == r.End:
		if t.phase = answering; constrained {
			t.forced = r.Closing[slices.Index(r.Closing, r.End)+1:]
		}
	default:
		t.spent++
		t.partial = t.partial.then(s.vocabulary.text(id))
		if r.Budget == 0 || t.spent < r.Budget {
			break
		}
		if t.phase = finishingCharacter; t.partial.length == 0 || !s.allowCompletions() {
			t.phase, t.forced = answering, r.Closing
		}
	}
	return false
}

// allowCompletions allows just the tokens that continue the character in
// progress and go no further, and reports whether there are any.
func (s *Sampler) allowCompletions() (found bool) {
	clear(s.allowed)
	for id := range int32(s.vocabulary.size) {
		if s.state.thinking.partial.continuedBy(s.vocabulary.text(id)) {
			s.allowed.add(id)
			found = true
		}
	}
	return found
}

// partialRune is the unfinished character at the end of a text.
type partialRune struct {
	bytes  [utf8.UTFMax]byte
	length int
}

func (p partialRune) then(text []byte) partialRune {
	for _, b := range text {
		if utf8.RuneStart(b) {
			p.length = 0
		}
		p.bytes[p.length] = b
		if p.length++; utf8.FullRune(p.bytes[:p.length]) {
			p.length = 0
		}
	}
	return p
}

func (p partialRune) continuedBy(text []byte) bool {
	if len(text) == 0 || p.length+len(text) > len(p.bytes) {
		return false
	}
	joined := p.bytes[:p.length+copy(p.bytes[p.length:], text)]
	_, size := utf8.DecodeRune(joined)
	return size == len(joined) || !utf8.FullRune(joined)
}
