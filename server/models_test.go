package server

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/gguf"
	"prism/internal/berttest"
	"prism/internal/chattest"
	"prism/model"
)

// testSources are a dense model and a hybrid one.
func testSources() []Source {
	return []Source{
		{Name: "dense", Aliases: []string{"small", "either"}, Path: "../testdata/models/qwen3-g64.Q2_0.gguf"},
		{Name: "hybrid", Aliases: []string{"either"}, Path: "../testdata/models/qwen35.Q1_0.gguf"},
	}
}

func startSeveral(t *testing.T, sources []Source, o Options) *testServer {
	t.Helper()
	o.Load.ChatTemplate = chattest.Thinking
	s, err := NewSeveral(sources, o)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return listen(t, s)
}

// roomForOne returns a budget that holds either of the test's models, but not both.
func roomForOne(t *testing.T) int64 {
	t.Helper()
	c := startSeveral(t, testSources(), Options{}).catalog.Load()
	return max(c.demandOf(c.entries[0]).min, c.demandOf(c.entries[1]).min)
}

func (s *testServer) loaded() (names []string) {
	models, err := s.listModels()
	require.NoError(s.t, err)
	for _, m := range models {
		if !m.Loaded.IsZero() {
			names = append(names, m.Name)
		}
	}
	return names
}

func briefly(name string) object { return say("Hi", "model", name, "max_tokens", 2) }

func TestModelsAreListedUnloadedAndLoadOnFirstUse(t *testing.T) {
	s := startSeveral(t, testSources(), Options{})
	before := s.post("/v1/models", nil, 200)
	assert.Equal(t, "hybrid", before.text("data.1.id"))
	assert.Positive(t, before.number("data.1.max_model_len"))
	assert.Equal(t, "hybrid", s.post("/v1/models/hybrid", nil, 200).text("id"))
	s.post("/api/show", object{"model": "hybrid:latest"}, 200)
	s.post("/health", nil, 200)
	for _, name := range []string{"", "either", "owner/repo"} {
		message := s.post(chatPath, briefly(name), 404).text("error.message")
		assert.Contains(t, message, "dense, hybrid", name)
	}
	assert.Empty(t, s.loaded())

	for _, name := range []string{"dense", "DENSE:latest", "small"} {
		assert.Equal(t, "dense", s.post(chatPath, briefly(name), 200).text("model"))
	}
	assert.Equal(t, []string{"dense"}, s.loaded())
	s.post(chatPath, briefly("hybrid"), 200)
	assert.Equal(t, []string{"dense", "hybrid"}, s.loaded())
	assert.Equal(t, before, s.post("/v1/models", nil, 200))
}

func TestWithoutANameEachRouteTakesTheOnlyModelThatSuitsIt(t *testing.T) {
	s := startSeveral(t, []Source{
		{Name: "embedder", Path: berttest.Embedder(t).Convert(gguf.F16)},
		{Name: "reranker", Path: berttest.Reranker(t).Convert(gguf.F16)},
		testSources()[0],
	}, Options{})
	before := s.post("/v1/models", nil, 200)
	assert.Equal(t, "dense", s.post(chatPath, briefly(""), 200).text("model"))
	assert.Equal(t, "embedder", s.post("/v1/embeddings", object{"input": "a"}, 200).text("model"))
	ranking := s.post("/v1/rerank", object{"query": "a", "documents": []string{"b"}}, 200)
	assert.Equal(t, "reranker", ranking.text("model"))
	assert.Len(t, s.loaded(), 3)
	assert.Equal(t, before, s.post("/v1/models", nil, 200))
}

