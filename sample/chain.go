package sample

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

// negligible is how far below the best logit a token's probability stops
// mattering: a million such tokens hold under two millionths of the mass.
const negligible = 27

var minusInfinity = float32(math.Inf(-1))

// adjust moves the tokens that have a bias or a penalty out of allowed and into
// adjusted, which spares the logits both a change and a copy.
func (s *Sampler) adjust(logits []float32) {
	recent := s.state.recent
	if len(recent) > 0 && s.counts == nil {
		s.counts = make([]int32, len(logits))
	}
	for _, id := range recent {
		s.counts[id]++
	}
	repeating := s.findRepeats()
	s.adjusted = s.adjusted[:0]
	for id, bias := range s.state.options.LogitBias {
		s.setAside(id, float64(logits[id])+float64(bias))
	}
	// Map order must not reach the draw.
	slices.SortFunc(s.adjusted, func(a, b candidate) int { return cmp.Compare(a.id, b.id) })
	for _, id := range recent {
		s.setAside(id, float64(logits[id]))
		s.counts[id] = 0
	}
	for _, id := range repeating {
		s.setAside(id, float64(logits[id]))
		s.dry.penalties[id] = 0
	}
}

// setAside adjusts a token, unless it is forbidden or has been set aside already.
func (s *Sampler) setAside(id int32, logit float64) {
	if !s.permits(id) {
		return
	}
	s.allowed.remove(id)
	if s.counts != nil && s.counts[id] > 0 {
		logit = s.state.options.penalized(logit, s.counts[id])
	}
	if s.dry.penalties != nil {
		logit -= float64(s.dry.penalties[id])
	}
	if logit >= -math.MaxFloat32 { // otherwise it is banned
		s.adjusted = append(s.adjusted, candidate{id: id, logit: float32(min(logit, math.MaxFloat32))})
	}
}

// penalized returns the logit of a token that is among the recent ones count times.
func (o *Options) penalized(logit float64, count int32) float64 {
	repeat := cmp.Or(o.RepeatPenalty, 1)
	if logit > 0 {
		logit /= repeat
	} else {
		logit *= repeat
	}
	return logit - (float64(count)*o.FrequencyPenalty + o.PresencePenalty)
}

func (s *Sampler) permits(id int32) bool {
	return s.allowed.has(id) && (!s.deferred || s.grammarPermits(id))
}

// topK returns how many tokens enter the rest of the chain, or 0 for all.
func (s *Sampler) topK() int {
	o := &s.state.options
	switch {
	case o.Temperature == 0:
		return 1
	case o.TopK > 0 && o.TopK < s.vocabulary.size:
		return o.TopK
	}
	return 0
}

// choose applies top-k, top-p and min-p, and draws one of the tokens that remain.
func (s *Sampler) choose(logits []float32) (int32, error) {
	o := &s.state.options
	k := s.topK()
	c, err := s.gather(logits, max(k, 1), minusInfinity) // without top-k, this only finds the best
	if err != nil {
		return 0, err
	}
	if len(c) == 0 {
		return 0, ErrNoToken
	}
	best := slices.MinFunc(c, compareRank)
	if k == 1 {
		return best.id, nil
	}
	if k == 0 {
		c, err = s.gatherNucleus(logits, best.logit)
	} else if o.cutsByTopP() {
		c = keepNucleus(c, o.TopP*weigh(c, best.logit, 1))
	}
	if err != nil {
		return 0, err
	}
	if o.MinP > 0 {
		floor := best.logit + float32(math.Log(o.MinP))
		c = slices.DeleteFunc(c, func(c candidate) bool { return c.logit < floor })
	}
	return s.draw(c, best), nil
}

