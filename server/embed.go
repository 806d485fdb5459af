package server

import (
	"cmp"
	"errors"
	"net/http"
	"time"

	"prism/model"
	"prism/server/internal/ollama"
	"prism/server/internal/openai"
	"prism/server/internal/wire"
)

// addEmbeddingRoutes adds the routes that embed and rerank. Their requests are admitted like any other, but
// take no place among the running replies: a search should not wait for the end of someone's chat.
func (s *Server) addEmbeddingRoutes() {
	for _, r := range []route{
		{pattern: "/v1/embeddings", handle: s.embed(openai.DecodeEmbeddings), errorBody: openai.Error},
		{pattern: "/api/embed", handle: s.embed(ollama.DecodeEmbed), errorBody: ollama.Error},
		{pattern: "/api/embeddings", handle: s.embed(ollama.DecodeEmbeddings), errorBody: ollama.Error},
		{pattern: "/v1/rerank", handle: s.rerank, errorBody: openai.Error},
		{pattern: "/rerank", handle: s.rerank, errorBody: openai.Error},
	} {
		r.method = http.MethodPost
		s.add(r)
	}
}

func (s *Server) embed(decode func([]byte) (wire.EmbedRequest, error)) func(*exchange) error {
	return func(x *exchange) error {
		r, err := decode(x.body)
		if err != nil {
			return err
		}
		return s.answerWith(
			x,
			r.Model,
			model.ForEmbedding,
			r.KeepLoaded,
			func(served *servedModel) (any, error) {
				limit := served.description.Context
				r.Options.MaxTokens = min(cmp.Or(r.Options.MaxTokens, limit), limit)
				result, err := served.model.Embed(x.ctx, r.Texts, r.Options)
				if err != nil {
					return nil, err
				}
				noteReading(x, len(r.Texts), result.Tokens, result.Truncated)
				return r.Reply(served.description, result), nil
			},
		)
	}
}

func (s *Server) rerank(x *exchange) error {
	r, err := openai.DecodeRerank(x.body)
	if err != nil {
		return err
	}
	return s.answerWith(x, r.Model, model.ForReranking, nil, func(served *servedModel) (any, error) {
		options := model.RerankOptions{MaxTokens: served.description.Context, Truncate: true}
		ranking, err := served.model.Rerank(x.ctx, r.Query, r.Documents, options)
		if err != nil {
			return nil, err
		}
		noteReading(x, len(r.Documents), ranking.Tokens, ranking.Truncated)
		return r.Reply(served.description, ranking), nil
	})
}

// answerWith sends what compute returns, for which a model that has the purpose is in memory.
func (s *Server) answerWith(
	x *exchange, name string, purpose model.Purpose, keepLoaded *time.Duration,
	compute func(*servedModel) (any, error),
) error {
	found, err := s.findModelFor(purpose, name)
	if err != nil {
		return err
	}
	if err := found.describe().Info.Require(purpose); err != nil {
		return err
	}
	served, release, err := found.acquire(x.ctx, keepLoaded)
	if err != nil {
		return err
	}
	reply, err := compute(served)
	release() // A slow reader needs the model no longer.
	if err != nil {
		return err
	}
	return x.writer.Send(reply)
}

func noteReading(x *exchange, texts, tokens, truncated int) {
	x.notes = append(x.notes, "texts", texts, "prompt", tokens, "cut", truncated)
}

// textLimit returns the most tokens in a text for a model that embeds or reranks.
func textLimit(info model.Info, sessions model.SessionOptions) (int, error) {
	if len(sessions.Adapters) > 0 {
		return 0, errors.New("adapters do not apply to a model that embeds or reranks")
	}
	return min(cmp.Or(sessions.Context, info.Context), info.MaxTextTokens()), nil
}
