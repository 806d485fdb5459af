//go:build models

package server

import (
	"context"
	"math/rand/v2"
	"net/http"
	"runtime"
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
	runtime.GC() // The second empties the pools.
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestSoak(t *testing.T) {
	const clients, rounds, perRound, cacheBytes = 16, 5, 400, 32 << 20
	m := chattest.RandomWith(t, "qwen35", chattest.Thinking, model.Options{CacheBytes: cacheBytes})
	jobs := mixedJobs(t, m, 100)
	s := start(t, m, Options{Parallel: clients / 2})
	http.DefaultClient.CloseIdleConnections()
	idle := goleak.IgnoreCurrent()

	var heaps []int64
	var left atomic.Int64
	for round := range rounds {
		var sent atomic.Int64
		var group sync.WaitGroup
		for client := range clients {
			group.Go(func() {
				random := rand.New(rand.NewPCG(uint64(round), uint64(client)))
				usual := 50 * time.Millisecond
				for n := sent.Add(1); n <= perRound; n = sent.Add(1) {
					j := jobs[random.IntN(len(jobs))]
					began := time.Now()
					// Spread over a request's usual time, hang-ups hit the queue, prefill and decoding.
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
		http.DefaultClient.CloseIdleConnections()
		goleak.VerifyNone(t, idle)
		usage := m.MemoryUsage()
		require.Zero(t, usage.State+usage.Reserved)
		require.LessOrEqual(t, usage.Cache, int64(cacheBytes))
		heaps = append(heaps, liveHeap())
	}
	t.Logf("%d of %d requests were cut off", left.Load(), rounds*perRound)
	t.Logf("live heap after each round: %v", heaps)
	assert.Positive(t, left.Load())
	assert.Less(t, heaps[rounds-1]-heaps[0], int64(1<<20))
}
