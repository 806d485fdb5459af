package model

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"prism/internal/arch"
	"prism/model/internal/forward"
)

// EmbedOptions configures [Model.Embed].
type EmbedOptions struct {
	// MaxTokens is the longest text, [Info.MaxTextTokens] by default. It is cut to [Info.DefaultContext].
	MaxTokens int
	// Truncate cuts the end off a longer text, which is otherwise a [*TextLengthError].
	Truncate bool
	// Dimensions, if not 0, keeps only the first values of each vector, and gives those unit length. Only a
	// model that was trained for this loses little by it.
	Dimensions int
	// Deliver, if set, gets the vectors in order as they are made, and the result holds none. Every text has
	// been checked before the first. An error ends the call.
	Deliver func(index int, vector []float32) error
}

// Embeddings is the result of [Model.Embed].
type Embeddings struct {
	Vectors   [][]float32 // one for each text, of unit length
	Tokens    int         // that were read, with those that frame each text
	Truncated int         // how many texts were cut
}

// TextLengthError reports a text that has more tokens than the model takes. It wraps its [*ContextError].
type TextLengthError struct {
	Index int // among the texts or documents, from 0
	ContextError
}

func (e *TextLengthError) Error() string {
	return fmt.Sprintf("the text at index %d %s", e.Index, e.Excess())
}

// Excess says how long the text is, in words that follow its name.
func (e *TextLengthError) Excess() string {
	bound := ""
	if e.AtLeast {
		bound = "at least "
	}
	return fmt.Sprintf("has %s%d tokens, and the limit is %d", bound, e.Needed, e.Context)
}

// Unwrap returns the [*ContextError].
func (e *TextLengthError) Unwrap() error { return &e.ContextError }

// Embed returns a vector for each text. The dot product of two is the cosine between them.
//
// Texts share steps, but a vector is the same bit for bit alone and among any others. The spelling of a
// special token is read as plain text. A prefix that the model expects, such as "query: ", is the caller's to
// add.
func (m *Model) Embed(ctx context.Context, texts []string, o EmbedOptions) (Embeddings, error) {
	if err := m.info.Require(ForEmbedding); err != nil {
		return Embeddings{}, err
	}
	if o.Dimensions < 0 || o.Dimensions > m.info.Width {
		return Embeddings{}, invalid("%d dimensions were asked for, but the model's vectors have %d",
			o.Dimensions, m.info.Width)
	}
	b := m.newTextBatch(o.MaxTokens, o.Truncate)
	before, after := m.textFrame()
	for _, text := range texts {
		if err := b.addText(ctx, before, text, after); err != nil {
			return Embeddings{}, err
		}
	}
	result := Embeddings{Tokens: b.tokens, Truncated: b.truncated}
	err := b.pool(ctx, func(index int, pooled []float32) error {
		vector := slices.Clone(pooled[:cmp.Or(o.Dimensions, len(pooled))])
		scaleToUnit(vector)
		if o.Deliver != nil {
			return o.Deliver(index, vector)
		}
		result.Vectors = append(result.Vectors, vector)
		return nil
	})
	if err != nil {
		return Embeddings{}, err
	}
	return result, nil
}

// textFrame returns the tokens that go before and after a text.
func (m *Model) textFrame() (before, after []int32) {
	t := m.tokenizer
	before = t.WithBOS(nil)
	if separator, ok := t.Separator(); ok {
		return before, []int32{separator}
	}
	// Qwen3 was trained to pool this token. Early files name another as their end, and do not ask for it.
	if end, ok := t.Lookup("<|endoftext|>"); ok && m.info.Architecture == arch.Qwen3 {
		return before, []int32{end}
	}
	keys := &arch.Keys{Metadata: m.file.Metadata}
	if end, ok := t.EOS(); ok && arch.Optional(keys, "tokenizer.ggml.add_eos_token", false) {
		return before, []int32{end}
	}
	return before, nil
}

// scaleToUnit leaves a vector of zeros as it is.
func scaleToUnit(vector []float32) {
	length := math.Sqrt(forward.Dot(vector, vector))
	if length == 0 {
		return
	}
	for i, value := range vector {
		vector[i] = float32(float64(value) / length)
	}
}
