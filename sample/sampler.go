// Package sample turns logits into tokens.
//
// A [Sampler] applies logit bias, penalties, DRY, top-k, top-p, min-p and
// temperature, in llama.cpp's order, to the tokens that a [Grammar] allows.
// [Stops] finds stop strings in streamed text, and [LogProbs] reports
// probabilities.
package sample

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"prism/sample/internal/grammar"
)

var (
	// ErrNonFinite reports a logit that is NaN or infinite.
	ErrNonFinite = errors.New("the model produced a non-finite logit")
	// ErrNoToken reports that the grammar and the logit bias rule out every token.
	ErrNoToken = errors.New("the grammar and the logit bias leave no token to choose")
)

// Sampler chooses the tokens of one sequence. It is not safe for concurrent use.
type Sampler struct {
	vocabulary *Vocabulary
	state      State

	// The rest is scratch.
	allowed    bitset  // tokens that may be chosen, if they also pass any deferred check
	deferred   bool    // the grammar has yet to be asked about each candidate
	named      []int32 // tokens that are allowed by id, whatever their text
	masks      masks
	counts     []int32     // of each token among the recent ones; zero between samples
	adjusted   []candidate // tokens with a bias or a penalty
	candidates []candidate
	dry        repeatScratch
}

// State is all that a Sampler remembers: options, random generator, recent
// tokens and position in the grammar.
type State struct {
	options  Options
	random   rand.PCG
	recent   []int32 // a ring, once it is as long as the penalty window
	oldest   int     // in recent
	repeats  repeats
	thinking thinking
	position *grammar.State // nil without a grammar
}

// New returns a greedy sampler with a randomly seeded generator.
func New(v *Vocabulary) *Sampler {
	s := &Sampler{vocabulary: v, allowed: newBitset(v.size)}
	s.state.random.Seed(rand.Uint64(), rand.Uint64())
	return s
}

// Start begins a reply that follows the tokens of history. After an error the
// sampler is unchanged.
func (s *Sampler) Start(o Options, history []int32) error {
	if err := o.Validate(); err != nil {
		return err
	}
	o.PenaltyWindow = cmp.Or(o.PenaltyWindow, defaultPenaltyWindow)
	recent := history
	if !o.penalizes() {
		recent = nil
	} else if o.PenaltyWindow > 0 {
		recent = history[max(len(history)-o.PenaltyWindow, 0):]
	}
	o.LogitBias = maps.Clone(o.LogitBias)
	o.Reasoning = o.Reasoning.normalized()
	biased := slices.Sorted(maps.Keys(o.LogitBias))
	for _, id := range slices.Concat(biased, recent, o.Reasoning.tokens(), o.Grammar.tokens()) {
		if !s.vocabulary.has(id) {
			return fmt.Errorf("%w: token %d is outside the vocabulary of %d",
				ErrOption, id, s.vocabulary.size)
		}
	}
	next := State{options: o, random: s.state.random, thinking: o.Reasoning.begin()}
	if o.Grammar != nil {
		next.position = o.Grammar.automaton.Start()
	}
	if o.Seed != nil {
		next.random.Seed(*o.Seed, *o.Seed*scatter) // so that close seeds differ in both halves
	}
	next.recent = append(s.state.recent[:0], recent...)
	s.state = next
	s.startRepeats(o.DRY, history)
	return nil
}

// Snapshot copies the sampler's state into a State, reusing its memory.
func (s *Sampler) Snapshot(into *State) { into.set(&s.state) }

// Restore returns to a snapshot, which may be of another sampler with the same
// vocabulary and stays usable.
func (s *Sampler) Restore(from *State) { s.state.set(from) }

func (st *State) set(from *State) {
	recent := append(st.recent[:0], from.recent...)
	tokens := append(st.repeats.tokens[:0], from.repeats.tokens...)
	*st = *from
	st.recent = recent
	st.repeats.tokens = tokens
}

// Sample chooses the next token and records it as part of the reply. It does
// not change logits, and after an error the sampler is unchanged too.
func (s *Sampler) Sample(logits []float32) (int32, error) {
	if len(logits) != s.vocabulary.size {
		return 0, fmt.Errorf("got %d logits for a vocabulary of %d", len(logits), s.vocabulary.size)
	}
	if g := s.state.options.Grammar; g != nil {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.automaton.Begin(s.state.position)
	}
	before := s.state
	id, err := s.next(logits)
	// An exhausted grammar refuses every token, so it is the cause of any other error.
	err = cmp.Or(s.state.options.Grammar.exhausted(), err)
	if err != nil {
		s.state = before
		return 0, err
	}
	s.state.remember(id)
	s.followRepeats(id)
	return id, nil
}

func (s *Sampler) next(logits []float32) (int32, error) {
	st := &s.state
	if id, isForced := s.takeForced(); isForced {
		return id, checkFinite(logits, 0)
	}
	s.restrict()
	s.adjust(logits)
	id, err := s.choose(logits)
	if err != nil {
		return 0, err
	}
	if st.position != nil && st.thinking.phase == inside && slices.Contains(s.vocabulary.end, id) {
		// The model is done thinking, but the grammar still waits for its answer.
		st.thinking.closeBlock(st.options.Reasoning)
		return s.next(logits)
	}
	isAnswer := s.followReasoning(id)
	if isAnswer && st.position != nil {
		s.followGrammar(id)
	}
	return id, nil
}

// restrict sets allowed and deferred for the next token.
func (s *Sampler) restrict() {
	st := &s.state
	s.deferred = false
	switch {
	case st.thinking.phase == finishingCharacter:
		s.allowCompletions()
	case st.position == nil, st.thinking.phase == inside:
		s.allowed.fill()
	default:
		s.allowGrammar()
	}
}

func (st *State) remember(id int32) {
	switch {
	case !st.options.penalizes():
	case len(st.recent) != st.options.PenaltyWindow:
		st.recent = append(st.recent, id)
	default:
		st.recent[st.oldest] = id
		st.oldest = (st.oldest + 1) % len(st.recent)
	}
}
