package model

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/gguf"
	"prism/internal/berttest"
	"prism/internal/randommodel"
	"prism/model/internal/textbatch"
)

const clsToken, sepToken = 2, 3 // in package berttest

func embedAll(t testing.TB, m *Model, o EmbedOptions, texts ...string) [][]float32 {
	t.Helper()
	result, err := m.Embed(t.Context(), texts, o)
	require.NoError(t, err)
	require.Len(t, result.Vectors, len(texts))
	return result.Vectors
}

func logitOf(t testing.TB, m *Model, o RerankOptions, query, document string) float64 {
	t.Helper()
	ranking, err := m.Rerank(t.Context(), query, []string{document}, o)
	require.NoError(t, err)
	return ranking.Documents[0].Logit
}

// letterTexts have up to 30 letters and spaces.
func letterTexts(count int) []string {
	random := rand.New(rand.NewPCG(3, 4))
	texts := make([]string, count)
	for i := range texts {
		for range 1 + random.IntN(30) {
			texts[i] += string("abcdefgh "[random.IntN(9)])
		}
	}
	return texts
}

// qwen3File writes a random Qwen3 model, after a change to it.
func qwen3File(t testing.TB, change func(*draftFile)) string {
	path := filepath.Join(t.TempDir(), "qwen3.gguf")
	require.NoError(t, randommodel.WriteFile(path, randommodel.Tiny("qwen3"), gguf.Q8_0))
	d := readDraft(t, path)
	tokens := d.metadata["tokenizer.ggml.tokens"].([]string)
	copy(tokens[len(tokens)-2:], []string{"yes", "no"})
	change(d)
	return d.write(t)
}

func qwen3Embedder(t testing.TB) string {
	return qwen3File(t, func(d *draftFile) { d.metadata["qwen3.pooling_type"] = uint32(3) })
}

func qwen3Reranker(t testing.TB) string {
	return qwen3File(t, func(d *draftFile) { d.metadata["general.name"] = "Qwen3 Reranker 0.6B" })
}

func TestBertMatchesAReferenceInFloat64(t *testing.T) {
	const text, query = "the quick brown fox jumps over a lazy dog", "which fox"
	for name, c := range map[string]struct {
		kind      gguf.Type
		exact     bool
		tolerance float64
	}{
		"exact": {kind: gguf.F16, exact: true, tolerance: 1e-5},
		"f16":   {kind: gguf.F16, tolerance: 5e-4},
		"q8_0":  {kind: gguf.Q8_0, tolerance: 2e-2},
	} {
		t.Run(name, func(t *testing.T) {
			source := berttest.Embedder(t)
			m := open(t, source.Convert(c.kind), Options{Exact: c.exact})
			tokens := slices.Concat([]int32{clsToken}, m.tokenizer.Encode(text), []int32{sepToken})
			rows := referenceBert{source.Tensors}.rows(tokens, len(tokens))
			sum := make([]float64, berttest.Width)
			for _, row := range rows {
				sum = added(sum, row)
			}
			assert.InDeltaSlice(t, unit(sum), embedAll(t, m, EmbedOptions{}, text)[0], c.tolerance)
			assert.InDeltaSlice(
				t,
				unit(sum[:8]),
				embedAll(t, m, EmbedOptions{Dimensions: 8}, text)[0],
				3*c.tolerance,
			)

			source.WriteJSON("1_Pooling/config.json", map[string]any{"pooling_mode": "cls"})
			m = open(t, source.Convert(c.kind), Options{Exact: c.exact})
			assert.InDeltaSlice(t, unit(rows[0]), embedAll(t, m, EmbedOptions{}, text)[0], c.tolerance)

			source = berttest.Reranker(t)
			m = open(t, source.Convert(c.kind), Options{Exact: c.exact})
			first := slices.Concat([]int32{clsToken}, m.tokenizer.Encode(query), []int32{sepToken})
			reference := referenceBert{source.Tensors}
			want := reference.score(reference.rows(slices.Concat(first, tokens[1:]), len(first))[0])
			assert.InDelta(t, want, logitOf(t, m, RerankOptions{}, query, text), 5*c.tolerance)
		})
	}
}