// draw runs a race: each candidate arrives after an exponential time divided by its weight, and the first
// wins, which happens with its probability. A token's time depends only on its id and on one number from the
// generator. So a copy of the sampler that is given similar logits, as a drafter's are, mostly draws the
// same.
func (s *Sampler) draw(candidates []candidate, best candidate) int32 {
	weigh(candidates, best.logit, s.state.options.Temperature)
	key := s.state.random.Uint64()
	winner := best.id
	earliest := math.MaxFloat64
	for _, c := range candidates {
		weight := float64(c.weight)
		uniform := uniformFor(key, c.id)
		if uniform >= earliest*weight { // the time is at least uniform, so most need no logarithm
			continue
		}
		if arrival := -math.Log1p(-uniform) / weight; arrival < earliest {
			winner = c.id
			earliest = arrival
		}
	}
	return winner
}

// uniformFor returns the id-th number in [0, 1) of the SplitMix64 generator that has the key as its seed.
func uniformFor(key uint64, id int32) float64 {
	x := key + uint64(id)*scatter
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	x ^= x >> 31
	return float64(x>>11) / (1 << 53) // the 53 bits that a float64 holds
}

// gatherNucleus applies top-p to the whole vocabulary, gathering only the tokens
// that are close enough to the best to be drawn.
func (s *Sampler) gatherNucleus(logits []float32, best float32) ([]candidate, error) {
	o := &s.state.options
	// How far below the best to look. The added 1, here and below, is a margin for rounding.
	reach := min(negligible*o.Temperature, 1-math.Log(o.MinP))
	total := 0.0
	if o.cutsByTopP() {
		total = weigh(s.adjusted, best, 1)
		for id, logit := range logits {
			if s.allowed.has(int32(id)) {
				total += exp(float64(logit - best))
			}
		}
		// All the tokens further away weigh less together than what top-p cuts.
		reach = min(reach, 1-math.Log((1-o.TopP)*total/float64(len(logits))))
	}
	c, err := s.gather(logits, len(logits), math.Nextafter32(best-float32(reach), minusInfinity))
	if o.cutsByTopP() {
		weigh(c, best, 1)
		c = keepNucleus(c, o.TopP*total)
	}
	return c, err
}

// gather returns the k best permitted tokens above floor, unordered. Once it
// has k it raises the floor, so most blocks of logits need only one quick look.
func (s *Sampler) gather(logits []float32, k int, floor float32) ([]candidate, error) {
	c := s.candidates[:0]
	for word, allowed := range s.allowed {
		first := word * wordBits
		block := logits[first:min(first+wordBits, len(logits))]
		if allowed != 0 && finiteUpTo(block, floor) {
			continue
		}
		if err := checkFinite(block, first); err != nil {
			return nil, err
		}
		for i := 0; allowed != 0 && i < len(block); i++ {
			id := int32(first + i)
			if block[i] > floor && s.permits(id) {
				c = append(c, candidate{id: id, logit: block[i]})
			}
		}
		if len(c) >= 2*k { // selecting only after k more keeps the total time linear
			c = keepBest(c, k)
			floor = c[k-1].logit
		}
	}
	s.candidates = append(c, s.adjusted...)
	return keepBest(s.candidates, k), nil
}

// finiteUpTo reports whether every value is at most limit and their sum is
// finite, which is the quickest proof that each of them is.
func finiteUpTo(values []float32, limit float32) bool {
	var sum float32
	for ; len(values) >= 8; values = values[8:] {
		v := (*[8]float32)(values)
		if v[0] > limit || v[1] > limit || v[2] > limit || v[3] > limit ||
			v[4] > limit || v[5] > limit || v[6] > limit || v[7] > limit {
			return false
		}
		sum += (v[0] + v[1] + (v[2] + v[3])) + (v[4] + v[5] + (v[6] + v[7]))
	}
	for _, v := range values {
		if v > limit {
			return false
		}
		sum += v
	}
	return isFinite(sum)
}

func isFinite(v float32) bool { return v >= -math.MaxFloat32 && v <= math.MaxFloat32 }

// checkFinite examines the logits of the tokens from first on.
func checkFinite(logits []float32, first int) error {
	if finiteUpTo(logits, math.MaxFloat32) {
		return nil
	}
	for i, v := range logits {
		if !isFinite(v) {
			return fmt.Errorf("%w: %v for token %d", ErrNonFinite, v, first+i)
		}
	}
	return nil
}
