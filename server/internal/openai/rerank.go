package openai

import (
	"cmp"
	"encoding/json"

	"prism/model"
	"prism/server/internal/wire"
)

// OpenAI has no route that reranks. Servers that follow its API elsewhere take this one from Cohere's.

// DecodeRerank translates a body for POST /v1/rerank.
func DecodeRerank(body []byte) (wire.RerankRequest, error) {
	var f struct {
		Model           string      `json:"model"`
		Query           *string     `json:"query"`
		Documents       []wire.JSON `json:"documents"`
		Top             int         `json:"top_n"`
		ReturnDocuments bool        `json:"return_documents"`
	}
	err := wire.Unmarshal(body, &f)
	r := wire.RerankRequest{Model: f.Model}
	switch {
	case err != nil:
		return r, err
	case f.Query == nil:
		return r, wire.BadRequest("query", "query is required")
	case f.Documents == nil:
		return r, wire.BadRequest("documents", "documents is required")
	case f.Top < 0:
		return r, wire.BadRequest("top_n", "top_n must not be negative")
	case len(*f.Query)*len(f.Documents) > wire.MaxBodyBytes:
		return r, wire.BadRequest(
			"query",
			"the query is read with each document, and that would be over %d bytes",
			wire.MaxBodyBytes,
		)
	}
	r.Query = *f.Query
	r.Documents, err = documentTexts(f.Documents)
	r.Reply = func(m wire.Model, ranking model.Ranking) any {
		count := min(cmp.Or(f.Top, len(ranking.Documents)), len(ranking.Documents))
		results := make([]object, count)
		for i, ranked := range ranking.Documents[:count] {
			results[i] = object{"index": ranked.Index, "relevance_score": ranked.Score}
			if f.ReturnDocuments {
				results[i]["document"] = object{"text": r.Documents[ranked.Index]}
			}
		}
		return object{
			"object":  "list",
			"model":   m.Name,
			"results": results,
			"usage":   newReadingUsage(ranking.Tokens),
		}
	}
	return r, err
}

// documentTexts reads documents that are strings, or objects with a text.
func documentTexts(documents []wire.JSON) ([]string, error) {
	if err := wire.CheckTextCount("documents", len(documents)); err != nil {
		return nil, err
	}
	texts := make([]string, len(documents))
	for i, document := range documents {
		var wrapped struct {
			Text *string `json:"text"`
		}
		var into any = &wrapped.Text
		if len(document) > 0 && document[0] == '{' {
			into = &wrapped
		}
		if json.Unmarshal(document, into) != nil || wrapped.Text == nil {
			return nil, wire.BadRequest(
				"documents",
				"documents[%d] must be a string, or an object with a text",
				i,
			)
		}
		texts[i] = *wrapped.Text
	}
	return texts, nil
}
