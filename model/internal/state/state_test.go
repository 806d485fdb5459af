package state

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism"
)

var seeds = flag.Int("seeds", 24, "how many seeds TestRandomCallsInLittleMemory tries")

// eachLayout runs a test on a fake clock, for a dense and for a hybrid toy.
func eachLayout(t *testing.T, test func(t *testing.T, layout *Layout)) {
	for name, layout := range map[string]*Layout{"dense": dense, "hybrid": hybrid} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, layout) })
		})
	}
}

// An outcome is what a request cost.
type outcome struct {
	computed int
	took     time.Duration
}

// together starts requests in order, each in a sequence of its own, and waits for them all.
func together(t *testing.T, p *Pool, layout *Layout, requests ...request) []outcome {
	outcomes := make([]outcome, len(requests))
	var group sync.WaitGroup
	for i, r := range requests {
		y := newToy(t, p, layout, Key{})
		group.Go(func() {
			began := time.Now()
			assert.NoError(t, y.run(t.Context(), r))
			y.Close()
			outcomes[i] = outcome{computed: y.computed, took: time.Since(began)}
		})
		synctest.Wait()
	}
	group.Wait()
	return outcomes
}

func computedFor(t *testing.T, p *Pool, layout *Layout, r request) int {
	return together(t, p, layout, r)[0].computed
}

func TestRequestsThatFitRunTogether(t *testing.T) {
	eachLayout(t, func(t *testing.T, layout *Layout) {
		p := newPool(t, 2*layout.SequenceBytes(128))
		outcomes := together(t, p, layout,
			request{prompt: randomTokens(1, 64), reply: 60}, request{prompt: randomTokens(2, 64), reply: 60})
		alone := outcome{computed: 124, took: 62 * toyStepTime}
		assert.Equal(t, []outcome{alone, alone}, outcomes)
	})
}

func TestTheYoungestIsPausedAndTheOldestNeverNotices(t *testing.T) {
	eachLayout(t, func(t *testing.T, layout *Layout) {
		p := newPool(t, max(2*layout.SequenceBytes(64), layout.SequenceBytes(384)))
		outcomes := together(t, p, layout,
			request{prompt: []int32{1}, reply: 380}, request{prompt: []int32{2}, reply: 380})
		assert.Equal(t, 381, outcomes[0].computed)
		assert.LessOrEqual(t, outcomes[0].took, 383*toyStepTime, "but for the end of the other's step")
		assert.Greater(t, outcomes[1].took, 500*toyStepTime)
		assert.Less(t, outcomes[1].computed, 2*381, "it is computed again once, not over and over")
		assert.Zero(t, p.Usage().Pinned+p.Usage().Reserved)
	})
}

func TestWaitersStartInTheOrderOfArrival(t *testing.T) {
	eachLayout(t, func(t *testing.T, layout *Layout) {
		p := newPool(t, layout.SequenceBytes(640))
		var requests []request
		for seed := range uint64(4) {
			requests = append(requests, request{prompt: randomTokens(seed, 640)})
		}
		for i, got := range together(t, p, layout, requests...) {
			assert.Equal(t, outcome{computed: 640, took: time.Duration(i+1) * 20 * toyStepTime}, got)
		}
	})
}

func TestAWaitCanBeCancelled(t *testing.T) {
	eachLayout(t, func(t *testing.T, layout *Layout) {
		p := newPool(t, layout.SequenceBytes(640))
		var first sync.WaitGroup
		first.Go(func() { computedFor(t, p, layout, request{prompt: randomTokens(1, 640)}) })
		time.Sleep(toyStepTime)
		ctx, cancel := context.WithTimeout(t.Context(), toyStepTime)
		defer cancel()
		err := newToy(t, p, layout, Key{}).run(ctx, request{prompt: randomTokens(2, 640)})
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		first.Wait()
		assert.Empty(t, p.waiters)
	})
}

func TestAStalledCallLosesItsMemoryAndItsPlace(t *testing.T) {
	eachLayout(t, func(t *testing.T, layout *Layout) {
		p := newPool(t, layout.SequenceBytes(640))
		slowly := func() bool {
			time.Sleep(2 * stallTime)
			return true
		}
		outcomes := together(t, p, layout,
			request{prompt: randomTokens(1, 600), reply: 3, deliver: slowly},
			request{prompt: randomTokens(2, 200), reply: 400})
		assert.Equal(t, 600, outcomes[1].computed)
		assert.Less(t, outcomes[1].took, 2*stallTime+407*toyStepTime)
	})
}

func TestAFollowerWaitsOnlyUntilTheCommonStartIsRead(t *testing.T) {
	eachLayout(t, func(t *testing.T, layout *Layout) {
		p := newPool(t, 1<<20)
		common := randomTokens(1, 96)
		outcomes := together(t, p, layout,
			request{prompt: slices.Concat(common, randomTokens(2, 1000)), snapshotsAt: []int{96}},
			request{prompt: slices.Concat(common, randomTokens(3, 10))},
			request{prompt: randomTokens(4, 10)})
		assert.Equal(t, outcome{computed: 10, took: 4 * toyStepTime}, outcomes[1])
		assert.Equal(t, outcome{computed: 10, took: toyStepTime}, outcomes[2])
	})
}

