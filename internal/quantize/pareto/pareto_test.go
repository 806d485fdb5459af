package pareto

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// randomDecisions come sorted by name. A small spread makes many ties, and a large unit nears overflow.
func randomDecisions(r *rand.Rand) []Decision {
	spread := []int64{2, 4, 1000}[r.IntN(3)]
	unit := []int64{1, 1, 1 << 20, math.MaxInt64 / 3 / spread}[r.IntN(4)]
	draw := func() int64 { return r.Int64N(spread)*unit + r.Int64N(min(unit, 2)) }
	decisions := make([]Decision, r.IntN(7))
	for i := range decisions {
		decisions[i].Name = fmt.Sprint("d", i)
		for j := range 1 + r.IntN(4) {
			cost := Cost{Bytes: draw(), Loss: draw(), Time: draw(), Extra: r.Int64N(2)}
			decisions[i].Options = append(decisions[i].Options, Option{Name: fmt.Sprint("o", j), Cost: cost})
		}
	}
	return decisions
}

func shuffled(r *rand.Rand, decisions []Decision) (out []Decision) {
	for _, i := range r.Perm(len(decisions)) {
		d := Decision{Name: decisions[i].Name}
		for _, j := range r.Perm(len(decisions[i].Options)) {
			d.Options = append(d.Options, decisions[i].Options[j])
		}
		out = append(out, d)
	}
	return out
}

// combinations lists every solution in the order of its option names. It fails if any sum overflows.
func combinations(decisions []Decision) (all []Solution, ok bool) {
	fits := func(a, b int64) bool { return new(big.Int).Add(big.NewInt(a), big.NewInt(b)).IsInt64() }
	all = []Solution{{Choices: map[string]string{}}}
	for _, d := range decisions {
		var next []Solution
		for _, s := range all {
			for _, o := range d.Options {
				if !fits(s.Bytes, o.Bytes) || !fits(s.Loss, o.Loss) || !fits(s.Time, o.Time) {
					return nil, false
				}
				choices := maps.Clone(s.Choices)
				choices[d.Name] = o.Name
				next = append(next, Solution{s.Add(o.Cost), choices})
			}
		}
		all = next
	}
	return all, true
}

func byPreference(a, b Solution) int {
	return slices.Compare([]int64{a.Loss, a.Bytes, a.Time, a.Extra},
		[]int64{b.Loss, b.Bytes, b.Time, b.Extra})
}

// undominated takes solutions sorted by preference.
func undominated(solutions []Solution, timed bool) (costs []Cost) {
	for _, s := range solutions {
		dominates := func(c Cost) bool { return c.Bytes <= s.Bytes && (!timed || c.Time <= s.Time) }
		if !slices.ContainsFunc(costs, dominates) {
			costs = append(costs, s.Cost)
		}
	}
	slices.SortStableFunc(costs, func(a, b Cost) int { return cmp.Compare(a.Bytes, b.Bytes) })
	return costs
}

func TestSearchEqualsBruteForce(t *testing.T) {
	outcomes := map[string]int{}
	for seed := range uint64(2000) {
		r := rand.New(rand.NewPCG(seed, 0))
		decisions := randomDecisions(r)
		p, err := New(shuffled(r, decisions), 1<<20)
		all, ok := combinations(decisions)
		if !ok {
			require.ErrorIs(t, err, ErrOverflow, "seed %d", seed)
			outcomes["overflow"]++
			continue
		}
		require.NoError(t, err, "seed %d", seed)

		limits := Limits{Bytes: all[r.IntN(len(all))].Bytes - r.Int64N(2), Time: Unlimited}
		if r.IntN(2) == 0 {
			limits.Time = all[r.IntN(len(all))].Time - r.Int64N(2)
		}
		all = slices.DeleteFunc(all,
			func(s Solution) bool { return s.Bytes > limits.Bytes || s.Time > limits.Time })
		slices.SortStableFunc(all, byPreference)
		best, bestErr := p.Best(t.Context(), limits)
		frontier, frontierErr := p.Frontier(t.Context(), limits)
		if len(all) == 0 {
			require.ErrorIs(t, bestErr, ErrInfeasible, "seed %d", seed)
			require.ErrorIs(t, frontierErr, ErrInfeasible, "seed %d", seed)
			outcomes["infeasible"]++
			continue
		}
		require.Equal(t, all[0], best, "seed %d", seed)
		require.Equal(t, undominated(all, limits.Time != Unlimited), frontier, "seed %d", seed)
		if len(all) > 1 && all[0].Cost == all[1].Cost {
			outcomes["tie"]++
		}
	}
	for _, outcome := range []string{"overflow", "infeasible", "tie"} {
		require.Greater(t, outcomes[outcome], 20, outcome)
	}
}

