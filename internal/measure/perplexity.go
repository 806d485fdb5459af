package measure

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"

	"prism/model"
	"prism/tokenize"
)

// minChunk leaves one token to score.
const minChunk = 3

// Score is how well a model predicts a text.
type Score struct {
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

// Chunks cuts a text into chunks of size tokens as llama-perplexity does: each begins with BOS if the model
// expects it, and a partial last one is dropped. A text too short for one chunk is kept whole.
func Chunks(tokenizer *tokenize.Tokenizer, text string, size int) ([][]int32, error) {
	tokens := tokenizer.WithBOS(tokenizer.Encode(text))
	size = min(size, len(tokens))
	if size < minChunk {
		return nil, fmt.Errorf("the text and the context must each hold at least %d tokens", minChunk)
	}
	whole := tokens[:len(tokens)-len(tokens)%size]
	chunks := slices.Collect(slices.Chunk(whole, size))
	for _, chunk := range chunks {
		copy(chunk, tokenizer.WithBOS(nil)) // BOS replaces the first token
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
		return errors.New("the two models have different vocabularies, so they cannot be compared")
	}
	return nil
}

// Perplexity scores the second half of each chunk, the first being its context. reference may be nil.
func Perplexity(
	ctx context.Context, session, reference *model.Session, chunks [][]int32, progress func(done, total int),
) (Score, error) {
	var t tally
	for i, chunk := range chunks {
		progress(i, len(chunks))
		if err := t.score(ctx, session, reference, chunk); err != nil {
			return Score{}, err
		}
	}
	perplexity := func(surprise float64) float64 { return math.Exp(surprise / float64(t.scored)) }
	result := Score{Chunks: len(chunks), Scored: t.scored, Perplexity: perplexity(t.surprise)}
	if reference != nil {
		result.Comparison = &Comparison{
			ReferencePerplexity: perplexity(t.referenceSurprise),
			MeanKL:              t.MeanKL(),
			MaxKL:               t.MaxKL,
			Agreement:           t.Agreement(),
		}
	}
	return result, nil
}

// tally sums over the scored tokens.
type tally struct {
	Divergence
	scored                      int
	surprise, referenceSurprise float64
}

func (t *tally) score(ctx context.Context, session, reference *model.Session, chunk []int32) error {
	// The sessions take turns, so that no chunk of logits is ever held. A nil reference is never pulled.
	nextReference, stop := iter.Pull2(predictions(ctx, reference, chunk))
	defer stop()
	for output, err := range predictions(ctx, session, chunk) {
		if err != nil {
			return err
		}
		next := chunk[output.Position+1]
		t.scored++
		t.surprise += Surprise(output.Logits, next)
		if reference == nil {
			continue
		}
		expected, err, _ := nextReference()
		if err != nil {
			return err
		}
		t.referenceSurprise += Surprise(expected.Logits, next)
		t.Add(expected.Logits, output.Logits)
	}
	return nil
}

// predictions streams the logits of the second half of a chunk, but for its last token, which has no
// successor.
func predictions(ctx context.Context, session *model.Session, chunk []int32) iter.Seq2[model.Output, error] {
	return func(yield func(model.Output, error) bool) {
		half := len(chunk) / 2
		err := session.Reset()
		if err == nil {
			err = session.Feed(ctx, chunk[:half]...)
		}
		if err != nil {
			yield(model.Output{}, err)
			return
		}
		session.Evaluate(ctx, model.Pass{Tokens: chunk[half : len(chunk)-1], Logits: true})(yield)
	}
}