func TestAVectorDependsOnNothingButItsText(t *testing.T) {
	for name, path := range map[string]string{
		"bert f16":  berttest.Embedder(t).Convert(gguf.F16),
		"bert q8_0": berttest.Embedder(t).Convert(gguf.Q8_0),
		"qwen3":     qwen3Embedder(t),
	} {
		t.Run(name, func(t *testing.T) {
			texts := append(letterTexts(40), "")
			one := open(t, path, Options{})
			var want [][]float32
			for _, text := range texts {
				want = append(want, embedAll(t, one, EmbedOptions{}, text)...)
			}
			assert.NotEqual(t, want[0], want[1])
			three := open(t, path, Options{Threads: 3})
			var callers sync.WaitGroup
			for first := range 3 {
				callers.Go(func() {
					got, err := three.Embed(t.Context(), texts[first:], EmbedOptions{})
					assert.NoError(t, err)
					assert.Equal(t, want[first:], got.Vectors)
				})
			}
			callers.Wait()
			assert.Zero(t, three.MemoryUsage())
		})
	}
}

func TestThreadsThatShareAStepGiveTheSameBits(t *testing.T) {
	m := open(t, berttest.Embedder(t).Convert(gguf.F16), Options{Threads: 3})
	b := m.newTextBatch(0, false)
	for _, text := range letterTexts(20) {
		require.NoError(t, b.addText(t.Context(), []int32{clsToken}, text, []int32{sepToken}))
	}
	alone, err := m.encoders.Alone.Encode(t.Context(), m.open, b.texts)
	require.NoError(t, err)
	together, err := m.encoders.Together.Encode(t.Context(), m.open, b.texts)
	require.NoError(t, err)
	assert.Equal(t, alone, together)
}

func TestOnlyALoneQueryTakesAllThreads(t *testing.T) {
	m := open(t, berttest.Embedder(t).Convert(gguf.F16), Options{Threads: 3})
	b := m.newTextBatch(0, false)
	require.NoError(t, b.addText(t.Context(), []int32{clsToken}, "a b", []int32{sepToken}))
	_, chosen := m.encoders.Plan(b.texts, b.tokens)
	assert.Equal(t, m.encoders.Together, chosen)

	for _, queue := range []textbatch.Queue{m.encoders.Alone, m.encoders.Together} {
		atWork := <-queue
		_, chosen = m.encoders.Plan(b.texts, b.tokens)
		queue <- atWork
		assert.Equal(t, m.encoders.Alone, chosen)
	}
}

func TestALongTextIsAnErrorUnlessItMayBeCut(t *testing.T) {
	m := open(t, berttest.Embedder(t).Convert(gguf.F16), Options{})
	fitting := strings.Repeat("a ", berttest.TextLength-2)
	texts := []string{fitting, fitting + "b", strings.Repeat("a ", 1e5)}

	noneYet := func(int, []float32) error { return errors.New("a vector came before the error") }
	_, err := m.Embed(t.Context(), texts, EmbedOptions{Deliver: noneYet})
	require.EqualError(t, err, "the text at index 1 has 41 tokens, and the limit is 40")
	require.ErrorAs(t, err, new(*ContextError))
	_, err = m.Embed(t.Context(), texts[2:], EmbedOptions{})
	require.ErrorContains(t, err, "has at least")

	cut, err := m.Embed(t.Context(), texts, EmbedOptions{Truncate: true})
	require.NoError(t, err)
	assert.Equal(t, slices.Repeat(cut.Vectors[:1], 3), cut.Vectors)
	assert.Equal(t, 2, cut.Truncated)
	assert.Equal(t, 3*berttest.TextLength, cut.Tokens)

	longest, err := m.Embed(t.Context(), texts[2:], EmbedOptions{MaxTokens: 1000, Truncate: true})
	require.NoError(t, err)
	assert.Equal(t, berttest.Context, longest.Tokens)
	for _, o := range []EmbedOptions{{MaxTokens: 2, Truncate: true}, {MaxTokens: -1}, {Dimensions: 65}} {
		_, err = m.Embed(t.Context(), texts, o)
		require.ErrorIs(t, err, ErrInvalid)
	}
}

