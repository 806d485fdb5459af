package sample

import (
	"cmp"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// distribution is the chain written plainly: in float64, sorting everything.
func distribution(o Options, history []int32, logits []float32) []float64 {
	values := make([]float64, len(logits))
	counts := map[int32]float64{}
	for _, id := range history[max(len(history)-o.PenaltyWindow, 0):] {
		counts[id]++
	}
	var kept []int32
	for id := range int32(len(logits)) {
		v := float64(logits[id]) + float64(o.LogitBias[id])
		if counts[id] > 0 {
			v = min(v/o.RepeatPenalty, v*o.RepeatPenalty) - counts[id]*o.FrequencyPenalty - o.PresencePenalty
		}
		values[id] = v
		kept = append(kept, id)
	}
	slices.SortStableFunc(kept, func(a, b int32) int { return cmp.Compare(values[b], values[a]) })
	softmax := func(temperature float64) []float64 {
		p := make([]float64, len(logits))
		total := 0.0
		for _, id := range kept {
			p[id] = math.Exp((values[id] - values[kept[0]]) / temperature)
			total += p[id]
		}
		for id := range p {
			p[id] /= total
		}
		return p
	}
	if o.TopK > 0 {
		kept = kept[:min(o.TopK, len(kept))]
	}
	p := softmax(1)
	mass := 0.0
	for i, id := range kept {
		if o.TopP < 1 && mass >= o.TopP || p[id] < o.MinP*p[kept[0]] {
			kept = kept[:i]
			break
		}
		mass += p[id]
	}
	return softmax(o.Temperature)
}

func TestDrawsFollowThePlainChain(t *testing.T) {
	const draws = 2000
	for seed := range 40 {
		random := seeded(seed)
		pick := func(values ...float64) float64 { return values[random.IntN(len(values))] }
		logits := randomLogits(random, 20+random.IntN(300))
		_, top := LogProbs(logits, 0, make([]LogProb, 4))
		history := []int32{top[3].Token, top[0].Token, 1, top[1].Token, top[0].Token}
		o := Options{
			Temperature:      pick(0.3, 1, 2.5),
			TopK:             int(pick(0, 0, 3, 40, 1000)),
			TopP:             pick(1, 0.5, 0.9),
			MinP:             pick(0, 0.05, 0.3),
			RepeatPenalty:    pick(1, 1.3),
			PresencePenalty:  pick(0, 1, -1),
			FrequencyPenalty: pick(0, 0.5),
			PenaltyWindow:    4,
			LogitBias:        map[int32]float32{top[2].Token: minusInfinity, top[1].Token: 1, 7: 5},
			Seed:             new(uint64(seed)),
		}
		s := started(t, NewVocabulary(len(logits), nil, nil), o, history...)
		original := slices.Clone(logits)
		counts := make([]float64, len(logits))
		var state State
		s.Snapshot(&state)
		for range draws {
			counts[draw(t, s, logits, 1)[0]]++
			state.random = s.state.random
			s.Restore(&state)
		}
		require.Equal(t, original, logits)
		for id, p := range distribution(o, history, logits) {
			if p == 0 {
				require.Zero(t, counts[id], "token %d with %+v", id, o)
			}
			require.InDelta(t, p*draws, counts[id], 3+5*math.Sqrt(p*draws), "token %d with %+v", id, o)
		}
	}
}

func TestGreedyTakesTheFirstOfEquals(t *testing.T) {
	logits := preferring()
	logits[70], logits[200] = 3, 3
	assert.Equal(t, []int32{70}, draw(t, New(testVocabulary), logits, 1))
	biased := started(t, testVocabulary, Options{LogitBias: map[int32]float32{5: 3, 250: 3}})
	assert.Equal(t, []int32{5}, draw(t, biased, logits, 1))
}

func TestExtremeValuesStillPickTheBest(t *testing.T) {
	logits := preferring()
	logits[3], logits[4], logits[5] = math.MaxFloat32, math.MaxFloat32/2, -math.MaxFloat32
	for _, o := range []Options{
		Defaults(),
		{Temperature: 1e-320},
		{Temperature: 1000, TopP: 1e-30},
		{Temperature: 1, MinP: 1, RepeatPenalty: 1e-300},
	} {
		assert.Equal(t, []int32{3, 3}, draw(t, started(t, testVocabulary, o), logits, 2), "%+v", o)
	}
}

func TestPenaltyWindowSlides(t *testing.T) {
	logits := preferring(1, 2, 3, 4)
	s := started(t, testVocabulary, Options{PresencePenalty: 10, PenaltyWindow: 2}, 2, 9, 1)
	assert.Equal(t, []int32{2, 3, 1, 2, 3}, draw(t, s, logits, 5))
	s = started(t, testVocabulary, Options{PresencePenalty: 10, PenaltyWindow: -1}, 2, 9, 1)
	assert.Equal(t, []int32{3, 4, 0, 5}, draw(t, s, logits, 4))
}

func TestSeeds(t *testing.T) {
	run := func(seed *uint64) []int32 {
		return draw(t, started(t, testVocabulary, Options{Temperature: 1, Seed: seed}), preferring(), 20)
	}
	assert.Equal(t, run(new(uint64(0))), run(new(uint64(0))))
	assert.NotEqual(t, run(new(uint64(0))), run(new(uint64(1))))
	assert.NotEqual(t, run(nil), run(nil))
}

func TestRestoreRepeatsTheFuture(t *testing.T) {
	g, err := GBNF(`root ::= ("(" root ")" | [a-z]){30,}`)
	require.NoError(t, err)
	o := Options{
		Temperature: 1, FrequencyPenalty: 2, PenaltyWindow: 8, Grammar: g, Reasoning: reasoning(true, 5),
	}
	s := started(t, testVocabulary, o)
	logits := randomLogits(seeded(1), len(testTexts))
	var state State
	for range 20 {
		s.Snapshot(&state)
		want := draw(t, s, logits, 12)
		require.NoError(t, s.Start(Options{PresencePenalty: 1}, []int32{1, 2, 3}))
		other := New(testVocabulary)
		other.Restore(&state)
		require.Equal(t, want, draw(t, other, logits, 12))
		s.Restore(&state)
		require.Equal(t, want[:1], draw(t, s, logits, 1))
	}
}

func TestNonFiniteLogitIsAnError(t *testing.T) {
	forcing := started(t, testVocabulary, Options{Reasoning: reasoning(true, 1)})
	draw(t, forcing, preferring('a'), 1)
	samplers := []*Sampler{forcing}
	for _, o := range []Options{
		{}, Defaults(), {Temperature: 1}, {Grammar: Text("a")},
		{LogitBias: map[int32]float32{130: minusInfinity}},
	} {
		samplers = append(samplers, started(t, testVocabulary, o))
	}
	for _, s := range samplers {
		for _, bad := range []float64{math.NaN(), math.Inf(1), math.Inf(-1)} {
			for _, id := range []int{0, 130, len(testTexts) - 1} {
				before := s.state
				logits := preferring(1)
				logits[id] = float32(bad)
				_, err := s.Sample(logits)
				require.ErrorIs(t, err, ErrNonFinite)
				require.Equal(t, before, s.state)
			}
		}
	}
}

func TestBadInput(t *testing.T) {
	for want, o := range map[string]Options{
		"temperature":       {Temperature: math.NaN()},
		"top-k":             {TopK: -2},
		"top-p":             {TopP: 1.1},
		"min-p":             {MinP: -0.1},
		"repeat penalty":    {RepeatPenalty: -1},
		"presence penalty":  {PresencePenalty: math.Inf(1)},
		"frequency penalty": {FrequencyPenalty: 1e9},
		"penalty window":    {PenaltyWindow: -2},
		"bias of token 1":   {LogitBias: map[int32]float32{1: -minusInfinity}},
		"token -1":          {LogitBias: map[int32]float32{-1: 1}},
		"token 9999":        {Reasoning: &Reasoning{End: 9999}},
		"budget":            {Reasoning: &Reasoning{Budget: -1}},
		"end token":         {Reasoning: &Reasoning{End: 1, Closing: []int32{2}}},
	} {
		err := New(testVocabulary).Start(o, nil)
		require.ErrorIs(t, err, ErrOption)
		assert.ErrorContains(t, err, want)
	}
	assert.ErrorIs(t, New(testVocabulary).Start(Options{PresencePenalty: 1}, []int32{9999}), ErrOption)
	_, err := New(testVocabulary).Sample(nil)
	require.ErrorContains(t, err, "0 logits")
	banned := Options{Grammar: Text("x"), LogitBias: map[int32]float32{'x': minusInfinity}}
	_, err = started(t, testVocabulary, banned).Sample(preferring())
	assert.ErrorIs(t, err, ErrNoToken)
}

func TestSteadySamplingAllocatesNothing(t *testing.T) {
	penalized := Defaults()
	penalized.RepeatPenalty = 1.1
	penalized.LogitBias = map[int32]float32{1: 1, 2: 2}
	logits := randomLogits(seeded(1), len(testTexts))
	top := make([]LogProb, 5)
	stops, err := NewStops([]string{"abc"})
	require.NoError(t, err)
	for _, o := range []Options{
		{}, Defaults(), penalized, {Temperature: 1, TopP: 0.9}, {Grammar: Repeat(Text("ab"), 0, -1)},
	} {
		s := started(t, testVocabulary, o)
		draw(t, s, logits, 100)
		var state State
		assert.Zero(t, testing.AllocsPerRun(50, func() {
			s.Snapshot(&state)
			id, _ := s.Sample(logits)
			LogProbs(logits, id, top)
			stops.Feed(testTexts['a'])
			s.Restore(&state)
		}))
	}
}

func TestLogProbs(t *testing.T) {
	logits := randomLogits(seeded(1), 5000)
	logits[9], logits[4000] = 12, 12
	want := distribution(Options{Temperature: 1, TopP: 1}, nil, logits)
	chosen, top := LogProbs(logits, 77, make([]LogProb, 20))
	assert.InDelta(t, math.Log(want[77]), chosen, 1e-5)
	require.Len(t, top, 20)
	assert.Equal(t, []int32{9, 4000}, []int32{top[0].Token, top[1].Token})
	sorted := slices.Sorted(slices.Values(want))
	for rank, entry := range top {
		assert.Equal(t, sorted[len(sorted)-1-rank], want[entry.Token])
		assert.InDelta(t, math.Log(want[entry.Token]), entry.LogProb, 1e-5)
	}
	_, top = LogProbs(logits[:3], 0, top)
	assert.Len(t, top, 3)
}
