// Package pareto solves the multiple-choice knapsack problem exactly: one option for each decision,
// judged by the sums of their bytes, loss and time.
package pareto

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
)

var (
	// ErrInfeasible means that no combination of options keeps within the limits.
	ErrInfeasible = errors.New("no combination fits the limits")
	// ErrOverflow means that some combination's cost does not fit in 63 bits.
	ErrOverflow = errors.New("costs overflow when summed")
)

// Unlimited is a limit that every sum meets.
const Unlimited = math.MaxInt64

// Cost is what an option, or a combination of them, adds up to. Integers make sums independent of their
// order.
type Cost struct {
	Bytes, Loss, Time int64
	// Extra is summed too, but only breaks ties.
	Extra int64
}

// Add returns the sum of two costs.
func (c Cost) Add(d Cost) Cost {
	return Cost{
		Bytes: c.Bytes + d.Bytes,
		Loss:  c.Loss + d.Loss,
		Time:  c.Time + d.Time,
		Extra: c.Extra + d.Extra,
	}
}

// before orders costs by bytes, loss, time and extra, so that none is dominated by a later one.
func (c *Cost) before(d *Cost) bool {
	switch {
	case c.Bytes != d.Bytes:
		return c.Bytes < d.Bytes
	case c.Loss != d.Loss:
		return c.Loss < d.Loss
	case c.Time != d.Time:
		return c.Time < d.Time
	}
	return c.Extra < d.Extra
}

// Option is one way to settle a decision.
type Option struct {
	Name string
	Cost
}

// Decision is a choice of exactly one option.
type Decision struct {
	Name    string
	Options []Option
}

// StatesError reports a search that needed more states than it was allowed.
type StatesError struct {
	States, MaxStates  int
	Settled, Decisions int
}

func (e *StatesError) Error() string {
	return fmt.Sprintf("the frontier has %d states after %d of %d decisions, over the limit of %d",
		e.States, e.Settled, e.Decisions, e.MaxStates)
}

// Problem is a checked set of decisions in canonical order.
type Problem struct {
	decisions []Decision
	maxStates int
}

// New checks the decisions, whose order and that of their options has no effect on any result.
// A search that has to hold more than maxStates partial combinations fails with a *StatesError.
func New(decisions []Decision, maxStates int) (*Problem, error) {
	// Ties go to the first option of the decision settled last, hence the descending order.
	decisions = slices.Clone(decisions)
	slices.SortFunc(decisions, func(a, b Decision) int { return cmp.Compare(b.Name, a.Name) })
	var worst Cost
	for i := range decisions {
		d := &decisions[i]
		if i > 0 && d.Name == decisions[i-1].Name {
			return nil, fmt.Errorf("%q is listed twice", d.Name)
		}
		d.Options = slices.Clone(d.Options)
		slices.SortFunc(d.Options, func(a, b Option) int { return cmp.Compare(a.Name, b.Name) })
		highest, err := d.highest()
		if err != nil {
			return nil, err
		}
		worst = worst.Add(highest)
		if worst.negative() { // wrapped around
			return nil, ErrOverflow
		}
	}
	return &Problem{decisions: decisions, maxStates: maxStates}, nil
}

func (c Cost) negative() bool { return min(c.Bytes, c.Loss, c.Time, c.Extra) < 0 }

// highest checks the sorted options and returns the maximum on each axis.
func (d *Decision) highest() (Cost, error) {
	var h Cost
	if len(d.Options) == 0 {
		return h, fmt.Errorf("%q has no options", d.Name)
	}
	for i, o := range d.Options {
		if o.negative() || (i > 0 && o.Name == d.Options[i-1].Name) {
			return h, fmt.Errorf("option %q of %q is repeated or has a negative cost", o.Name, d.Name)
		}
		h.Bytes = max(h.Bytes, o.Bytes)
		h.Loss = max(h.Loss, o.Loss)
		h.Time = max(h.Time, o.Time)
		h.Extra = max(h.Extra, o.Extra)
	}
	return h, nil
}

// lowest returns the minimum on each axis that can be limited.
func (d *Decision) lowest() Cost {
	l := Cost{Bytes: Unlimited, Time: Unlimited}
	for _, o := range d.Options {
		l.Bytes = min(l.Bytes, o.Bytes)
		l.Time = min(l.Time, o.Time)
	}
	return l
}

// MinCost returns the least Bytes of any combination, and the least Time of any.
func (p *Problem) MinCost() Cost {
	var sum Cost
	for _, d := range p.decisions {
		sum = sum.Add(d.lowest())
	}
	return sum
}