func TestTheCacheGivesUpOnlyWhatIsNeeded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 12*toyPageBytes)
		long := request{prompt: randomTokens(1, 640)}
		computedFor(t, p, dense, long)
		computedFor(t, p, dense, request{prompt: randomTokens(2, 5*prism.PageTokens)})
		assert.Equal(t, 3*prism.PageTokens, computedFor(t, p, dense, long))
	})
}

func TestTheNumberOfPrefixesIsBounded(t *testing.T) {
	eachLayout(t, func(t *testing.T, layout *Layout) {
		p := newPool(t, 1<<30)
		for i := range int32(maxPrefixes + 10) {
			computedFor(t, p, layout, request{prompt: []int32{i}})
		}
		assert.Len(t, p.prefixes, maxPrefixes)
	})
}

func TestAPartialMatchDoesNotKeepAStrangersEntryFresh(t *testing.T) {
	eachLayout(t, func(t *testing.T, layout *Layout) {
		secret := randomTokens(1, 50)
		// position returns the planted entry's place in the order of eviction, once the secret has been
		// asked.
		position := func(planted []int32) int {
			p := newPool(t, 1<<20)
			for _, prompt := range [][]int32{planted, randomTokens(2, 9), secret} {
				y := newToy(t, p, layout, Key{AtCutPoints: true})
				r := request{prompt: prompt, snapshotsAt: []int{len(prompt)}}
				require.NoError(t, y.run(t.Context(), r))
			}
			return slices.IndexFunc(p.prefixes, func(e *prefix) bool { return e.length == len(planted) })
		}
		assert.Equal(t, position(randomTokens(3, 20)), position(secret[:20]))
	})
}

func TestDroppingADraftReplaysOnlyWhatStays(t *testing.T) {
	y := newToy(t, newPool(t, 1<<20), hybrid, Key{})
	require.NoError(t, y.run(t.Context(), request{prompt: randomTokens(1, 20)}))
	replayed := 0
	y.Replay = func(slot int, inputs prism.Rows, span Span, scratch []float32) error {
		replayed += inputs.Count()
		return recur(slot, inputs, span, scratch)
	}
	y.Acquire()
	defer y.Release()
	y.history = y.history.WithTokens(1, 2, 3, 4)
	require.NoError(t, y.compute(t.Context(), request{}))
	y.Cut(22)
	y.history = y.history.Prefix(22).WithTokens(5)
	require.NoError(t, y.compute(t.Context(), request{}))
	assert.Equal(t, 2, replayed)
}

func TestSparesMakeWayAtTheLimit(t *testing.T) {
	const unit = 1 << 16
	p := newPool(t, 4*unit)
	for _, size := range []int{unit, 2 * unit, 3 * unit, 4 * unit} {
		b, err := p.take(size)
		require.NoError(t, err)
		p.release(bySequence, b)
		assert.LessOrEqual(t, p.allocated, p.limit)
	}
	assert.Len(t, p.blocks, 1)
}

// Sequences do random things at once in a pool that holds one or two of them. The toy checks every step.
func TestRandomCallsInLittleMemory(t *testing.T) {
	const maxLength = 256
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			eachLayout(t, func(t *testing.T, layout *Layout) {
				p := newPool(t, layout.SequenceBytes(maxLength)*int64(2+seed%4)/2)
				var group sync.WaitGroup
				for caller := range uint64(4) {
					y := newToy(t, p, layout, Key{AtCutPoints: seed%3 == 0})
					random := rand.New(rand.NewPCG(seed, caller))
					group.Go(func() {
						defer y.Close()
						for range 12 {
							y.doSomething(random, maxLength)
						}
					})
				}
				group.Wait()
				assert.Zero(t, p.Usage().Pinned+p.Usage().Reserved)
				assert.Empty(t, p.sequences)
			})
		})
	}
}

func (y *toy) doSomething(random *rand.Rand, maxLength int) {
	start := y.history.Tokens
	if random.IntN(2) == 0 {
		start = randomTokens(random.Uint64N(2), 150) // which others send too
	}
	start = start[:max(len(start)-random.IntN(2)*random.IntN(40), 0)]
	prompt := slices.Concat(start, randomTokens(random.Uint64(), random.IntN(60)), []int32{1})
	prompt = prompt[:min(len(prompt), maxLength-10)]

	r := request{
		prompt:      prompt,
		snapshotsAt: slices.Compact([]int{min(100, len(prompt)/2), max(len(prompt)-3, len(prompt)/2)}),
		reply:       random.IntN(min(maxLength-len(prompt), 70) + 1),
		maxRows:     []int{5, 32, 256}[random.IntN(3)],
	}
	r.deliver = func() bool {
		if random.IntN(100) == 0 {
			time.Sleep(2 * stallTime)
		}
		return random.IntN(100) != 0
	}
	assert.NoError(y.t, y.run(y.t.Context(), r))
	time.Sleep(time.Duration(random.IntN(50)) * toyStepTime)
}

func TestEveryKernelSetAndCacheTypeHasAFixedNumber(t *testing.T) {
	var isas, caches []uint8
	for _, isa := range prism.ISAs() {
		isas = append(isas, NewArithmetic(isa, prism.CacheF16, false, false).ISA)
	}
	for _, cache := range prism.CacheTypes() {
		caches = append(caches, NewArithmetic(prism.Scalar, cache, false, false).Cache)
	}
	assert.Equal(t, []uint8{1, 2, 3, 4, 5, 6, 7}, isas)
	assert.Equal(t, []uint8{0, 1, 2, 3, 4}, caches)
}