// modelLike has the tensor sizes of an 8B model and eight types.
func modelLike(t testing.TB, tensors, maxStates int) *Problem {
	r := rand.New(rand.NewPCG(1, 0))
	decisions := make([]Decision, tensors)
	for i := range decisions {
		blocks := []int64{4, 1, 1, 4, 12, 12, 12}[i%7] << 14
		sensitivity := math.Exp(r.NormFloat64())
		decisions[i].Name = fmt.Sprint(i)
		for j, size := range []int64{110, 144, 144, 144, 176, 176, 210, 272} {
			loss := 1e11 * sensitivity * math.Exp2(-float64(size)/16) * (1 + r.Float64()/4)
			cost := Cost{Bytes: blocks * size, Loss: int64(loss), Time: blocks * (size + int64(j*37%90)) / 30}
			decisions[i].Options = append(decisions[i].Options, Option{fmt.Sprint(j), cost})
		}
	}
	p, err := New(decisions, maxStates)
	require.NoError(t, err)
	return p
}

func TestBestLiesOnTheFrontierOfALargerProblem(t *testing.T) {
	p := modelLike(t, 21, 1<<20)
	least := p.MinCost()
	for _, time := range []int64{Unlimited, least.Time * 3 / 2} {
		limits := Limits{Bytes: least.Bytes * 3 / 2, Time: time}
		frontier, err := p.Frontier(t.Context(), limits)
		require.NoError(t, err)
		best, err := p.Best(t.Context(), limits)
		require.NoError(t, err)
		byLoss := func(a, b Cost) int { return cmp.Compare(a.Loss, b.Loss) }
		require.Equal(t, slices.MinFunc(frontier, byLoss), best.Cost)
	}
}

func TestTooManyStatesIsAnErrorWithCounts(t *testing.T) {
	_, err := modelLike(t, 400, 1000).Frontier(t.Context(), Limits{Bytes: Unlimited, Time: Unlimited - 1})
	var states *StatesError
	require.ErrorAs(t, err, &states)
	require.Greater(t, states.States, 1000)
	require.ErrorContains(t, err, "of 400 decisions, over the limit of 1000")
}

func TestMalformedProblems(t *testing.T) {
	one := []Option{{Name: "a"}}
	for message, decisions := range map[string][]Decision{
		"listed twice": {{"x", one}, {"x", one}},
		"no options":   {{"x", nil}},
		"repeated":     {{"x", append(one, one...)}},
		"negative":     {{"x", []Option{{"a", Cost{Loss: -1}}}}},
	} {
		_, err := New(decisions, 10)
		require.ErrorContains(t, err, message)
	}
}

func BenchmarkSearch400x8(b *testing.B) {
	p := modelLike(b, 400, 1<<20)
	least := p.MinCost()
	for name, time := range map[string]int64{"best": Unlimited, "best-timed": least.Time * 3 / 2} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				_, err := p.Best(b.Context(), Limits{Bytes: least.Bytes * 3 / 2, Time: time})
				require.NoError(b, err)
			}
		})
	}
	b.Run("frontier", func(b *testing.B) {
		for b.Loop() {
			_, err := p.Frontier(b.Context(), Limits{Bytes: Unlimited, Time: Unlimited})
			require.NoError(b, err)
		}
	})
}
