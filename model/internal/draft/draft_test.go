package draft

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"prism/model/internal/state"
)

func history(text string) state.History { return state.History{Tokens: []int32(text)} }

func TestRepeat(t *testing.T) {
	for text, want := range map[string]string{
		"":                                      "",
		"abcdefg":                               "",
		"abxy ab":                               "",    // too short a match
		"abcxy abc":                             "x",   // the shortest that counts
		"abcdexyz! abcde":                       "xyz", // a longer match earns more
		"abc1,abc2;abc":                         "2",   // the latest
		"zabc12 abc34 zabc":                     "12",  // but the longest first
		"abcdefghijklmnopqrstuvw abcdefghijklm": "nopqrst",
	} {
		assert.Equal(t, want, string(Repeat(history(text), 100)), text)
	}
	assert.Equal(t, "x", string(Repeat(history("abcdexyz! abcde"), 1)))
	assert.Empty(t, Repeat(history("abcdexyz! abcde"), -1))

	withRow := history("abcdex").WithRows([]float32{0}, 1).WithTokens([]int32("abcde")...)
	assert.Equal(t, "x", string(Repeat(withRow, 100)), "a hidden row is no token")
}

func TestBudgetBoundsTheLoss(t *testing.T) {
	const steps = 10_000
	h := state.History{Tokens: slices.Repeat([]int32{1, 2, 3, 4, 5, 6, 7, 8, 9}, 3)}
	var budget Budget
	rows := 0
	for range steps { // the worst case: every draft is wrong, and every row costs a whole step
		drafted := 0
		if budget.Allows() {
			drafted = len(Repeat(h, MaxTokens))
		}
		rows += 1 + drafted
		budget.Charge(drafted, time.Duration(1+drafted)*time.Millisecond)
	}
	assert.Greater(t, rows, steps)
	assert.Less(t, rows, steps*1015/1000)
}

func TestBudgetKeepsAllowingDraftsThatPay(t *testing.T) {
	var budget Budget
	budget.Charge(0, 10*time.Millisecond)
	for range 100 {
		assert.True(t, budget.Allows())
		budget.Charge(3, 15*time.Millisecond)
		budget.Reward()
	}
}
