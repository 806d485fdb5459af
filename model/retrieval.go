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

// RerankOptions configures [Model.Rerank].
type RerankOptions struct {
	// MaxTokens is the most that the query and one document may have together. It is as in [EmbedOptions].
	MaxTokens int
	// Truncate cuts the end off a document that does not fit, which is otherwise a [*TextLengthError]. It
	// cuts the query only if that needs more than half of the room.
	Truncate bool
}

// Ranking is the result of [Model.Rerank].
type Ranking struct {
	Documents []Ranked // best first; equals keep their order
	Tokens    int      // that were read, the query's once for each document
	Truncated int      // how many pairs of query and document were cut
}

// Ranked is how well one document answers a query.
type Ranked struct {
	Index int     // among the documents, from 0
	Score float64 // from 0 to 1: the sigmoid of Logit
	Logit float64 // as the model gives it
}

// Rerank reads the query together with each document, and sorts the documents by how well they answer it. A
// score does not depend on the other documents. The spelling of a special token is read as plain text.
func (m *Model) Rerank(
	ctx context.Context,
	query string,
	documents []string,
	o RerankOptions,
) (Ranking, error) {
	if err := m.info.Require(ForReranking); err != nil {
		return Ranking{}, err
	}
	b := m.newTextBatch(o.MaxTokens, o.Truncate)
	add, err := b.pairsWith(query)
	if err != nil {
		return Ranking{}, err
	}
	for _, document := range documents {
		if err := cmp.Or(context.Cause(ctx), add(document)); err != nil {
			return Ranking{}, err
		}
	}
	ranked := make([]Ranked, len(documents))
	err = b.pool(ctx, func(index int, pooled []float32) error {
		logit := m.classify(pooled)
		ranked[index] = Ranked{Index: index, Score: 1 / (1 + math.Exp(-logit)), Logit: logit}
		return nil
	})
	if err != nil {
		return Ranking{}, err
	}
	slices.SortStableFunc(ranked, func(a, b Ranked) int { return cmp.Compare(b.Logit, a.Logit) })
	return Ranking{Documents: ranked, Tokens: b.tokens, Truncated: b.truncated}, nil
}

// ranksByHead reports whether the model is a reranker that was stored as a plain language model. What it
// pools is then its logits for "yes" and "no".
func (m *Model) ranksByHead() bool {
	return m.info.Purpose == ForReranking && m.info.Retrieval.Labels == 0
}

func (m *Model) classify(pooled []float32) float64 {
	if m.ranksByHead() {
		return float64(pooled[0]) - float64(pooled[1])
	}
	return m.weights.Classify(pooled)
}

// answerLogits returns the logits of "yes" and "no" after the session's tokens.
func (s *Session) answerLogits(ctx context.Context) ([]float32, error) {
	yes, hasYes := s.model.tokenizer.Lookup("yes")
	no, hasNo := s.model.tokenizer.Lookup("no")
	if !hasYes || !hasNo {
		return nil, arch.Unsupported(`a reranker needs a classifier, or the tokens "yes" and "no"`)
	}
	logits, err := s.Logits(ctx)
	if err != nil {
		return nil, err
	}
	return []float32{logits[yes], logits[no]}, nil
}
