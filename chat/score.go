package chat

import (
	"context"
	"slices"
	"unicode/utf8"

	"prism/model"
	"prism/sample"
)

// Score says how likely the model is to go on with some text.
type Score struct {
	// LogProb is the natural logarithm of that probability. Longer texts are less likely, so to compare texts
	// of different lengths, divide it by Tokens.
	LogProb float64
	Tokens  int
}

// Score rates each of some texts as the start of the reply to the messages, which are read only once. Unless
// the options ask for it, thinking is off, so that the texts stand where the answer would.
func (a *Assistant) Score(
	ctx context.Context,
	messages []Message,
	o Options,
	texts ...string,
) ([]Score, error) {
	if o.thinking() == ThinkingDefault {
		o.Thinking = ThinkingOff
	}
	request, err := a.Prepare(ctx, messages, o)
	if err != nil {
		return nil, err
	}
	return request.Score(ctx, texts...)
}

// Score rates each of some texts as what follows the prompt. Each is tokenized by itself, as plain text, so
// after a raw prompt it usually needs to begin with a space.
func (r *Request) Score(ctx context.Context, texts ...string) ([]Score, error) {
	session, err := r.assistant.model.NewSession(r.assistant.sessions)
	if err != nil {
		return nil, err
	}
	defer func() { _ = session.Close() }()
	if _, err := session.Prefill(ctx, r.generation); err != nil {
		return nil, err
	}
	logits, err := session.Logits(ctx)
	if err != nil {
		return nil, err
	}
	logits = slices.Clone(logits)
	prompt, err := session.Checkpoint()
	if err != nil {
		return nil, err
	}
	defer func() { _ = prompt.Close() }()

	scores := make([]Score, len(texts))
	for i, text := range texts {
		if text == "" || !utf8.ValidString(text) {
			return nil, invalid("text %d to score is empty or not UTF-8", i)
		}
		tokens, err := r.assistant.encode(text, nil)
		if err != nil {
			return nil, err
		}
		if len(tokens) == 0 { // Some vocabularies lack a few control characters.
			return nil, invalid("the vocabulary has no token for text %d to score", i)
		}
		if err := session.Restore(prompt); err != nil {
			return nil, err
		}
		scores[i], err = scoreText(ctx, session, logits, tokens)
		if err != nil {
			return nil, err
		}
	}
	return scores, nil
}

// scoreText rates a text's tokens after what a session holds, for which the logits are given.
func scoreText(ctx context.Context, session *model.Session, logits []float32, tokens []int32) (Score, error) {
	later, err := rateFollowers(ctx, session, tokens, 0)
	if err != nil {
		return Score{}, err
	}
	score := Score{LogProb: float64(rate(logits, tokens[0], 0).LogProb.LogProb), Tokens: len(tokens)}
	for _, token := range later {
		score.LogProb += float64(token.LogProb.LogProb)
	}
	return score, nil
}

// rateFollowers rates each token but the first. It adds all but the last to the session, since the logits
// after each token rate the next.
func rateFollowers(
	ctx context.Context, session *model.Session, tokens []int32, alternatives int,
) (rated []Token, err error) {
	if len(tokens) == 1 {
		return nil, nil
	}
	for output, err := range session.Evaluate(ctx, model.Pass{Tokens: tokens[:len(tokens)-1], Logits: true}) {
		if err != nil {
			return nil, err
		}
		rated = append(rated, rate(output.Logits, tokens[len(rated)+1], alternatives))
	}
	return rated, nil
}

func rate(logits []float32, token int32, alternatives int) Token {
	logProb, top := sample.LogProbs(logits, token, make([]sample.LogProb, alternatives))
	return Token{LogProb: sample.LogProb{Token: token, LogProb: logProb}, Top: top}
}
