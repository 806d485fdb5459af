package draft

import (
	"slices"

	"prism/model/internal/state"
)

// A text is what a small model reads of a history: all but the images, hidden rows and tokens that it lacks.
// It guesses worse at what only those would tell, and as well as ever at the wording.
type text struct {
	state.History
	omitted []int // the positions of the whole history that are left out, in rising order
}

func textOf(h state.History, lacks func(token int32) bool) text {
	if !slices.ContainsFunc(h.Tokens, lacks) {
		return text{History: h}
	}
	var t text
	t.Tokens = make([]int32, 0, h.Len()+MaxTokens)
	for position, token := range h.Tokens {
		if lacks(token) {
			t.omitted = append(t.omitted, position)
		} else {
			t.Tokens = append(t.Tokens, token)
		}
	}
	t.Cuts = t.lengths(h.Cuts)
	// Images keep their keys, with no positions. Otherwise a stranger who lacks an image could tell from the
	// drafts that its message has been sent.
	for _, image := range h.Images {
		t.Images = append(t.Images, state.Image{Start: t.length(image.Start), Key: image.Key})
	}
	return t
}

// length turns a length of the whole history into one of the text.
func (t text) length(whole int) int {
	omitted, _ := slices.BinarySearch(t.omitted, whole)
	return whole - omitted
}

// lengths does so for rising lengths, and returns distinct ones.
func (t text) lengths(whole []int) []int {
	if len(t.omitted) == 0 {
		return whole
	}
	own := make([]int, len(whole))
	for i, length := range whole {
		own[i] = t.length(length)
	}
	return slices.Compact(own)
}
