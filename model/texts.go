package model

import (
	"cmp"
	"context"
	"slices"

	"prism/model/internal/forward"
	"prism/tokenize"
)

// A textBatch is the tokenized input of one call of Embed or Rerank. All of it is checked before any is
// computed.
type textBatch struct {
	model     *Model
	maxTokens int
	truncate  bool

	texts             []forward.Text
	tokens, truncated int
	sessions          []*Session // with which a language model reads the texts of a step
}

func (m *Model) newTextBatch(maxTokens int, truncate bool) *textBatch {
	maxTokens = min(cmp.Or(maxTokens, m.info.MaxTextTokens()), m.info.DefaultContext)
	return &textBatch{model: m, maxTokens: maxTokens, truncate: truncate}
}

// countLimit is how far a text is tokenized: beyond maxTokens, so that an error can mostly give its length.
func (b *textBatch) countLimit() int { return b.maxTokens + 4096 }

func (b *textBatch) encode(text string, trusted []tokenize.Range) []int32 {
	return b.model.tokenizer.EncodeStart(text, trusted, b.countLimit())
}

// admit returns nil if the next text fits or may be cut. It has a frame, which cannot be cut, and parts of
// the given lengths.
func (b *textBatch) admit(frame int, parts ...int) error {
	excess := ContextError{Needed: frame, Context: b.maxTokens}
	for _, length := range parts {
		excess.Needed += min(length, b.countLimit()+1)
		excess.AtLeast = excess.AtLeast || length > b.countLimit()
	}
	switch {
	case excess.Needed <= b.maxTokens:
		return nil
	case frame >= b.maxTokens:
		return b.noRoomError()
	case !b.truncate:
		return &TextLengthError{Index: len(b.texts), ContextError: excess}
	}
	b.truncated++
	return nil
}

func (b *textBatch) noRoomError() error {
	return invalid("a limit of %d tokens leaves no room for a text", b.maxTokens)
}

func (b *textBatch) addText(ctx context.Context, before []int32, text string, after []int32) error {
	tokens := b.encode(text, nil)
	frame := len(before) + len(after)
	if err := cmp.Or(context.Cause(ctx), b.admit(frame, len(tokens))); err != nil {
		return err
	}
	tokens = tokens[:min(len(tokens), b.maxTokens-frame)]
	return b.add(forward.Text{Tokens: slices.Concat(before, tokens, after)})
}

func (b *textBatch) add(text forward.Text) error {
	if len(text.Tokens) == 0 {
		return invalid("the text at index %d is empty", len(b.texts))
	}
	b.texts = append(b.texts, text)
	b.tokens += len(text.Tokens)
	return b.model.checkTokens(text.Tokens)
}
