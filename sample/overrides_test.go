package sample

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func overridden(t *testing.T, o Options, request string) Options {
	var overrides Overrides
	require.NoError(t, json.Unmarshal([]byte(request), &overrides))
	overrides.Apply(&o)
	return o
}

func TestOverridesChangeOnlyWhatIsGiven(t *testing.T) {
	beneath := Defaults()
	beneath.Seed = new(uint64(7))
	beneath.LogitBias = map[int32]float32{1: 1, 2: 2}
	assert.Equal(t, beneath, overridden(t, beneath, `{"top_k": null}`))

	want := Options{
		Temperature: 0, TopK: 3, TopP: 0.5, MinP: 0.25,
		RepeatPenalty: 1.5, PresencePenalty: 2, FrequencyPenalty: -1, PenaltyWindow: -1,
		LogitBias: map[int32]float32{1: 1, 2: 0, 3: -3}, Seed: new(uint64(0)),
	}
	assert.Equal(t, want, overridden(t, beneath, `{"temperature": 0, "top_k": 3, "top_p": 0.5, "min_p": 0.25,
		"repeat_penalty": 1.5, "presence_penalty": 2, "frequency_penalty": -1, "repeat_last_n": -1,
		"logit_bias": {"2": 0, "3": -3}, "seed": 0}`))
	assert.Equal(t, map[int32]float32{1: 1, 2: 2}, beneath.LogitBias)
	assert.Nil(t, overridden(t, beneath, `{"seed": -1}`).Seed)
}

func TestAWindowOfZeroTurnsThePenaltiesOff(t *testing.T) {
	beneath := Options{RepeatPenalty: 2, FrequencyPenalty: 1}
	assert.True(t, new(overridden(t, beneath, `{"repeat_last_n": 8}`)).penalizes())
	assert.False(t, new(overridden(t, beneath, `{"repeat_last_n": 0, "presence_penalty": 1}`)).penalizes())
}

func TestTopPOfZeroKeepsTheBestToken(t *testing.T) {
	o := overridden(t, Options{Temperature: 1000}, `{"top_p": 0}`)
	assert.Equal(t, []int32{'a', 'a', 'a'}, draw(t, started(t, testVocabulary, o), preferring('a'), 3))
}
