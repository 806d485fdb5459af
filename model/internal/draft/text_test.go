package draft

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"prism/model/internal/state"
)

func TestTextLeavesImagesOutButStrangersStillNeedThem(t *testing.T) {
	withImage := func(key byte) text {
		image := state.Image{Columns: 2, Rows: 3}
		image.Key[0] = key
		h := state.History{}.WithTokens(1, 2, 3).WithImage(image).WithTokens(4, 5).WithCuts(2, 11)
		return textOf(h, state.IsRow)
	}
	own := withImage(1)
	assert.Equal(t, []int32{1, 2, 3, 4, 5}, own.Tokens)
	assert.Equal(t, []int{2, 5}, own.Cuts)
	assert.Equal(t, []int{3, 4}, own.lengths([]int{3, 9, 10}))
	assert.Equal(t, [3]int{4, 4, 4}, own.Place(4))

	assert.Equal(t, 5, own.Match(withImage(1).History, true))
	assert.Equal(t, 2, own.Match(withImage(2).History, true))
	assert.Equal(t, 2, own.Match(state.History{Tokens: own.Tokens}, true))
}
