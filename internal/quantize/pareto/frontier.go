package pareto

import (
	"context"
	"slices"
	"sort"
)

// Limits caps a combination's sums. Time is an axis of the search only when it is not Unlimited.
type Limits struct{ Bytes, Time int64 }

// Frontier returns the costs of all combinations within the limits that no other dominates, by rising Bytes.
func (p *Problem) Frontier(ctx context.Context, limits Limits) ([]Cost, error) {
	s := sweep{Problem: p, limits: limits}
	states, err := s.run(ctx)
	if err != nil {
		return nil, err
	}
	if len(states) == 0 {
		return nil, ErrInfeasible
	}
	costs := make([]Cost, len(states))
	for i := range states {
		costs[i] = states[i].Cost
	}
	return costs, nil
}

// state is a combination of options for the decisions settled so far.
type state struct {
	Cost
	last step
}

// step is a link in a chain of choices. States share the older links.
type step struct {
	option  int
	earlier *step
}

// sweep settles the decisions one by one, and keeps the frontier of the partial combinations.
type sweep struct {
	*Problem
	limits Limits
	// bound, if set, also drops states that cannot lead to a low loss, and makes the rest record their
	// choices.
	bound *bound
	seen  staircase
}

func (s *sweep) run(ctx context.Context) ([]state, error) {
	least := s.MinCost()
	if least.Bytes > s.limits.Bytes || least.Time > s.limits.Time {
		return nil, nil
	}
	// room is what a state may have used if the cheapest options for the rest are still to fit.
	room := Cost{Bytes: s.limits.Bytes - least.Bytes, Time: s.limits.Time - least.Time}
	states := []state{{}}
	var next, extended, spare []state
	for i, d := range s.decisions {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		room = room.Add(d.lowest())
		next = next[:0]
		for option := range d.Options {
			extended = s.extend(extended[:0], states, i, option, room)
			merged := s.merge(spare[:0], next, extended)
			next, spare = merged, next // the two buffers take turns
		}
		if len(next) > s.maxStates {
			return nil, &StatesError{
				States:    len(next),
				MaxStates: s.maxStates,
				Settled:   i + 1,
				Decisions: len(s.decisions),
			}
		}
		if s.bound != nil {
			// Only the survivors' choices are copied to the heap, as the newest links of their chains.
			for j := range next {
				last := next[j].last
				next[j].last.earlier = &last
			}
		}
		states, next = next, states
	}
	return states, nil
}

// extend appends to dst each state that is still worth having with the option added. The order is kept.
func (s *sweep) extend(dst, states []state, decision, option int, room Cost) []state {
	added := s.decisions[decision].Options[option].Cost
	for i := range states {
		cost := states[i].Add(added)
		fits := cost.Bytes <= room.Bytes && cost.Time <= room.Time
		if fits && (s.bound == nil || s.bound.admits(cost, decision)) {
			last := step{option: option, earlier: states[i].last.earlier}
			dst = append(dst, state{Cost: cost, last: last})
		}
	}
	return dst
}

// merge appends the undominated states of two sorted lists to dst. Of equal states, that of a stays.
func (s *sweep) merge(dst, a, b []state) []state {
	s.seen = s.seen[:0]
	timed := s.limits.Time != Unlimited
	for len(a) > 0 || len(b) > 0 {
		var next *state
		if len(a) == 0 || (len(b) > 0 && b[0].before(&a[0].Cost)) {
			next = &b[0]
			b = b[1:]
		} else {
			next = &a[0]
			a = a[1:]
		}
		// Every earlier state has no more bytes, so only the other axes can save this one.
		var undominated bool
		if timed {
			undominated = s.seen.add(next.Cost)
		} else {
			undominated = len(dst) == 0 || next.Loss < dst[len(dst)-1].Loss
		}
		if undominated {
			dst = append(dst, *next)
		}
	}
	return dst
}

// staircase is a frontier of time and loss, by rising time and so by falling loss.
type staircase []corner

type corner struct{ time, loss int64 }

// add inserts c and reports true, unless a corner is at least as good on both axes.
func (s *staircase) add(c Cost) bool {
	corners := *s
	from := sort.Search(len(corners), func(i int) bool { return corners[i].time > c.Time })
	if from > 0 && corners[from-1].loss <= c.Loss {
		return false
	}
	// c replaces the corners that it dominates.
	to := from
	for to < len(corners) && corners[to].loss >= c.Loss {
		to++
	}
	if from > 0 && corners[from-1].time == c.Time {
		from--
	}
	*s = slices.Replace(corners, from, to, corner{time: c.Time, loss: c.Loss})
	return true
}
