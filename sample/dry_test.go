package sample

import (
	"encoding/json"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func bytesAsTokens(text string) (ids []int32) {
	for _, b := range []byte(text) {
		ids = append(ids, int32(b))
	}
	return ids
}

// penaltiesOf returns what DRY takes from the logits of the next token.
func penaltiesOf(s *Sampler) map[int32]float32 {
	s.restrict()
	s.adjust(make([]float32, len(testTexts)))
	penalties := map[int32]float32{}
	for _, c := range s.adjusted {
		penalties[c.id] = -c.logit
	}
	return penalties
}

func TestDRYPenalisesWhatWouldContinueARepeat(t *testing.T) {
	for _, c := range []struct {
		history string
		dry     DRY
		want    map[int32]float32
	}{
		{"abcx bcy abc", DRY{Multiplier: 2}, map[int32]float32{'x': 3.5, 'y': 2}},
		{"abcx bcy abc", DRY{Multiplier: 1, Base: 3, AllowedLength: new(3)}, map[int32]float32{'x': 1}},
		{"abcx bcy abc", DRY{Multiplier: 1, Window: 7}, map[int32]float32{'y': 1}},
		{"a:bcx a:bc", DRY{Multiplier: 1}, map[int32]float32{'x': 1}},
		{"a:bcx a:bc", DRY{Multiplier: 1, Base: 2, Breakers: []string{}}, map[int32]float32{'x': 4}},
		{"abcdx abcd", DRY{Multiplier: 1, Breakers: []string{"bc"}}, map[int32]float32{}},
		{"ab\nab", DRY{Multiplier: 1}, map[int32]float32{}}, // a breaker itself is free
		{"abcx abc", DRY{}, map[int32]float32{}},
	} {
		s := started(t, testVocabulary, Options{DRY: c.dry}, bytesAsTokens(c.history)...)
		assert.Equal(t, c.want, penaltiesOf(s), "%q %+v", c.history, c.dry)
	}
}

func TestDRYAgreesWithAPlainSearch(t *testing.T) {
	random := seeded(1)
	options := Options{Temperature: 1, DRY: DRY{Multiplier: 0.01, Base: 2}}
	s := started(t, testVocabulary, options)
	logits := slices.Repeat([]float32{-100}, len(testTexts))
	var tokens []int32
	var snapshot State
	for range 300 {
		logits['a'] = 2
		logits['b'] = random.Float32()
		logits[':'] = -1
		s.Snapshot(&snapshot)
		draw(t, s, logits, 2) // a draft that is thrown away
		s.Restore(&snapshot)
		tokens = append(tokens, draw(t, s, logits, 1)...)

		want := map[int32]float32{}
		for end, next := range tokens {
			n := 0
			for n < end && tokens[end-1-n] == tokens[len(tokens)-1-n] && tokens[end-1-n] != ':' {
				n++
			}
			if n >= 2 && next != ':' {
				want[next] = max(want[next], float32(0.01*math.Pow(2, float64(n-2))))
			}
		}
		require.Equal(t, want, penaltiesOf(s))
	}
}

func TestDRYEndsALoopButLeavesAForcedTokenPossible(t *testing.T) {
	dry := DRY{Multiplier: 0.8}
	s := started(t, testVocabulary, Options{DRY: dry})
	assert.Equal(t, bytesAsTokens("aaaab"), draw(t, s, preferring('a', 'b'), 5))

	s = started(t, testVocabulary, Options{DRY: dry, Grammar: Repeat(Text("a"), 400, 400), Temperature: 1})
	assert.Equal(t, slices.Repeat([]int32{'a'}, 400), draw(t, s, preferring('b'), 400))
}

func TestDRYTakesTheFieldsOfLlamaCpp(t *testing.T) {
	applied := func(fields string) Options {
		var overrides Overrides
		require.NoError(t, json.Unmarshal([]byte(fields), &overrides))
		var options Options
		overrides.Apply(&options)
		return options
	}
	all := applied(`{"dry_multiplier": 0.8, "dry_base": 2, "dry_allowed_length": 0,
		"dry_penalty_last_n": 9, "dry_sequence_breakers": ["."]}`)
	assert.Equal(
		t,
		DRY{Multiplier: 0.8, Base: 2, AllowedLength: new(0), Window: 9, Breakers: []string{"."}},
		all.DRY,
	)
	assert.Zero(t, applied(`{"dry_multiplier": 0.8, "dry_penalty_last_n": 0}`).DRY)
	assert.Zero(t, applied(`{"dry_base": 0.5}`).DRY)
	assert.ErrorIs(t, applied(`{"dry_penalty_last_n": -2}`).Validate(), ErrOption)
	assert.ErrorIs(t, applied(`{"dry_multiplier": -1}`).Validate(), ErrOption)
}
