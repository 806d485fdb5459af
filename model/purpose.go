package model

import (
	"cmp"

	"prism/internal/arch"
)

// Purpose is what a model was trained to do.
type Purpose int

// The purposes.
const (
	ForText      Purpose = iota // it writes: see [Session.Generate]
	ForEmbedding                // see [Model.Embed]
	ForReranking                // see [Model.Rerank]
)

// String completes the sentence "The model is for".
func (p Purpose) String() string {
	switch p {
	case ForEmbedding:
		return "embedding"
	case ForReranking:
		return "reranking"
	}
	return "chat and text"
}

func purposeOf(c *arch.Config) Purpose {
	switch c.Retrieval.Pooling {
	case arch.PoolNone:
		return ForText
	case arch.PoolRank:
		return ForReranking
	}
	return ForEmbedding
}

// Require returns nil if the model has the purpose. Otherwise the error, which wraps [ErrInvalid], says what
// the model is for.
func (i Info) Require(wanted Purpose) error {
	if i.Purpose == wanted {
		return nil
	}
	uses := map[Purpose]string{
		ForText:      "`prism run` or /v1/chat/completions",
		ForEmbedding: "`prism embed` or /v1/embeddings",
		ForReranking: "/v1/rerank",
	}
	return invalid("%.100s is a model for %v, not for %v: use it with %s",
		cmp.Or(i.Name, "this"), i.Purpose, wanted, uses[i.Purpose])
}

// MaxTextTokens returns the most tokens that [Model.Embed] takes in a text by default, or [Model.Rerank] in a
// query with one document. It is what the model's makers advise, and counts the tokens that frame a text.
func (i Info) MaxTextTokens() int {
	return min(cmp.Or(i.Retrieval.TextLength, i.Context), i.DefaultContext)
}
