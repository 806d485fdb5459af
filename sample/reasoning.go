package sample

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"prism/sample/internal/grammar"
)

// Reasoning describes the block in which a model thinks before it answers.
// Options.Grammar does not bind the block, and while a grammar waits, an end
// token inside it is replaced by Closing.
type Reasoning struct {
	// Start and End are the tokens around the block, such as <think> and </think>.
	Start, End int32
	// StartText and EndText take the place of Start and End for a vocabulary that spells the markers in
	// several tokens. Such a block is ordinary text to Options.Grammar, and Closing is forced only as far as
	// that allows it.
	StartText, EndText string
	// Open says that the prompt has opened the block. Otherwise the model may
	// open it before it writes anything else.
	Open bool
	// Budget is the number of tokens after which the block is closed for the
	// model, once the character in progress is whole. 0 is no limit.
	Budget int
	// Closing is forced when the budget is spent, for example "\n</think>\n\n".
	// It must contain End; empty means End alone. Under a grammar, the part after
	// End is also forced when the model closes the block itself.
	Closing []int32
}

type phase uint8

const (
	answering          phase = iota
	undecided                // the model may yet open the block
	inside                   // the block is open
	finishingCharacter       // its budget is spent, in the middle of a character
	spellingStart            // like undecided, where the markers are text
	spellingBlock            // like inside
)

// thinking is the position relative to the reasoning block.
type thinking struct {
	phase   phase
	spent   int // tokens of the budget
	partial partialRune
	spelled string  // the latest text, as far as it may belong to a marker
	forced  []int32 // the next tokens, whatever the logits
}

// closeBlock ends the block for the model.
func (t *thinking) closeBlock(r *Reasoning) {
	t.phase = answering
	t.forced = r.Closing
}

func (r *Reasoning) isSpelled() bool { return r.EndText != "" }

func (r *Reasoning) validate() error {
	switch {
	case r == nil:
	case r.Budget < 0:
		return fmt.Errorf("%w: the reasoning budget is negative (%d)", ErrOption, r.Budget)
	case r.isSpelled() && len(r.Closing) == 0:
		return fmt.Errorf("%w: reasoning that ends with a text needs the tokens that close it", ErrOption)
	case !r.isSpelled() && len(r.Closing) > 0 && !slices.Contains(r.Closing, r.End):
		return fmt.Errorf("%w: the tokens that close reasoning lack its end token %d", ErrOption, r.End)
	}
	return nil
}

// normalized returns a private copy in which Closing is set.
func (r *Reasoning) normalized() *Reasoning {
	if r == nil {
		return nil
	}
	own := *r
	own.Closing = slices.Clone(r.Closing)
	if len(own.Closing) == 0 {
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
	case r.isSpelled() && r.Open:
		return thinking{phase: spellingBlock}
	case r.isSpelled():
		return thinking{phase: spellingStart}
	case r.Open:
		return thinking{phase: inside}
	}
	return thinking{phase: undecided}
}

// followReasoning records a chosen token and reports whether it is part of the answer.
func (s *Sampler) followReasoning(id int32) (isAnswer bool) {
	t := &s.state.thinking
	r := s.state.options.Reasoning
	constrained := s.state.position != nil
	switch {
	case t.phase == answering:
		return true
	case r.isSpelled():
		s.followSpelling(id)
		return true
	case t.phase == undecided && id == r.Start:
		t.phase = inside
	case t.phase == undecided:
		// Whitespace may come before the block, unless a grammar has counted it as the answer's start.
		if constrained || len(bytes.TrimSpace(s.vocabulary.text(id))) > 0 {
			t.phase = answering
		}
		return true
	case id == r.End:
		t.phase = answering
		if constrained { // the grammar would forbid the line breaks that the model is used to here
			t.forced = r.Closing[slices.Index(r.Closing, r.End)+1:]
		}
	default:
		s.spendBudget(id)
	}
	return false
}

// followSpelling follows a block whose markers are text.
func (s *Sampler) followSpelling(id int32) {
	t := &s.state.thinking
	r := s.state.options.Reasoning
	t.spelled += string(s.vocabulary.text(id))
	if t.phase == spellingStart {
		t.spelled = strings.TrimLeftFunc(t.spelled, unicode.IsSpace)
		if strings.HasPrefix(t.spelled, r.StartText) {
			t.phase = spellingBlock
		} else if !strings.HasPrefix(r.StartText, t.spelled) {
			t.phase = answering
		}
		return
	}
	if strings.Contains(t.spelled, r.EndText) {
		t.phase = answering
		return
	}
	t.spelled = t.spelled[max(len(t.spelled)-len(r.EndText), 0):]
	s.spendBudget(id)
}

// takeForced returns the next token if that is forced.
func (s *Sampler) takeForced() (id int32, isForced bool) {
	st := &s.state
	if len(st.thinking.forced) == 0 {
		return 0, false
	}
	id = st.thinking.forced[0]
	st.thinking.forced = st.thinking.forced[1:]
	if st.position != nil && st.options.Reasoning.isSpelled() {
		next := st.options.Grammar.automaton.Read(st.position, s.vocabulary.text(id))
		if next == grammar.Dead {
			st.thinking.forced = nil
			return 0, false
		}
		st.position = next
	}
	return id, true
}

// spendBudget counts a token of reasoning, and closes the block after the last one.
func (s *Sampler) spendBudget(id int32) {
	t := &s.state.thinking
	r := s.state.options.Reasoning
	t.spent++
	t.partial = t.partial.then(s.vocabulary.text(id))
	switch {
	case r.Budget == 0 || t.spent < r.Budget:
	case t.partial.length > 0 && r.isSpelled(): // A grammar may have a say, so no token is ruled out.
	case t.partial.length > 0 && s.allowCompletions():
		t.phase = finishingCharacter
	default:
		t.closeBlock(r)
	}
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

// then returns the unfinished character after more text.
func (p partialRune) then(text []byte) partialRune {
	for _, b := range text {
		if utf8.RuneStart(b) {
			p.length = 0
		}
		p.bytes[p.length] = b
		p.length++
		if utf8.FullRune(p.bytes[:p.length]) {
			p.length = 0
		}
	}
	return p
}

// continuedBy reports whether all of text belongs to the unfinished character.
func (p partialRune) continuedBy(text []byte) bool {
	if len(text) == 0 || p.length+len(text) > len(p.bytes) {
		return false
	}
	copy(p.bytes[p.length:], text) // p is a copy
	joined := p.bytes[:p.length+len(text)]
	_, size := utf8.DecodeRune(joined)
	return size == len(joined) || !utf8.FullRune(joined)
}