func TestAModelWaitsForTheRoomOfOneInUse(t *testing.T) {
	sources := testSources()
	s := startSeveral(t, sources, Options{Load: model.Options{MemoryBytes: roomForOne(t)}})
	c := s.catalog.Load()
	awaitWaiters := func(n int) {
		require.Eventually(t, func() bool {
			c.mu.Lock()
			defer c.mu.Unlock()
			return len(c.waiting) == n
		}, time.Minute, time.Millisecond)
	}
	served, release, err := c.entries[0].acquire(t.Context(), nil)
	require.NoError(t, err)

	// A later request for the loaded model does not overtake.
	order := make(chan string, 2)
	var clients sync.WaitGroup
	for i, e := range []*entry{c.entries[1], c.entries[0]} {
		clients.Go(func() {
			_, release, err := e.acquire(t.Context(), nil)
			if assert.NoError(t, err) {
				order <- e.Name
				release()
			}
		})
		awaitWaiters(i + 1)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, _, err = c.entries[1].acquire(ctx, nil)
	require.ErrorIs(t, err, context.Canceled)
	require.NoError(t, served.model.Health())

	release()
	clients.Wait()
	assert.Equal(t, []string{"hybrid", "dense"}, []string{<-order, <-order})
	assert.ErrorIs(t, served.model.Health(), model.ErrClosed)
	assert.Equal(t, []string{"dense"}, s.loaded())
}

func TestAnIdleModelUnloadsWhenItsTimeIsUp(t *testing.T) {
	s := startSeveral(t, testSources(), Options{KeepLoaded: time.Millisecond})
	s.post("/api/generate", object{"model": "hybrid", "keep_alive": -1, "stream": false}, 200)
	s.post(chatPath, briefly("hybrid"), 200) // which says nothing of the time, and so leaves it
	s.post(chatPath, briefly("dense"), 200)
	require.Eventually(t, func() bool { return len(s.loaded()) <= 1 }, time.Minute, time.Millisecond)
	assert.Equal(t, []string{"hybrid"}, s.loaded())
	s.post("/api/generate", object{"model": "hybrid", "keep_alive": 0, "stream": false}, 200)
	require.Eventually(t, func() bool { return len(s.loaded()) == 0 }, time.Minute, time.Millisecond)
}

func TestAModelThatFailsToLoadIsTriedAgain(t *testing.T) {
	sources := testSources()
	original, err := os.ReadFile(sources[0].Path)
	require.NoError(t, err)
	sources[0].Path = filepath.Join(t.TempDir(), "model.gguf")
	require.NoError(t, os.WriteFile(sources[0].Path, original, 0o600))
	s := startSeveral(t, sources, Options{})

	require.NoError(t, os.Remove(sources[0].Path))
	assert.Equal(t, "model_unusable", s.post(chatPath, briefly("dense"), 500).text("error.code"))
	s.post(chatPath, briefly("hybrid"), 200)
	require.NoError(t, os.WriteFile(sources[0].Path, original, 0o600))
	s.post(chatPath, briefly("dense"), 200)

	require.NoError(t, s.Close())
	assert.Empty(t, s.loaded())
	s.post(chatPath, briefly("dense"), 503)
}

func TestSourcesThatCannotBeServedAreRefusedAtOnce(t *testing.T) {
	sources := testSources()
	_, err := NewSeveral(sources, Options{Load: model.Options{MemoryBytes: 1000}})
	assert.ErrorContains(t, err, "not enough memory: dense")
	sources[1].Name = "Dense"
	_, err = NewSeveral(sources, Options{})
	assert.ErrorContains(t, err, "two models are named")
}

func TestTheBudgetIsDividedEvenlyAboveTheMinimums(t *testing.T) {
	for budget, want := range map[int64][]int64{
		1000: {100, 12, 100}, // all that they could use
		112:  {40, 12, 60},
		35:   {20, 10, 35}, // they take turns
	} {
		entries := []*entry{{}, {}, {}}
		divide(budget, []demand{
			{entry: entries[0], min: 20, full: 100},
			{entry: entries[1], min: 10, full: 12},
			{entry: entries[2], min: 40, full: 100},
		})
		assert.Equal(t, want, []int64{entries[0].share, entries[1].share, entries[2].share}, budget)
	}
}
