package quantize

import (
	"cmp"
	"crypto/sha256"
	"fmt"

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
	ids := tokenizer.Encode(calibration)
	if len(ids) < MinTokens {
		return nil, fmt.Errorf("the calibration text has %d tokens; it needs at least %d, "+
			"and 8,000 or more work best", len(ids), MinTokens)
	}
	// A short text gets short windows, so that there is one to hold out.
	size := min(windowTokens, s.info.Context, limit, len(ids)/heldOutEvery)
	used := windows(tokenizer, ids, size)
	var unseen [][]int32
	if heldOut == nil {
		used, unseen = holdOut(used)
		unseen = spread(unseen, max(1, limit/heldOutEvery/size))
	} else {
		unseen = windows(tokenizer, tokenizer.Encode(*heldOut), size)
	}
	if len(unseen) == 0 {
		return nil, fmt.Errorf("the held-out text is shorter than one window of %d tokens", size)
	}
	return &Text{calibration: spread(used, limit/size), heldOut: spread(unseen, limit/size)}, nil
}

func holdOut(all [][]int32) (used, unseen [][]int32) {
	for i, window := range all {
		if (i+1)%heldOutEvery == 0 {
			unseen = append(unseen, window)
		} else {
			used = append(used, window)
		}
	}
	return used, unseen
}

// windows cuts ids into whole windows, each beginning as the model's inputs do.
func windows(tokenizer *tokenize.Tokenizer, ids []int32, size int) (all [][]int32) {
	for ; len(ids) >= size; ids = ids[size:] {
		window := tokenizer.WithBOS(ids[:size:size])
		all = append(all, window[:size]) // BOS pushes out the last token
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

// hash identifies the tokens that measurements rest on. Files store it, so its input must not change.
func (t *Text) hash() string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, t.calibration)))
}
