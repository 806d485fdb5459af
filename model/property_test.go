package model

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var walks = flag.Int("walks", 3, "how many walks run at once on each kind of model")

// A walk does random things to a session, and keeps track of what the session should then hold.
type walk struct {
	*testing.T
	*rand.Rand
	session     *Session
	adapter     *Adapter
	checkpoints bool // whether to take any; they pin memory
	walkState
	saved []walkState
}

type walkState struct {
	tokens     []int32
	scale      float32
	checkpoint *Checkpoint
}

func TestRandomWalk(t *testing.T) {
	eachKind(t, func(t *testing.T, m *Model) { walkTogether(t, m, true) })
}

// Here the walks keep taking each other's memory.
func TestRandomWalkInLittleMemory(t *testing.T) {
	for name, path := range map[string]string{"dense": denseModel, "hybrid": hybridModel} {
		t.Run(name, func(t *testing.T) {
			walkTogether(t, open(t, path, Options{StateBytes: contextBytes(t, path, 320)}), false)
		})
	}
}

// walkTogether runs walks at once, so that they also share steps, memory and the prefix cache.
func walkTogether(t *testing.T, m *Model, checkpoints bool) {
	t.Run("seeds", func(t *testing.T) {
		for seed := range uint64(*walks) {
			t.Run(fmt.Sprint(seed), func(t *testing.T) {
				t.Parallel()
				options := SessionOptions{
					BatchSize: []int{0, 7, 20}[seed%3],
					NoReuse:   seed%4 == 1,
					Scope:     Scope{AtCutPoints: seed%5 == 2},
				}
				w := walk{
					T:           t,
					Rand:        rand.New(rand.NewPCG(seed, 5)),
					session:     newSession(t, m, options),
					adapter:     openAdapter(t, m),
					checkpoints: checkpoints,
				}
				w.run(30)
			})
		}
	})
	usage := m.MemoryUsage()
	assert.Zero(t, usage.State+usage.Reserved, "closing everything frees everything")
}

func (w *walk) run(moves int) {
	all := []func(){
		w.feed, w.feed, w.generate, w.generate, w.stop, w.cancelAnyTime,
		w.rewind, w.rewind, w.reset, w.rescale, w.saveAndLoad,
	}
	if w.checkpoints {
		all = append(all, w.checkpoint, w.restore)
	}
	for range moves {
		all[w.IntN(len(all))]()
		require.True(w, slices.Equal(w.tokens, w.session.Tokens()))
		if len(w.tokens) > 0 {
			w.compareWithFresh()
		}
		if len(w.tokens) > 150 {
			w.rewindTo(w.IntN(130))
		}
	}
}

// compareWithFresh sometimes looks through a copy, so that the next move meets the session with its work
// still pending.
func (w *walk) compareWithFresh() {
	s := w.session
	if w.checkpoints && w.IntN(2) == 0 {
		c, err := s.Checkpoint()
		require.NoError(w, err)
		adapters := []ScaledAdapter{{w.adapter, w.scale}}
		s = newSession(w.T, s.model, SessionOptions{NoReuse: true, Adapters: adapters})
		defer func() { _ = s.Close() }()
		defer func() { _ = c.Close() }()
		require.NoError(w, s.Restore(c))
	}
	require.Equal(w, freshLogits(w.T, s.model, w.tokens, ScaledAdapter{w.adapter, w.scale}), logitsOf(w.T, s))
}

// some returns a few tokens or enough to cross a page. Few are distinct, so that prefixes and drafts match.
func (w *walk) some() []int32 {
	tokens := make([]int32, 1+w.IntN([]int{3, 20, 80}[w.IntN(3)]))
	for i := range tokens {
		tokens[i] = 'a' + w.Int32N(2)
	}
	return tokens
}

func (w *walk) request(length int) Request {
	r := repetitive(length)
	r.Prompt = slices.Concat(w.tokens[:max(len(w.tokens)-w.IntN(2)*w.IntN(50), 0)], w.some())
	r.Boundaries = []int{w.IntN(len(r.Prompt) + 1), w.IntN(len(r.Prompt) + 1)}
	r.KeepPartial = w.IntN(2) == 0
	return r
}

func (w *walk) feed() {
	tokens := w.some()
	require.NoError(w, w.session.Feed(w.Context(), tokens...))
	w.tokens = slices.Concat(w.tokens, tokens)
}

func (w *walk) generate() {
	r := w.request(1 + w.IntN(40))
	tokens := generate(w.T, w.session, r).tokens
	require.Equal(w, plainReply(w.T, w.session.model, r, ScaledAdapter{w.adapter, w.scale}).tokens, tokens)
	w.tokens = slices.Concat(r.Prompt, tokens)
}

func (w *walk) stop() {
	r := w.request(50)
	delivered := stopAfter(w.T, w.session, r, 1+w.IntN(20), w.IntN(2) == 0)
	if r.KeepPartial {
		w.tokens = slices.Concat(r.Prompt, delivered)
	}
}

// cancelAnyTime lands wherever the clock puts it, often inside a kernel.
func (w *walk) cancelAnyTime() {
	r := w.request(30)
	ctx, cancel := context.WithTimeout(w.Context(), time.Duration(w.IntN(4000))*time.Microsecond)
	defer cancel()
	result := collect(ctx, w.session, r)
	if result.err != nil {
		require.ErrorIs(w, result.err, context.DeadlineExceeded)
	}
	if result.err == nil || r.KeepPartial && len(result.tokens) > 0 {
		w.tokens = slices.Concat(r.Prompt, result.tokens)
	}
}

func (w *walk) checkpoint() {
	c, err := w.session.Checkpoint()
	require.NoError(w, err)
	w.Cleanup(func() { _ = c.Close() })
	w.saved = append(w.saved, walkState{tokens: w.tokens, scale: w.scale, checkpoint: c})
}

func (w *walk) restore() {
	if len(w.saved) == 0 {
		return
	}
	saved := w.saved[w.IntN(len(w.saved))]
	err := w.session.Restore(saved.checkpoint)
	if saved.scale != w.scale {
		require.ErrorIs(w, err, ErrMismatch)
		return
	}
	require.NoError(w, err)
	w.tokens = saved.tokens
}

func (w *walk) rewind() { w.rewindTo(max(len(w.tokens)-w.IntN([]int{10, 40, 100}[w.IntN(3)]), 0)) }

func (w *walk) rewindTo(n int) {
	require.NoError(w, w.session.Rewind(n))
	w.tokens = w.tokens[:n]
}

func (w *walk) reset() {
	require.NoError(w, w.session.Reset())
	w.tokens = nil
}

func (w *walk) rescale() {
	w.scale = float32(w.IntN(3)) / 2
	require.NoError(w, w.session.SetAdapters(ScaledAdapter{w.adapter, w.scale}))
}

func (w *walk) saveAndLoad() {
	path := filepath.Join(w.TempDir(), "session")
	require.NoError(w, w.session.Save(w.Context(), path))
	require.NoError(w, w.session.Feed(w.Context(), 1))
	require.NoError(w, w.session.Load(w.Context(), path))
}
