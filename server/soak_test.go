//go:build models

package server

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"prism/internal/chattest"
	"prism/model"
)

// run sends the job. If patience is not 0, the client hangs up after that long.
func (j job) run(t *testing.T, url string, patience time.Duration) (left bool) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if patience > 0 {
		defer time.AfterFunc(patience, cancel).Stop()
	}
	got, err := j.fetch(ctx, url)
	if patience > 0 && err != nil {
		assert.ErrorIs(t, err, context.Canceled)
		assert.True(t, strings.HasPrefix(j.want, got), "%q does not start %q", got, j.want)
		return true
	}
	assert.NoError(t, err)
	assert.Equal(t, j.want, got)
	return false
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	debug.FreeOSMemory() // This second collection empties the pools.
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// residentBytes counts what the heap does not, such as weights. It is 0 where the system does not tell.
func (s *testServer) residentBytes() int64 {
	metrics, err := roundTrip(newRequest(s.t.Context(), s.url+"/metrics", nil))
	require.NoError(s.t, err)
	_, rest, _ := strings.Cut(metrics, "\nprocess_resident_memory_bytes ")
	var bytes float64
	_, _ = fmt.Sscan(rest, &bytes)
	return int64(bytes)
}

const soakClients = 16

// sendRound sends so many of the jobs at random, hangs up on a third, and returns how many that cut off.
func (s *testServer) sendRound(t *testing.T, jobs []job, round, count int) int64 {
	t.Helper()
	var sent, left atomic.Int64
	var group sync.WaitGroup
	for client := range soakClients {
		group.Go(func() {
			random := rand.New(rand.NewPCG(uint64(round), uint64(client)))
			usual := 50 * time.Millisecond
			for n := sent.Add(1); n <= int64(count); n = sent.Add(1) {
				j := jobs[random.IntN(len(jobs))]
				began := time.Now()
				// Spread over a request's usual time, hang-ups hit loading, the queue, prefill and decoding.
				if n%3 != 0 {
					j.run(t, s.url, 0)
					usual = time.Since(began)
				} else if j.run(t, s.url, 1+time.Duration(random.Int64N(int64(usual)))) {
					left.Add(1)
				}
			}
		})
	}
	group.Wait()
	s.await(0, 0)
	return left.Load()
}

// soak sends rounds of jobs, calls checkIdle after each, and checks that memory levels off.
func (s *testServer) soak(t *testing.T, jobs []job, perRound int, checkIdle func()) {
	t.Helper()
	const rounds = 5
	http.DefaultClient.CloseIdleConnections()
	idle := goleak.IgnoreCurrent()
	var heaps, residents []int64
	var left int64
	for round := range rounds {
		left += s.sendRound(t, jobs, round, perRound)
		checkIdle()
		heaps = append(heaps, liveHeap())
		residents = append(residents, s.residentBytes())
		http.DefaultClient.CloseIdleConnections()
		goleak.VerifyNone(t, idle)
	}
	t.Logf("%d of %d requests were cut off", left, rounds*perRound)
	t.Logf("after each round, the live heap was %v and resident memory %v", heaps, residents)
	assert.Positive(t, left)
	assert.Less(t, heaps[rounds-1]-heaps[0], int64(1<<20))
	assert.Less(t, residents[rounds-1]-residents[0], int64(32<<20))
}

func TestSoak(t *testing.T) {
	const cacheBytes = 32 << 20
	m := chattest.RandomWith(t, "qwen35", chattest.Thinking, model.Options{CacheBytes: cacheBytes})
	jobs := mixedJobs(t, m, 100)
	start(t, m, Options{Parallel: soakClients / 2}).soak(t, jobs, 200, func() {
		usage := m.MemoryUsage()
		require.Zero(t, usage.State+usage.Reserved)
		require.LessOrEqual(t, usage.Cache, int64(cacheBytes))
	})
}

// holdsNoModel is false while a model is still loading or unloading too.
func (s *testServer) holdsNoModel() bool {
	c := s.catalog.Load()
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.matching(func(e *entry) bool { return e.stay != nil })) == 0
}

func TestSoakOfTwoModels(t *testing.T) {
	var jobs []job
	for _, source := range testSources() {
		m, err := model.Open(t.Context(), source.Path, model.Options{ChatTemplate: chattest.Thinking})
		require.NoError(t, err)
		for _, j := range mixedJobs(t, m, 32) {
			j.body["model"] = source.Name
			jobs = append(jobs, j)
		}
		require.NoError(t, m.Close())
	}
	for name, memory := range map[string]int64{"room for both": 0, "room for one": roomForOne(t)} {
		t.Run(name, func(t *testing.T) {
			onDisk := model.PromptCache{Folder: t.TempDir(), Bytes: 2 << 20} // too little for all prefixes
			s := startSeveral(t, testSources(), Options{
				Parallel:   soakClients / 2,
				Load:       model.Options{MemoryBytes: memory, PromptCache: onDisk},
				KeepLoaded: time.Millisecond,
			})
			s.soak(t, jobs, 100, func() {
				require.Eventually(t, s.holdsNoModel, time.Minute, time.Millisecond)
			})
		})
	}
}
