// Package perplexity scores a model on a text, alone or against a reference.
package perplexity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"

	"prism/internal/divergence"
	"prism/model"
	"prism/tokenize"
)

// shortestChunk leaves one token to score.
const shortestChunk = 3

// Result is a model's score.
type Result struct {
	Chunks     int     `json:"chunks"`
	Scored     int     `json:"scored_tokens"`
	Perplexity float64 `json:"perplexity"`
	*Comparison
}

// Comparison is how a model differs from the reference, at the scored tokens.
type Comparison struct {
	ReferencePerplexity float64 `json:"reference_perplexity"`
	MeanKL              float64 `json:"mean_kl"`
	MaxKL               float64 `json:"max_kl"`
	Agreement           float64 `json:"top_token_agreement"`
}

// Split cuts a text into chunks of size tokens as llama-perplexity does: each begins with BOS if the model expects it,
// and a partial last one is dropped. A text too short for one chunk is kept whole.
func Split(tokenizer *tokenize.Tokenizer, text string, size int) ([][]int32, error) {
	tokens := tokenizer.WithBOS(tokenizer.Encode(text))
	if size = min(size, len(tokens)); size < shortestChunk {
		return nil, fmt.Errorf("the text and the context must each hold at least %d tokens", shortestChunk)
	}
	chunks := slices.Collect(slices.Chunk(tokens[:len(tokens)/size*size], size))
	for _, chunk := range chunks {
		copy(chunk, tokenizer.WithBOS(nil))
	}
	return chunks, nil
}

// CheckVocabularies reports whether two models' logits can be compared.
func CheckVocabularies(a, b *model.Model) error {
	same := a.Info().Vocabulary == b.Info().Vocabulary
	for id := range int32(a.Tokenizer().Size()) {
		same = same && a.Tokenizer().Spelling(id) == b.Tokenizer().Spelling(id)
	}
	if !same {
		return errors.New("the two models have different vocabularies, so their predictions cannot be compared")
	}
	return nil
}

// Measure scores the second half of each chunk, the first being its context. reference may be nil.
func Measure(ctx context.Context, session, reference *model.Session, chunks [][]int32, progress func(done, total int)) (Result, error) {
	var t tally
	for i, chunk := range chunks {
		progress(i, len(chunks))
		if err := t.score(ctx, session, reference, chunk); err != nil {
			return Result{}, err
		}
	}
	result := Result{Chunks: len(chunks), Scored: t.scored, Perplexity: math.Exp(t.surprise / float64(t.scored))}
	if reference != nil {
		result.Comparison = &Comparison{math.Exp(t.referenceSurprise / float64(t.scored)), t.MeanKL(), t.MaxKL, t.Agreement()}
	}
	return result, nil
}

type tally struct {
	divergence.Summary
	scored                      int
	surprise, referenceSurprise float64
}

func (t *tally) score(ctx context.Context, session, reference *model.Session, chunk []int32) error {
	nextReference, stop := iter.Pull2(predictions(ctx, reference, chunk))
	defer stop()
	for output, err := range predictions(ctx, session, chunk) {
		if err != nil {
			return err
		}
		next := chunk[output.Position+1]
		t.scored++
		t.surprise += divergence.Surprise(output.Logits, next)
		if reference == nil {
			continue
		}
		expected, err, _ := nextReference()
		if err != nil {
			return err
		}
		t.referenceSurprise += divergence.Surprise(expected.Logits, next)
		t.Add(expected.Logits, output.Logits)
	}
	return nil
}

// predictions streams the logits of the second half of a chunk, but for its last token, which has no successor.
func predictions(ctx context.Context, session *model.Session, chunk []int32) iter.Seq2[model.Output, error] {
	return func(yield func(model.Output, error) bool) {
		half := len(chunk) / 2
		if err := cmp.Or(session.Reset(), session.Feed(ctx, chunk[:half]...)); err != nil {
			yield(model.Output{}, err)
			return
		}
		session.Evaluate(ctx, model.Pass{Tokens: chunk[half : len(chunk)-1], Logits: true})(yield)
	}
}
