package model

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"

	"prism/internal/arch"
	"prism/model/internal/forward"
	"prism/tokenize"
)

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

// pairsWith returns the function that adds a document to the batch, in the form that the model knows.
func (b *textBatch) pairsWith(query string) (func(document string) error, error) {
	queryTokens := b.encode(query, nil)
	if b.model.info.IsEncoder() {
		return func(document string) error { return b.addPair(queryTokens, document) }, nil
	}
	prompt, err := b.model.rerankPrompt()
	if err != nil {
		return nil, err
	}
	if len(queryTokens) > b.countLimit() { // so that a huge query is not copied for each document
		query = b.model.tokenizer.Decode(queryTokens)
	}
	return func(document string) error { return b.addPrompt(prompt, query, queryTokens, document) }, nil
}

// queryRoom returns how many of the query's tokens stay when it shares some room with a document.
func queryRoom(room, query, document int) int { return min(query, max(room-document, room/2, 0)) }

// addPair adds BERT's form of a query and a document.
func (b *textBatch) addPair(query []int32, document string) error {
	first, separator := b.model.textFrame()
	tokens := b.encode(document, nil)
	frame := len(first) + 2*len(separator)
	if err := b.admit(frame, len(query), len(tokens)); err != nil {
		return err
	}
	room := b.maxTokens - frame
	query = query[:queryRoom(room, len(query), len(tokens))]
	tokens = tokens[:min(len(tokens), room-len(query))]
	return b.add(forward.Text{
		Tokens: slices.Concat(first, query, separator, tokens, separator),
		Second: len(first) + len(query) + len(separator),
	})
}

// qwen3RerankPrompt is the prompt that Qwen3's rerankers were trained on, for files that lack it.
const qwen3RerankPrompt = "<|im_start|>system\nJudge whether the Document meets the requirements based on " +
	`the Query and the Instruct provided. Note that the answer can only be "yes" or "no".<|im_end|>` +
	"\n<|im_start|>user\n<Instruct>: Given a web search query, retrieve relevant passages that answer the " +
	"query\n<Query>: {query}\n<Document>: {document}<|im_end|>\n" +
	"<|im_start|>assistant\n<think>\n\n</think>\n\n"

// A rerankPrompt is what a language model reads around a query and a document.
type rerankPrompt struct {
	start, middle string
	end           []int32
	tokens        int // of all three, or one or two more than they take beside the texts
}

func (m *Model) rerankPrompt() (rerankPrompt, error) {
	const key = "tokenizer.chat_template.rerank"
	keys := &arch.Keys{Metadata: m.file.Metadata}
	start, rest, _ := strings.Cut(arch.Optional(keys, key, qwen3RerankPrompt), "{query}")
	middle, end, complete := strings.Cut(rest, "{document}")
	keys.Check(complete, key, "does not hold {query} and then {document}")
	encode := m.tokenizer.EncodeSpecial
	prompt := rerankPrompt{start: start, middle: middle, end: encode(end)}
	prompt.tokens = len(encode(start)) + len(encode(middle)) + len(prompt.end)
	return prompt, keys.Err
}

// addPrompt adds a language model's form of a query and a document.
func (b *textBatch) addPrompt(p rerankPrompt, query string, queryTokens []int32, document string) error {
	// The texts are encoded in their places, since a space before one belongs to its first token.
	encode := func(query string) []int32 {
		middle := len(p.start) + len(query)
		trusted := []tokenize.Range{
			{Start: 0, End: len(p.start)},
			{Start: middle, End: middle + len(p.middle)},
		}
		return b.encode(p.start+query+p.middle+document, trusted)
	}
	tokens := encode(query)
	room := b.maxTokens - len(p.end)
	if len(tokens) > room && b.maxTokens <= p.tokens {
		return b.noRoomError()
	}
	if err := b.admit(len(p.end), len(tokens)); err != nil {
		return err
	}
	if len(tokens) > room {
		kept := queryRoom(b.maxTokens-p.tokens, len(queryTokens), len(b.encode(document, nil)))
		if kept < len(queryTokens) {
			tokens = encode(b.model.tokenizer.Decode(queryTokens[:kept]))
		}
		tokens = tokens[:min(len(tokens), room)]
	}
	return b.add(forward.Text{Tokens: slices.Concat(tokens, p.end)})
}
