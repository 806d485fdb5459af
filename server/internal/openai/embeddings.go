package openai

import (
	"encoding/binary"
	"math"

	"prism/model"
	"prism/server/internal/wire"
)

// DecodeEmbeddings translates a body for POST /v1/embeddings.
func DecodeEmbeddings(body []byte) (wire.EmbedRequest, error) {
	f := struct {
		Model      string    `json:"model"`
		Input      wire.JSON `json:"input"`
		Encoding   string    `json:"encoding_format"`
		Dimensions *int      `json:"dimensions"`
		Truncate   bool      `json:"truncate"`
		TruncateTo *int      `json:"truncate_prompt_tokens"` // vLLM's; -1 is the model's length
	}{Encoding: "float"}
	if err := wire.Unmarshal(body, &f); err != nil {
		return wire.EmbedRequest{}, err
	}
	texts, err := wire.Texts("input", f.Input)
	r := wire.EmbedRequest{Model: f.Model, Texts: texts}
	switch {
	case err != nil:
		return r, err
	case len(texts) == 0:
		return r, wire.BadRequest("input", "input is required: a string or a list of strings")
	case f.Encoding != "float" && f.Encoding != "base64":
		return r, wire.BadRequest("encoding_format", "encoding_format must be float or base64")
	case f.Dimensions != nil && *f.Dimensions < 1:
		return r, wire.BadRequest("dimensions", "dimensions must be at least 1")
	}
	if f.Dimensions != nil {
		r.Options.Dimensions = *f.Dimensions
	}
	r.Options.Truncate = f.Truncate || f.TruncateTo != nil
	if f.TruncateTo != nil && *f.TruncateTo != -1 {
		r.Options.MaxTokens = *f.TruncateTo
	}
	r.Reply = func(m wire.Model, result model.Embeddings) any {
		return embeddingsReply(m, result, f.Encoding == "base64")
	}
	return r, nil
}

// embeddingList is a reply. As structs, its many entries take fewer allocations than maps would.
type embeddingList struct {
	Object string       `json:"object"`
	Model  string       `json:"model"`
	Data   []embedding  `json:"data"`
	Usage  readingUsage `json:"usage"`
}

type embedding struct {
	Object string `json:"object"`
	Index  int    `json:"index"`
	Vector any    `json:"embedding"`
}

// readingUsage is the usage of a request that generates nothing.
type readingUsage struct {
	Prompt int `json:"prompt_tokens"`
	Total  int `json:"total_tokens"`
}

func newReadingUsage(tokens int) readingUsage { return readingUsage{Prompt: tokens, Total: tokens} }

func embeddingsReply(m wire.Model, result model.Embeddings, asBase64 bool) any {
	data := make([]embedding, len(result.Vectors))
	for i, vector := range result.Vectors {
		data[i] = embedding{Object: "embedding", Index: i, Vector: vector}
		if asBase64 {
			data[i].Vector = littleEndian(vector) // encoding/json writes bytes as base64
		}
	}
	return embeddingList{Object: "list", Model: m.Name, Data: data, Usage: newReadingUsage(result.Tokens)}
}

func littleEndian(vector []float32) []byte {
	data := make([]byte, 0, 4*len(vector))
	for _, value := range vector {
		data = binary.LittleEndian.AppendUint32(data, math.Float32bits(value))
	}
	return data
}
