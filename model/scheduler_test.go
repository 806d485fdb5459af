package model

import (
	"context"
	"iter"
	"math"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// inOneStep holds the scheduler back until every call is in line, so that they share their first step.
func inOneStep(m *Model, calls ...func()) {
	c := &m.scheduler
	waiting := func() int {
		c.mu.Lock()
		defer c.mu.Unlock()
		return len(c.queue)
	}
	setBatch := func(batch ...*segment) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.batch = batch
		c.changed.Broadcast()
	}
	setBatch(&segment{work: work{ctx: context.Background()}})
	var group sync.WaitGroup
	for _, call := range calls {
		group.Go(call)
	}
	for waiting() < len(calls) {
		runtime.Gosched()
	}
	setBatch()
	group.Wait()
}

func TestSessionsInOneStepGetTheirOwnBits(t *testing.T) {
	eachKind(t, func(t *testing.T, m *Model) {
		adapter := openAdapter(t, m)
		var calls []func()
		for i, scale := range []float32{0, 1, 0, 0.5, math.MaxFloat32} {
			adapted := ScaledAdapter{adapter, scale}
			s, r := newSession(t, m, SessionOptions{Adapters: []ScaledAdapter{adapted}}), seeded(randomTokens(uint64(i), 1+30*i), 20, 1)
			r.LogProbs = true
			if scale == math.MaxFloat32 {
				calls = append(calls, func() { assert.ErrorIs(t, collect(t.Context(), s, r).err, ErrNonFinite) })
				continue
			}
			want := plainReply(t, m, r, adapted)
			calls = append(calls, func() {
				got := collect(t.Context(), s, r)
				assert.NoError(t, got.err)
				assert.Equal(t, want.tokens, got.tokens)
				assert.Equal(t, want.LogProb, got.LogProb)
			})
		}
		inOneStep(m, calls...)
	})
}

func TestPrefillLeavesRoomForOthers(t *testing.T) {
	m := open(t, denseModel, Options{})
	r := seeded([]int32{1}, 10, 1)
	next, stop := iter.Pull2(newSession(t, m, SessionOptions{}).Generate(t.Context(), r))
	defer stop()
	first, _, _ := next() // and then its consumer stalls, which must stall nobody else

	var progress []int
	_, err := newSession(t, m, SessionOptions{}).Prefill(t.Context(), Request{
		Prompt: randomTokens(1, 96), Progress: func(done, _ int) { progress = append(progress, done) },
	})
	require.NoError(t, err)
	assert.Equal(t, []int{0, 32, 64, 96}, progress)
	second, _, _ := next()
	assert.Equal(t, plainReply(t, m, r).tokens[:2], []int32{first.Token, second.Token})
}

func TestUnlikeWorkTakesTurns(t *testing.T) {
	m, tokens := open(t, hybridModel, Options{}), randomTokens(2, 30)
	var calls []func()
	for _, layers := range []LayerRange{{0, 1}, {0, 4}, {0, 2}, {0, 4}} {
		options := SessionOptions{Layers: &layers, BatchSize: 3, NoReuse: true}
		pass := Pass{Tokens: tokens, Logits: layers.To == 4}
		wantHidden, wantLogits := evaluate(t, newSession(t, m, options), pass)
		s := newSession(t, m, options)
		calls = append(calls, func() {
			hidden, logits := evaluate(t, s, pass)
			assert.Equal(t, wantHidden, hidden)
			assert.Equal(t, wantLogits, logits)
		})
	}
	inOneStep(m, calls...)
}
