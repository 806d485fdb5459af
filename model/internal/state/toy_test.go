package state

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism"
)

// The tests run a toy in place of a model. Its value at a position is a hash of all the tokens up to there,
// which it keeps in its pages, its recurrent state and its final rows. So any wrong reuse shows.

const (
	toyPageBytes = 4 * prism.PageTokens
	toyStepTime  = 10 * time.Millisecond
)

var (
	dense  = &Layout{PageBytes: toyPageBytes, Width: 1}
	hybrid = &Layout{PageBytes: toyPageBytes, Width: 1, RecurrentLayers: 1, StateLen: 400, InputWidth: 1}
)

func mix(value float32, token int32) float32 { return float32((int32(value)*31 + token + 1) % 65521) }

func hashOf(tokens []int32) (value float32) {
	for _, token := range tokens {
		value = mix(value, token)
	}
	return value
}

func recur(slot int, inputs prism.Rows, span Span, _ []float32) error {
	before, after := span.States(slot)
	var value float32
	if before != nil {
		value = before[0]
	}
	for i := range inputs.Count() {
		value = mix(value, int32(inputs.Row(i)[0]))
	}
	after[0] = value
	return nil
}

func randomTokens(seed uint64, n int) []int32 {
	random := rand.New(rand.NewPCG(seed, 0))
	tokens := make([]int32, n)
	for i := range tokens {
		tokens[i] = random.Int32N(1000)
	}
	return tokens
}

// A toy drives a sequence as a session does.
type toy struct {
	*Sequence
	t        *testing.T
	history  History
	computed int // rows, over all its steps
}

func newToy(t *testing.T, p *Pool, layout *Layout, key Key) *toy {
	s := p.NewSequence(Options{Layout: layout, Key: key, Shares: true, Replay: recur})
	t.Cleanup(s.Close)
	return &toy{Sequence: s, t: t}
}

func newPool(t *testing.T, limit int64) *Pool {
	p := NewPool(limit, limit)
	t.Cleanup(p.Close)
	return p
}

// A request is a prompt and the length of a reply, all of whose tokens are 7.
type request struct {
	prompt      []int32
	snapshotsAt []int
	reply       int
	maxRows     int              // 32 by default
	deliver     func() (ok bool) // runs outside, after each token; false rolls the request back
}

func (y *toy) run(ctx context.Context, r request) error {
	y.Acquire()
	defer y.Release()
	before := y.history.Prefix(y.history.Len())
	common := before.Match(History{Tokens: r.prompt}, y.Key.AtCutPoints)
	y.BackUp()
	y.history = History{Tokens: slices.Clone(r.prompt)}.WithCuts(r.snapshotsAt...).WithCuts(len(r.prompt))
	y.Seek(len(r.prompt), common)
	ok, err := y.answer(ctx, r)
	if !ok {
		y.history = before
		y.RollBack(common)
		return err
	}
	y.DropBackup()
	y.history = y.history.WithCuts(y.history.Len())
	y.Share(y.history, false)
	return nil
}

func (y *toy) answer(ctx context.Context, r request) (ok bool, err error) {
	for generated := 0; ; generated++ {
		if err := y.compute(ctx, r); err != nil {
			return false, err
		}
		if generated == r.reply {
			return true, nil
		}
		y.history = y.history.WithTokens(7)
		if r.deliver != nil {
			y.Leave()
			ok := r.deliver()
			y.Return()
			if !ok {
				return false, nil
			}
		}
	}
}

func (y *toy) compute(ctx context.Context, r request) error {
	total := y.history.Len()
	goal := Goal{History: y.history, Length: total, SnapshotsAt: r.snapshotsAt, MaxRows: r.maxRows}
	if goal.MaxRows == 0 {
		goal.MaxRows = 32
	}
	for {
		end, err := y.Prepare(ctx, goal)
		if err != nil {
			return err
		}
		y.checkAccounts()
		if y.Len() < total {
			y.step(min(end-y.Len(), goal.MaxRows))
		}
		if y.Len() == total {
			assert.Equal(y.t, []float32{hashOf(y.history.Tokens)}, y.FinalRow())
			return nil
		}
	}
}

// step is first tried with other tokens and abandoned, now and then, as when a step is aborted.
func (y *toy) step(rows int) {
	position := y.Len()
	if position%5 == 1 {
		y.pass(make([]int32, rows))
		y.Abandon()
	}
	final := y.pass(y.history.Tokens[position:][:rows])
	time.Sleep(toyStepTime)
	y.Commit(final)
	y.computed += rows
	y.checkAccounts()
}

// pass checks the state that a step starts from, and computes the step.
func (y *toy) pass(tokens []int32) (final prism.Rows) {
	plan, err := y.Begin(len(tokens))
	require.NoError(y.t, err)
	cell := func(position int) *float32 {
		return &prism.Floats(plan.Pages[position/prism.PageTokens])[position%prism.PageTokens]
	}
	var value float32
	for position, token := range y.history.Tokens[:plan.Position] {
		value = mix(value, token)
		if *cell(position) != value {
			require.Fail(y.t, "a page holds another history", "at %d", position)
		}
	}
	final = prism.NewRows(make([]float32, len(tokens)), len(tokens), 1)
	inputs := prism.NewRows(make([]float32, len(tokens)), len(tokens), 1)
	for i, token := range tokens {
		value = mix(value, token)
		*cell(plan.Position + i) = value
		final.Row(i)[0] = value
		inputs.Row(i)[0] = float32(token)
	}
	for _, span := range plan.Spans {
		last := span.To - plan.Position - 1
		require.NoError(y.t, recur(0, inputs.Slice(span.From-plan.Position, last+1), span, nil))
		_, after := span.States(0)
		require.Equal(y.t, final.Row(last)[0], after[0], "the recurrent state at %d", span.To)
	}
	if y.Layout.Hybrid() {
		y.LogInputs(0, inputs)
	}
	return final
}

func (y *toy) checkAccounts() {
	p := y.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	assert.LessOrEqual(y.t, p.allocated, p.limit)
	assert.GreaterOrEqual(y.t, p.room(), int64(0))
	assert.LessOrEqual(y.t, p.held[byCache], p.cacheLimit)
}
