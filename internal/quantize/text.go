package quantize

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"prism/tokenize"
)

const (
	// DefaultTokens is how much of a long text is used.
	DefaultTokens = 16384
	// MinTokens is the shortest text that is worth measuring.
	MinTokens = 256
	// windowTokens is the length of the pieces that a text is read in, each from an empty context.
	windowTokens = 512
	// heldOutEvery is how many windows of the text there are for each that is held out.
	heldOutEvery = 8
)

// Text is the windows of tokens that the model is measured on, and those that the result is judged on.
type Text struct {
	calibration, heldOut [][]int32
}

// NewText cuts the texts into windows and keeps up to limit tokens of each, spread over its whole length.
// If heldOut is nil, an eighth of the calibration text takes its place. The default limit is DefaultTokens.
func (s *Source) NewText(calibration string, heldOut *string, limit int) (*Text, error) {
	tokenizer, err := tokenize.New(s.file.Metadata)
	if err != nil {
		return nil, err
	}
	limit = cmp.Or(limit, DefaultTokens)
	if limit < MinTokens {
		return nil, fmt.Errorf("%d tokens are too few to calibrate on; allow at least %d", limit, MinTokens)
	}
	ids := tokenizer.Encode(tidy(calibration))
	if len(ids) < MinTokens {
		return nil, fmt.Errorf("the calibration text has %d tokens; it needs at least %d, and 8,000 or more work best", len(ids), MinTokens)
	}
	size := min(windowTokens, s.info.Context, limit, len(ids)/heldOutEvery)
	text := &Text{calibration: windows(tokenizer, ids, size)}
	if heldOut == nil {
		all := text.calibration
		text.calibration = nil
		for group := range slices.Chunk(all, heldOutEvery) {
			kept := min(len(group), heldOutEvery-1)
			text.calibration, text.heldOut = append(text.calibration, group[:kept]...), append(text.heldOut, group[kept:]...)
		}
		text.heldOut = spread(text.heldOut, max(1, limit/heldOutEvery/size))
	} else if text.heldOut = spread(windows(tokenizer, tokenizer.Encode(tidy(*heldOut)), size), limit/size); len(text.heldOut) == 0 {
		return nil, fmt.Errorf("the held-out text is shorter than one window of %d tokens", size)
	}
	text.calibration = spread(text.calibration, limit/size)
	return text, nil
}

// tidy removes the differences that editors make, so that they change neither the result nor the text's hash.
func tidy(text string) string { return strings.TrimSpace(strings.ReplaceAll(text, "\r\n", "\n")) }

// windows cuts ids into whole windows, each beginning as the model's inputs do.
func windows(tokenizer *tokenize.Tokenizer, ids []int32, size int) (all [][]int32) {
	for ; len(ids) >= size; ids = ids[size:] {
		all = append(all, tokenizer.WithBOS(ids[:size:size])[:size])
	}
	return all
}

// spread picks at most n evenly spaced items.
func spread[T any](items []T, n int) []T {
	picked := make([]T, min(n, len(items)))
	for i := range picked {
		picked[i] = items[i*len(items)/len(picked)]
	}
	return picked
}

// hash identifies the tokens that measurements rest on.
func (t *Text) hash() string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, t.calibration)))
}
