package ollama

import (
	"time"

	"prism/model"
	"prism/server/internal/wire"
)

// DecodeEmbed translates a body for POST /api/embed. One without input only loads the model.
func DecodeEmbed(body []byte) (wire.EmbedRequest, error) {
	began := time.Now()
	f := struct {
		Model      string           `json:"model"`
		Input      wire.JSON        `json:"input"`
		Truncate   bool             `json:"truncate"`
		Dimensions int              `json:"dimensions"`
		KeepLoaded *wire.KeepLoaded `json:"keep_alive"`
	}{Truncate: true}
	if err := wire.Unmarshal(body, &f); err != nil {
		return wire.EmbedRequest{}, err
	}
	if string(f.Input) == `""` {
		f.Input = nil
	}
	texts, err := wire.Texts("input", f.Input)
	return wire.EmbedRequest{
		Model:      f.Model,
		KeepLoaded: (*time.Duration)(f.KeepLoaded),
		Texts:      texts,
		Options:    model.EmbedOptions{Truncate: f.Truncate, Dimensions: f.Dimensions},
		Reply: func(m wire.Model, result model.Embeddings) any {
			return object{
				"model":             tagged(m.Name),
				"embeddings":        append([][]float32{}, result.Vectors...), // never null
				"prompt_eval_count": result.Tokens,
				"total_duration":    time.Since(began),
			}
		},
	}, err
}

// DecodeEmbeddings translates a body for the older POST /api/embeddings, which takes one text.
func DecodeEmbeddings(body []byte) (wire.EmbedRequest, error) {
	var f struct {
		Model      string           `json:"model"`
		Prompt     string           `json:"prompt"`
		KeepLoaded *wire.KeepLoaded `json:"keep_alive"`
	}
	err := wire.Unmarshal(body, &f)
	r := wire.EmbedRequest{
		Model:      f.Model,
		KeepLoaded: (*time.Duration)(f.KeepLoaded),
		Options:    model.EmbedOptions{Truncate: true},
		Reply: func(_ wire.Model, result model.Embeddings) any {
			if len(result.Vectors) == 0 {
				return object{"embedding": []float32{}}
			}
			return object{"embedding": result.Vectors[0]}
		},
	}
	if f.Prompt != "" {
		r.Texts = []string{f.Prompt}
	}
	return r, err
}
