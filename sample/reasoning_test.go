package sample

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func reasoning(open bool, budget int) *Reasoning {
	return &Reasoning{
		Start:   thinkToken,
		End:     endThinkToken,
		Open:    open,
		Budget:  budget,
		Closing: []int32{'\n', endThinkToken, ' '},
	}
}

func TestReasoning(t *testing.T) {
	endsAndBeginsCharacter := func(text []byte) bool { return string(text) == "\x98\x80\xf0" }
	overrun := int32(slices.IndexFunc(testTexts, endsAndBeginsCharacter))
	for name, c := range map[string]struct {
		options      Options
		wishes, want []int32
	}{
		"the budget closes an open block": {
			options: Options{Reasoning: reasoning(true, 2)},
			wishes:  []int32{'a', 'b', 'c', 'd', 'e', 'f'},
			want:    []int32{'a', 'b', '\n', endThinkToken, ' ', 'f'},
		},
		"the budget starts with the block": {
			options: Options{Reasoning: reasoning(false, 1)},
			wishes:  []int32{'\n', thinkToken, 'a', 'b', 'c'},
			want:    []int32{'\n', thinkToken, 'a', '\n', endThinkToken},
		},
		"an answer has no budget": {
			options: Options{Reasoning: reasoning(false, 1)},
			wishes:  []int32{'a', thinkToken, 'b', 'c'},
			want:    []int32{'a', thinkToken, 'b', 'c'},
		},
		"a block that closes in time is left alone": {
			options: Options{Reasoning: reasoning(true, 2)},
			wishes:  []int32{'a', endThinkToken, 'b', 'c', 'd'},
			want:    []int32{'a', endThinkToken, 'b', 'c', 'd'},
		},
		"a character is finished first, and no other begun": {
			options: Options{Reasoning: reasoning(true, 2)},
			wishes:  []int32{0xF0, 0x9F, overrun, 0x81, 'a', 'b'},
			want:    []int32{0xF0, 0x9F, 0x80, 0x81, '\n', endThinkToken},
		},
		"a grammar binds the answer only": {
			options: Options{Reasoning: reasoning(false, 0), Grammar: Text("x")},
			wishes:  []int32{thinkToken, 'a', endThinkToken, 'b', 'c', 'd'},
			want:    []int32{thinkToken, 'a', endThinkToken, ' ', 'x', endToken},
		},
		"an end token closes the block while a grammar waits": {
			options: Options{Reasoning: reasoning(true, 0), Grammar: Text("x")},
			wishes:  []int32{'a', endToken, 'b', 'b', 'b', 'b'},
			want:    []int32{'a', '\n', endThinkToken, ' ', 'x', endToken},
		},
		"an end token stands without a grammar": {
			options: Options{Reasoning: reasoning(true, 0)},
			wishes:  []int32{'a', endToken},
			want:    []int32{'a', endToken},
		},
		"a grammar binds a model that does not think": {
			options: Options{Reasoning: reasoning(false, 0), Grammar: Text("xy")},
			wishes:  []int32{'x', thinkToken, 'a'},
			want:    []int32{'x', 'y', endToken},
		},
		"a grammar follows a spent budget": {
			options: Options{Reasoning: reasoning(true, 1), Grammar: Text("x")},
			wishes:  []int32{'a', 'a', 'a', 'a', 'a', 'a'},
			want:    []int32{'a', '\n', endThinkToken, ' ', 'x', endToken},
		},
	} {
		s := started(t, testVocabulary, c.options)
		var got []int32
		for _, wish := range c.wishes {
			got = append(got, draw(t, s, preferring(wish), 1)...)
		}
		assert.Equal(t, c.want, got, name)
	}
}