func TestTheSpellingOfASpecialTokenStaysText(t *testing.T) {
	m := open(t, berttest.Embedder(t).Convert(gguf.F16), Options{})
	vectors := embedAll(t, m, EmbedOptions{}, "a[SEP]b", "a [ sep ] b")
	assert.Equal(t, vectors[1], vectors[0])
}

func TestACasedModelMayAskForLowerCase(t *testing.T) {
	folder := berttest.Embedder(t)
	tokenizer := filepath.Join(folder.Dir, "tokenizer.json")
	cased := strings.Replace(string(readFile(t, tokenizer)), `"lowercase":true`, `"lowercase":false`, 1)
	require.NoError(t, os.WriteFile(tokenizer, []byte(cased), 0o600))
	for _, lower := range []bool{false, true} {
		folder.WriteJSON("sentence_bert_config.json", map[string]bool{"do_lower_case": lower})
		vectors := embedAll(t, open(t, folder.Convert(gguf.F16), Options{}), EmbedOptions{}, "Ab", "ab")
		assert.Equal(t, lower, slices.Equal(vectors[0], vectors[1]))
	}
}

func TestEmbedStopsWhenTold(t *testing.T) {
	m := open(t, berttest.Embedder(t).Convert(gguf.F16), Options{})
	embed := func(ctx context.Context, deliver func() error) error {
		o := EmbedOptions{Deliver: func(int, []float32) error { return deliver() }}
		_, err := m.Embed(ctx, letterTexts(300), o)
		return err
	}
	require.ErrorIs(t, embed(t.Context(), func() error { return assert.AnError }), assert.AnError)
	ctx, cancel := context.WithCancel(t.Context())
	require.ErrorIs(t, embed(ctx, func() error { cancel(); return nil }), context.Canceled)
	require.ErrorIs(t, embed(t.Context(), m.Close), ErrClosed)
}

func TestAModelSaysWhatItIsFor(t *testing.T) {
	bert := open(t, berttest.Embedder(t).Convert(gguf.F16), Options{})
	_, err := bert.NewSession(SessionOptions{})
	require.ErrorContains(t, err, "embedder is a model for embedding, not for chat and text")
	_, err = bert.Rerank(t.Context(), "a", []string{"b"}, RerankOptions{})
	require.ErrorIs(t, err, ErrInvalid)

	path := berttest.Embedder(t).Convert(gguf.F16)
	_, err = Open(t.Context(), path, Options{Draft: path})
	require.ErrorContains(t, err, "generate text")

	session := newSession(t, open(t, qwen3Reranker(t), Options{}), SessionOptions{})
	require.ErrorContains(t, collect(t.Context(), session, Request{Prompt: []int32{1}}).err, "for reranking")
	_, err = open(t, denseModel, Options{}).Embed(t.Context(), []string{"a"}, EmbedOptions{})
	require.ErrorContains(t, err, "is a model for chat and text, not for embedding")
}

func TestUnusableBertFilesAreRefusedByName(t *testing.T) {
	path := berttest.Reranker(t).Convert(gguf.F16)
	for want, change := range map[string]func(*draftFile){
		"how to pool": func(d *draftFile) {
			d.remove("cls.output.weight")
			delete(d.metadata, "bert.pooling_type")
		},
		"lacks the pooler": func(d *draftFile) {
			d.remove("cls.weight")
			d.remove("cls.bias")
		},
		"3 labels":          func(d *draftFile) { d.set("cls.output.weight", []int{berttest.Width, 3}, 1) },
		"causal":            func(d *draftFile) { d.metadata["bert.attention.causal"] = true },
		"position_embd":     func(d *draftFile) { d.metadata["bert.context_length"] = uint32(512) },
		"do not make up":    func(d *draftFile) { d.metadata["bert.attention.head_count_kv"] = uint32(2) },
		"infinite or not a": func(d *draftFile) { d.set("cls.weight", []int{64, 64}, float32(math.NaN())) },
	} {
		d := readDraft(t, path)
		change(d)
		_, err := Open(t.Context(), d.write(t), Options{Threads: 1})
		assert.ErrorContains(t, err, want)
	}
}

