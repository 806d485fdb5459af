package sample

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"slices"
)

// llama.cpp's defaults.
const (
	defaultDRYBase          = 1.75
	defaultDRYAllowedLength = 2
)

var defaultBreakers = []string{"\n", ":", `"`, "*"}

const (
	maxBreakers     = 256
	maxBreakerBytes = 256
	// maxDRYPenalty leaves a token possible, since a grammar may allow no other.
	maxDRYPenalty = math.MaxFloat32 / 2
)

// DRY ("don't repeat yourself") penalises the token that would continue a repeat of earlier text, the prompt
// included. After n repeated tokens, its logit loses Multiplier × Base^(n − AllowedLength).
type DRY struct {
	// Multiplier of 0 is off. 0.8 is usual.
	Multiplier float64
	// Base of 0 means 1.75.
	Base float64
	// AllowedLength is the shortest repeat that is penalised for going on. Nil means 2.
	AllowedLength *int
	// Window is how many of the last tokens are searched. 0 and -1 mean all.
	Window int
	// Breakers are texts that end a repeat. Nil means a line feed, a colon, a quote and an asterisk.
	Breakers []string
}

func (d DRY) validate() error {
	tooLong := func(breaker string) bool { return len(breaker) > maxBreakerBytes }
	if len(d.Breakers) > maxBreakers || slices.ContainsFunc(d.Breakers, tooLong) {
		return fmt.Errorf("%w: DRY takes up to %d sequence breakers of %d bytes each",
			ErrOption, maxBreakers, maxBreakerBytes)
	}
	return cmp.Or(
		checkRange("DRY multiplier", d.Multiplier, 0, 1000),
		checkRange("DRY base", cmp.Or(d.Base, defaultDRYBase), 1, 1000),
		checkRange("DRY allowed length", float64(d.allowedLength()), 0, math.MaxInt32),
		checkRange("DRY window", float64(d.Window), -1, math.MaxInt32),
	)
}

func (d DRY) allowedLength() int {
	if d.AllowedLength == nil {
		return defaultDRYAllowedLength
	}
	return *d.AllowedLength
}

// repeats is what DRY remembers of a sequence. Its zero value is off.
type repeats struct {
	multiplier, base float64
	allowed, window  int
	breakers         [][]byte
	reach            int // how many bytes before a token a breaker that ends in it can begin

	tokens   []int32
	unbroken int // how many of them follow the last breaker
}

// repeatScratch is memory that a sampler uses again for each token.
type repeatScratch struct {
	text      []byte
	lengths   []int32
	penalties []float32 // of each token; zero between samples
	penalized []int32
}

// startRepeats begins to follow a sequence, if DRY is on.
func (s *Sampler) startRepeats(d DRY, history []int32) {
	if d.Multiplier == 0 {
		return
	}
	r := &s.state.repeats
	r.multiplier = d.Multiplier
	r.base = cmp.Or(d.Base, defaultDRYBase)
	r.allowed = d.allowedLength()
	r.window = math.MaxInt
	if d.Window > 0 {
		r.window = d.Window
	}
	if d.Breakers == nil {
		d.Breakers = defaultBreakers
	}
	for _, breaker := range d.Breakers {
		if breaker != "" {
			r.breakers = append(r.breakers, []byte(breaker))
			r.reach = max(r.reach, len(breaker)-1)
		}
	}
	r.tokens = slices.Clone(history)
	for r.unbroken < len(history) && !s.endsBreaker(history[:len(history)-r.unbroken]) {
		r.unbroken++
	}
}

func (s *Sampler) followRepeats(id int32) {
	r := &s.state.repeats
	if r.multiplier == 0 {
		return
	}
	r.tokens = append(r.tokens, id)
	r.unbroken++
	if s.endsBreaker(r.tokens) {
		r.unbroken = 0
	}
}

// endsBreaker reports whether a breaker ends within the last of the tokens.
func (s *Sampler) endsBreaker(tokens []int32) bool {
	r := &s.state.repeats
	text := s.dry.text[:0]
	last := 0 // where the last token begins in text
	// As many tokens as bytes are enough, special ones aside, which have no text.
	for _, id := range tokens[max(len(tokens)-1-r.reach, 0):] {
		last = len(text)
		if s.vocabulary.has(id) {
			text = append(text, s.vocabulary.text(id)...)
		}
	}
	s.dry.text = text
	return slices.ContainsFunc(r.breakers, func(breaker []byte) bool {
		return bytes.Contains(text[max(last+1-len(breaker), 0):], breaker)
	})
}

// findRepeats sets the penalty of each token that would continue a repeat, and lists those tokens.
func (s *Sampler) findRepeats() []int32 {
	r := &s.state.repeats
	s.dry.penalized = s.dry.penalized[:0]
	tokens := r.tokens[max(len(r.tokens)-r.window, 0):]
	if r.multiplier == 0 || min(r.unbroken, len(tokens)-1) < r.allowed {
		return nil
	}
	if s.dry.penalties == nil {
		s.dry.penalties = make([]float32, s.vocabulary.size)
	}
	s.dry.lengths = suffixMatches(s.dry.lengths, tokens)
	for back := 1; back < len(tokens); back++ {
		length := min(int(s.dry.lengths[back]), r.unbroken)
		sequel := tokens[len(tokens)-back:][:1] // the token that followed this earlier occurrence
		if length < r.allowed || !s.vocabulary.has(sequel[0]) {
			continue
		}
		penalty := float32(min(r.multiplier*math.Pow(r.base, float64(length-r.allowed)), maxDRYPenalty))
		known := &s.dry.penalties[sequel[0]]
		if penalty > *known && !s.endsBreaker(sequel) {
			s.dry.penalized = append(s.dry.penalized, sequel[0])
			*known = penalty
		}
	}
	return s.dry.penalized
}

// suffixMatches returns, for each distance back from the end, how many tokens before there equal the last
// ones. It is the Z algorithm, read backwards, and takes linear time.
func suffixMatches(lengths, tokens []int32) []int32 {
	lengths = slices.Grow(lengths[:0], len(tokens))[:len(tokens)]
	last := len(tokens) - 1
	from, to := 0, 0 // the match that reaches furthest back, in distances from the end
	for back := 1; back <= last; back++ {
		n := 0
		if back < to { // within that match, the tokens are those nearer the end
			n = min(to-back, int(lengths[back-from]))
		}
		for back+n <= last && tokens[last-n] == tokens[last-back-n] {
			n++
		}
		lengths[back] = int32(n)
		if back+n > to {
			from = back
			to = back + n
		}
	}
	return lengths
}
