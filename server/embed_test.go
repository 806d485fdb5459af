package server

import (
	"encoding/binary"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/gguf"
	"prism/internal/berttest"
	"prism/model"
	"prism/server/internal/wire"
)

const embeddingsPath, rerankPath = "/v1/embeddings", "/v1/rerank"

func openBert(t *testing.T, source *berttest.Model) *model.Model {
	m, err := model.Open(t.Context(), source.Convert(gguf.F16), model.Options{Threads: 1})
	require.NoError(t, err)
	t.Cleanup(func() { _ = m.Close() })
	return m
}

// succeed posts a body and decodes the reply.
func succeed[T any](s *testServer, path string, body any) (reply T) {
	s.t.Helper()
	status, text := s.call(path, body)
	require.Equal(s.t, http.StatusOK, status, text)
	require.NoError(s.t, json.Unmarshal([]byte(text), &reply))
	return reply
}

type embeddingList[Vector any] struct {
	Data []struct {
		Index     int
		Embedding Vector
	}
	Usage map[string]int
}

func TestEveryEmbeddingRouteGivesTheModelsVectors(t *testing.T) {
	m := openBert(t, berttest.Embedder(t))
	s := start(t, m, Options{})
	long := strings.Repeat("a ", 100)
	texts := []string{"one", "and two", long}
	want, err := m.Embed(t.Context(), texts, model.EmbedOptions{Truncate: true})
	require.NoError(t, err)

	floats := succeed[embeddingList[[]float32]](s, embeddingsPath, object{"input": texts, "truncate": true})
	require.Len(t, floats.Data, len(texts))
	for i, item := range floats.Data {
		assert.Equal(t, i, item.Index)
		assert.Equal(t, want.Vectors[i], item.Embedding)
	}
	assert.Equal(t, map[string]int{"prompt_tokens": 5 + 8 + 40, "total_tokens": 53}, floats.Usage)

	packed := succeed[embeddingList[[]byte]](
		s,
		embeddingsPath,
		object{"input": "one", "encoding_format": "base64"},
	)
	wantBytes, _ := binary.Append(nil, binary.LittleEndian, want.Vectors[0])
	assert.Equal(t, wantBytes, packed.Data[0].Embedding)
	short := succeed[embeddingList[[]float32]](s, embeddingsPath, object{"input": "one", "dimensions": 1})
	assert.InDelta(t, 1, short.Data[0].Embedding[0]*short.Data[0].Embedding[0], 1e-6)

	type ollamaReply struct {
		Embeddings [][]float32
		Embedding  []float32
	}
	assert.Equal(t, want.Vectors, succeed[ollamaReply](s, "/api/embed", object{"input": texts}).Embeddings)
	assert.Equal(
		t,
		want.Vectors[2],
		succeed[ollamaReply](s, "/api/embeddings", object{"prompt": long}).Embedding,
	)
	assert.Equal(t, [][]float32{}, succeed[ollamaReply](s, "/api/embed", object{"input": ""}).Embeddings)
	assert.Equal(t, []any{"embedding"}, succeed[object](s, "/api/show", object{})["capabilities"])
	for _, path := range []string{"/props", "/health", "/v1/models", "/tokenizer_info"} {
		succeed[object](s, path, nil)
	}
}

func TestRerankGivesTheBestDocumentsFirst(t *testing.T) {
	m := openBert(t, berttest.Reranker(t))
	s := start(t, m, Options{})
	documents := []string{"one", "two", strings.Repeat("a ", 100)}
	want, err := m.Rerank(t.Context(), "which", documents, model.RerankOptions{Truncate: true})
	require.NoError(t, err)
	type reply struct {
		Results []struct {
			Index    int
			Score    float64 `json:"relevance_score"`
			Document struct{ Text string }
		}
	}
	got := succeed[reply](s, rerankPath, object{
		"query":            "which",
		"documents":        []any{documents[0], object{"text": documents[1]}, documents[2]},
		"top_n":            2,
		"return_documents": true,
	})
	require.Len(t, got.Results, 2)
	for i, result := range got.Results {
		assert.Equal(t, want.Documents[i].Index, result.Index)
		assert.InDelta(t, want.Documents[i].Score, result.Score, 0)
		assert.Equal(t, documents[result.Index], result.Document.Text)
	}
	assert.Len(t, succeed[reply](s, "/rerank", object{"query": "", "documents": documents}).Results, 3)
}

func TestBadEmbeddingRequestsNameTheirFault(t *testing.T) {
	s := start(t, openBert(t, berttest.Embedder(t)), Options{})
	long := strings.Repeat("a ", 100)
	for _, c := range []struct {
		path string
		body object
		want string
	}{
		{embeddingsPath, object{}, "input is required"},
		{embeddingsPath, object{"input": [][]int{{1, 2}}}, "check_embedding_ctx_length=False"},
		{embeddingsPath, object{"input": []any{"a", nil}}, "input[1] is null"},
		{embeddingsPath, object{"input": true}, "a string or a list of strings"},
		{embeddingsPath, object{"input": slices.Repeat([]string{""}, wire.MaxTexts+1)}, "the limit is 10000"},
		{embeddingsPath, object{"input": "a", "encoding_format": "hex"}, "float or base64"},
		{embeddingsPath, object{"input": "a", "dimensions": 65}, "vectors have 64"},
		{embeddingsPath, object{"input": []string{"a", long}}, "context_length_exceeded"},
		{embeddingsPath, object{"input": []string{"a", long}}, "resulted in 102 tokens. Split input[1]"},
		{"/api/embed", object{"input": long, "truncate": false}, "exceeded max context length by 62"},
		{rerankPath, object{"documents": []string{"a"}}, "query is required"},
		{rerankPath, object{"query": "a", "documents": []any{"a", nil}}, "documents[1] must be"},
		{rerankPath, object{"query": "a", "documents": []string{"a"}}, "for embedding, not for reranking"},
		{chatPath, say("hello"), "for embedding, not for chat"},
	} {
		status, text := s.call(c.path, c.body)
		assert.Equal(t, http.StatusBadRequest, status, text)
		assert.Contains(t, text, c.want)
	}
	_, text := start(t, scriptedModel(t), Options{}).call(embeddingsPath, object{"input": "a"})
	assert.Contains(t, text, "for chat and text, not for embedding")
}