// With the rows of an identity matrix as its head, a model's logits are its last normalised row.
func TestQwen3PoolsTheRowOfItsEndOfText(t *testing.T) {
	m := open(t, qwen3Embedder(t), Options{Exact: true})
	width := m.info.Width
	identity := make([]float32, width+1)
	identity[0] = 1
	plain := open(t, qwen3File(t, func(d *draftFile) {
		d.set("output.weight", []int{width, m.info.Vocabulary}, identity...)
	}), Options{Exact: true})
	row := freshLogits(t, plain, m.tokenizer.EncodeSpecial("the text<|endoftext|>"))[:width]
	assert.InDeltaSlice(t, unit(widened(row)), embedAll(t, m, EmbedOptions{}, "the text")[0], 1e-6)
}

func TestQwen3RanksByItsClassifierOrItsHead(t *testing.T) {
	path := qwen3Reranker(t)
	byHead := open(t, path, Options{Exact: true})
	prompt := strings.NewReplacer("{query}", "the query", "{document}", "a document").
		Replace(qwen3RerankPrompt)
	logits := freshLogits(t, byHead, byHead.tokenizer.EncodeSpecial(prompt))
	want := float64(logits[len(logits)-2] - logits[len(logits)-1])
	assert.InDelta(t, want, logitOf(t, byHead, RerankOptions{}, "the query", "a document"), 1e-5)

	d := readDraft(t, path)
	headTensor, untied := byHead.file.Tensor("output.weight")
	if !untied {
		headTensor, _ = byHead.file.Tensor("token_embd.weight")
	}
	head, err := byHead.file.Floats(headTensor)
	require.NoError(t, err)
	width := byHead.info.Width
	d.remove("output.weight")
	d.set("cls.output.weight", []int{width, 2}, head[len(head)-2*width:]...)
	d.metadata["general.name"] = "other"
	d.metadata["tokenizer.chat_template.rerank"] = strings.Replace(
		qwen3RerankPrompt,
		"{query}",
		"the {query}",
		1,
	)
	byClassifier := open(t, d.write(t), Options{Exact: true})
	assert.InDelta(t, want, logitOf(t, byClassifier, RerankOptions{}, "query", "a document"), 1e-4)
}

func TestRerankSortsScoresThatDependOnNoOtherDocument(t *testing.T) {
	for _, path := range []string{berttest.Reranker(t).Convert(gguf.F16), qwen3Reranker(t)} {
		m := open(t, path, Options{Threads: 2})
		documents := letterTexts(6)
		ranking, err := m.Rerank(t.Context(), "a query", documents, RerankOptions{})
		require.NoError(t, err)
		require.Len(t, ranking.Documents, len(documents))
		best := 1.0
		for _, ranked := range ranking.Documents {
			alone := logitOf(t, m, RerankOptions{}, "a query", documents[ranked.Index])
			assert.InDelta(t, alone, ranked.Logit, 0)
			assert.InDelta(t, alone, math.Log(ranked.Score/(1-ranked.Score)), 1e-6)
			assert.LessOrEqual(t, ranked.Score, best)
			best = ranked.Score
		}
	}
}

func TestRerankCutsTheDocumentAndOnlyALongQuery(t *testing.T) {
	for _, path := range []string{berttest.Reranker(t).Convert(gguf.F16), qwen3Reranker(t)} {
		m := open(t, path, Options{})
		empty, err := m.Rerank(t.Context(), "", []string{""}, RerankOptions{})
		require.NoError(t, err)
		// Each of these letters is one token, and there is room for 20.
		whole := RerankOptions{MaxTokens: empty.Tokens + 20}
		cutting := RerankOptions{MaxTokens: whole.MaxTokens, Truncate: true}
		q := func(n int) string { return strings.Repeat("q", n) }
		d := func(n int) string { return strings.Repeat("d", n) }

		_, err = m.Rerank(t.Context(), q(4), []string{d(16), d(17)}, whole)
		require.ErrorContains(t, err, "the text at index 1 has")
		for _, c := range [][4]int{{4, 50, 4, 16}, {50, 4, 16, 4}, {50, 50, 10, 10}} {
			want := logitOf(t, m, whole, q(c[2]), d(c[3]))
			assert.InDelta(t, want, logitOf(t, m, cutting, q(c[0]), d(c[1])), 0, "%v", c)
		}
	}
}
