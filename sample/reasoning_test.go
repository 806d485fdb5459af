package sample

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func reasoning(open bool, budget int) *Reasoning {
	return &Reasoning{Start: thinkToken, End: endThinkToken, Open: open, Budget: budget, Closing: []int32{'\n', endThinkToken, ' '}}
}

func TestReasoning(t *testing.T) {
	overrun := int32(slices.IndexFunc(testTexts, func(text []byte) bool { return string(text) == "\x98\x80\xf0" }))
	for name, c := range map[string]struct {
		options     Options
		wishes, got []int32
	}{
		"the budget closes an open block": {
			Options{Reasoning: reasoning(true, 2)},
			[]int32{'a', 'b', 'c', 'd', 'e', 'f'}, []int32{'a', 'b', '\n', endThinkToken, ' ', 'f'},
		},
		"the budget starts with the block": {
			Options{Reasoning: reasoning(false, 1)},
			[]int32{'\n', thinkToken, 'a', 'b', 'c'}, []int32{'\n', thinkToken, 'a', '\n', endThinkToken},
		},
		"an answer has no budget": {
			Options{Reasoning: reasoning(false, 1)},
			[]int32{'a', thinkToken, 'b', 'c'}, []int32{'a', thinkToken, 'b', 'c'},
		},
		"a block that closes in time is left alone": {
			Options{Reasoning: reasoning(true, 2)},
			[]int32{'a', endThinkToken, 'b', 'c', 'd'}, []int32{'a', endThinkToken, 'b', 'c', 'd'},
		},
		"a character is finished first, and no other begun": {
			Options{Reasoning: reasoning(true, 2)},
			[]int32{0xF0, 0x9F, overrun, 0x81, 'a', 'b'}, []int32{0xF0, 0x9F, 0x80, 0x81, '\n', endThinkToken},
		},
		"a grammar binds the answer only": {
			Options{Reasoning: reasoning(false, 0), Grammar: Text("x")},
			[]int32{thinkToken, 'a', endThinkToken, 'b', 'c', 'd'}, []int32{thinkToken, 'a', endThinkToken, ' ', 'x', endToken},
		},
		"an end token closes the block while a grammar waits": {
			Options{Reasoning: reasoning(true, 0), Grammar: Text("x")},
			[]int32{'a', endToken, 'b', 'b', 'b', 'b'}, []int32{'a', '\n', endThinkToken, ' ', 'x', endToken},
		},
		"an end token stands without a grammar": {
			Options{Reasoning: reasoning(true, 0)},
			[]int32{'a', endToken}, []int32{'a', endToken},
		},
		"a grammar binds a model that does not think": {
			Options{Reasoning: reasoning(false, 0), Grammar: Text("xy")},
			[]int32{'x', thinkToken, 'a'}, []int32{'x', 'y', endToken},
		},
		"a grammar follows a spent budget": {
			Options{Reasoning: reasoning(true, 1), Grammar: Text("x")},
			[]int32{'a', 'a', 'a', 'a', 'a', 'a'}, []int32{'a', '\n', endThinkToken, ' ', 'x', endToken},
		},
	} {
		s := started(t, testVocabulary, c.options)
		var got []int32
		for _, wish := range c.wishes {
			got = append(got, draw(t, s, preferring(wish), 1)...)
		}
		assert.Equal(t, c.got, got, name)
	}
}
