package draft

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"prism/model/internal/forward"
	"prism/model/internal/state"
)

func history(text string) state.History { return state.History{Tokens: []int32(text)} }

func repeated(h state.History, limit int) (text string) {
	for _, made := range repeat(nil, h, limit) {
		text += string(made.token)
	}
	return text
}

func TestRepeat(t *testing.T) {
	for text, want := range map[string]string{
		"":                  "",
		"abcdefg":           "",
		"abxy ab":           "",    // too short a match
		"abcxy abc":         "xy ", // the shortest that counts
		"abc1,abc2;abc":     "2;a", // the latest
		"zabc12 abc34 zabc": "12 ", // but the longest first
		"aaaa":              "aaa",
	} {
		assert.Equal(t, want, repeated(history(text), 3), text)
	}
	withRow := history("abcdex").WithRows([]float32{0}, 1).WithTokens([]int32("abcde")...)
	assert.Equal(t, "x", repeated(withRow, 3), "a hidden row is no token")
}

func TestHeadFollowsTheScript(t *testing.T) {
	const size = 16000
	profile := Profile{HeadShare: 0.05, Vocabulary: size}
	text := func(ids ...int32) state.History { return state.History{Tokens: slices.Repeat(ids, 200)} }
	assert.LessOrEqual(t, profile.commonTokens(text(5, 900), size), size/8)
	assert.Equal(t, 13000, profile.commonTokens(text(5, 12500), size))
}

// A world is a text, a drafter and a machine, all simulated. Its times are in steps of one row.
type world struct {
	rowCost, guessCost float64
	chance             func(position int) float64 // that the drafter is right
	period             int                        // after which the text repeats, or 0
	company            int

	random *rand.Rand
	next   int32 // the drafter's guess
	spent  float64
}

const worldVocabulary = 64

func (w *world) token(position int) int32 {
	if w.period > 0 {
		position %= w.period
	}
	return rand.New(rand.NewPCG(uint64(position), 0)).Int32N(worldVocabulary - 1)
}

func (w *world) spend(steps float64) time.Duration {
	w.spent += steps
	return time.Duration(steps * (0.9 + 0.2*w.random.Float64()) * float64(time.Second))
}

func (w *world) StepDrafter(forward.Segment, int) (time.Duration, error) { return 0, nil }
func (w *world) BeginGuessing()                                          {}
func (w *world) Guess([]float32) (int32, error)                          { return w.next, nil }
func (w *world) Begin(context.Context, *Round, float64) (bool, error)    { return true, nil }
func (w *world) End()                                                    {}

// Predict is always quite sure of itself, however often it is wrong.
func (w *world) Predict(_ *Round, input state.History, _ int) ([]float32, time.Duration, error) {
	w.next = worldVocabulary - 1
	if w.random.Float64() < w.chance(input.Len()) {
		w.next = w.token(input.Len())
	}
	logits := make([]float32, worldVocabulary)
	logits[w.next] = 5
	return logits, w.spend(w.guessCost), nil
}

// speedUp generates some tokens, and returns how many times as fast as plain steps that was.
func (w world) speedUp(tokens int) float64 {
	w.random = rand.New(rand.NewPCG(1, 1))
	w.company = max(w.company, 1)
	stepCost := func(rows int) float64 { return 1 + w.rowCost*float64(rows-1) }
	g := NewPolicy(worldVocabulary, Profile{WeightShare: 0.08, Vocabulary: worldVocabulary}).NewGuesser(&w)
	h := state.History{Tokens: []int32{w.token(0)}}
	for h.Len() <= tokens {
		round := &Round{Caller: &w, History: h, Limit: MaxTokens, Company: w.company}
		rows := w.company * (1 + len(g.Propose(context.Background(), round)))
		g.Stepped(rows, w.spend(stepCost(rows)))
		for more := true; more; {
			token := w.token(h.Len())
			h = h.WithTokens(token)
			more = g.Check(token)
		}
	}
	return float64(h.Len()-1) * stepCost(w.company) / w.spent
}

func always(chance float64) func(int) float64 { return func(int) float64 { return chance } }

func TestPolicy(t *testing.T) {
	turnsRight := func(position int) float64 { return min(float64(position/500), 0.9) }
	for name, c := range map[string]struct {
		world
		minSpeedUp float64
	}{
		"a drafter that is always wrong": {
			world:      world{rowCost: 0.08, guessCost: 0.08, chance: always(0)},
			minSpeedUp: 0.98,
		},
		"rows that cost a step each": {
			world:      world{rowCost: 1, guessCost: 0.08, chance: always(0.7)},
			minSpeedUp: 0.97,
		},
		"a drafter that costs a step": {
			world:      world{rowCost: 0.08, guessCost: 1, chance: always(0.7)},
			minSpeedUp: 0.97,
		},
		"a good drafter": {
			world:      world{rowCost: 0.08, guessCost: 0.05, chance: always(0.75)},
			minSpeedUp: 1.85,
		},
		"a drafter that turns right": {
			world:      world{rowCost: 0.08, guessCost: 0.05, chance: turnsRight},
			minSpeedUp: 1.6,
		},
		"a text that repeats": {
			world:      world{rowCost: 0.08, guessCost: 0.1, chance: always(0.6), period: 40},
			minSpeedUp: 4,
		},
		"company, with rows to spare": {
			world:      world{rowCost: 0.05, guessCost: 0.05, chance: always(0.8), company: 3},
			minSpeedUp: 1.7,
		},
		"company, with none": {
			world:      world{rowCost: 0.5, guessCost: 0.05, chance: always(0.6), company: 8},
			minSpeedUp: 0.97,
		},
	} {
		speedUp := c.speedUp(2000)
		t.Logf("%s: %.3f", name, speedUp)
		assert.Greater(t, speedUp, c.minSpeedUp, name)
	}
}
