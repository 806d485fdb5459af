package wire

import (
	"bytes"
	"encoding/json"
	"time"

	"prism/model"
)

// MaxTexts limits the texts of one request to embed or rank.
const MaxTexts = 10_000

// An EmbedRequest asks for a vector for each of some texts.
type EmbedRequest struct {
	Model      string
	KeepLoaded *time.Duration // as in Request
	Texts      []string
	Options    model.EmbedOptions
	// Reply words the result.
	Reply func(Model, model.Embeddings) any
}

// A RerankRequest asks how well each of some documents answers a query.
type RerankRequest struct {
	Model     string
	Query     string
	Documents []string
	// Reply words the result.
	Reply func(Model, model.Ranking) any
}

// Texts reads a field that is a text or a list of them. One that is absent is an empty list.
func Texts(field string, value JSON) ([]string, error) {
	if len(value) == 0 {
		return nil, nil
	}
	if value[0] != '[' {
		value = JSON("[" + string(value) + "]")
	}
	if start := bytes.TrimLeft(value, "[ \t\r\n"); start[0] >= '0' && start[0] <= '9' {
		return nil, BadRequest(field, "%s must be text: token ids would be those of another model. "+
			"In LangChain, set check_embedding_ctx_length=False", field)
	}
	var items []*string
	if err := json.Unmarshal(value, &items); err != nil {
		return nil, BadRequest(field, "%s must be a string or a list of strings", field)
	}
	if err := CheckTextCount(field, len(items)); err != nil {
		return nil, err
	}
	texts := make([]string, len(items))
	for i, item := range items {
		if item == nil {
			return nil, BadRequest(field, "%s[%d] is null", field, i)
		}
		texts[i] = *item
	}
	return texts, nil
}

// CheckTextCount refuses a list of more than [MaxTexts].
func CheckTextCount(field string, count int) error {
	if count > MaxTexts {
		return BadRequest(field, "%s has %d texts; the limit is %d", field, count, MaxTexts)
	}
	return nil
}
