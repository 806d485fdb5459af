package quantize

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/dustin/go-humanize"

	"prism/gguf"
	"prism/internal/quantize/pareto"
)

const (
	// DefaultMaxStates keeps a search under about a gigabyte.
	DefaultMaxStates = 1_000_000
	// Losses and times are whole trillionths of a nat and of a second, so that their sums are exact.
	unitsPerOne = 1e12
)

// Goal says what a plan must achieve. Zero fields ask nothing.
type Goal struct {
	// Budget is the most bytes that the whole file may have.
	Budget int64
	// MinDecode is the least predicted decoding speed, in tokens a second.
	MinDecode float64
	// MaxStates is the most partial plans that the search may hold. The default is DefaultMaxStates.
	MaxStates int
}

// Prediction is what the measurements say of a plan. Speeds count the matrix products only.
type Prediction struct {
	Bytes   int64   `json:"bytes"`
	KL      float64 `json:"kl"`
	Prefill float64 `json:"prefill_tokens_per_second"`
	Decode  float64 `json:"decode_tokens_per_second"`
}

func predictionOf(c pareto.Cost) Prediction {
	return Prediction{
		Bytes:   c.Bytes,
		KL:      float64(c.Loss) / unitsPerOne,
		Prefill: unitsPerOne / float64(max(c.Extra, 1)),
		Decode:  unitsPerOne / float64(max(c.Time, 1)),
	}
}

// CheckBudget fails, giving the smallest possible size, if no plan fits. It needs no measurements.
func (s *Source) CheckBudget(budget int64) error {
	if err := s.checkPrecision(); err != nil {
		return err
	}
	plan := Plan{}
	for _, t := range s.file.Tensors {
		plan[t.Name] = s.choices(t)[0]
	}
	smallest, err := s.Size(plan)
	if err == nil && budget < smallest {
		err = fmt.Errorf("a budget of %d bytes is too small: the smallest possible file is %d bytes (%s)",
			budget, smallest, humanize.Bytes(uint64(smallest)))
	}
	return err
}

// Search returns the plan with the least predicted divergence among those that meet the goal.
func (s *Source) Search(ctx context.Context, m *Measurements, goal Goal) (Plan, error) {
	problem, limits, err := s.problem(ctx, m, goal)
	if err != nil {
		return nil, err
	}
	best, err := problem.Best(ctx, limits)
	if err != nil {
		return nil, explain(err)
	}
	plan := planOf(s.file)
	for name := range plan {
		plan[name], err = gguf.ParseType(best.Choices[name])
		if err != nil {
			return nil, err
		}
	}
	return plan, nil
}

// Frontier returns, by rising size, the plans that meet the goal and that no other beats in both size and
// divergence. With a speed floor, decoding speed is a third way to be better.
func (s *Source) Frontier(ctx context.Context, m *Measurements, goal Goal) ([]Prediction, error) {
	problem, limits, err := s.problem(ctx, m, goal)
	if err != nil {
		return nil, err
	}
	costs, err := problem.Frontier(ctx, limits)
	if err != nil {
		return nil, explain(err)
	}
	points := make([]Prediction, len(costs))
	for i, c := range costs {
		points[i] = predictionOf(c)
	}
	return points, nil
}

// Overview thins a frontier to the best plans under at most n budgets, which rise by equal factors.
func Overview(frontier []Prediction, n int) []Prediction {
	smallest := float64(frontier[0].Bytes)
	largest := float64(frontier[len(frontier)-1].Bytes)
	var picked []Prediction
	best := frontier[0]
	for i := range n {
		budget := int64(math.Round(smallest * math.Pow(largest/smallest, float64(i)/float64(n-1))))
		for ; len(frontier) > 0 && frontier[0].Bytes <= budget; frontier = frontier[1:] {
			if frontier[0].KL < best.KL {
				best = frontier[0]
			}
		}
		picked = append(picked, best)
	}
	return slices.Compact(picked)
}

func explain(err error) error {
	if _, ok := errors.AsType[*pareto.StatesError](err); ok {
		return fmt.Errorf("%w; raise --max-states, "+
			"or narrow the search with a smaller --budget or a higher --min-decode", err)
	}
	return err
}

// problem states the search, and fails if nothing meets the goal.
func (s *Source) problem(
	ctx context.Context, m *Measurements, goal Goal,
) (*pareto.Problem, pareto.Limits, error) {
	limits := pareto.Limits{Bytes: cmp.Or(goal.Budget, pareto.Unlimited), Time: pareto.Unlimited}
	if err := s.CheckBudget(limits.Bytes); err != nil {
		return nil, limits, err
	}
	decisions, err := s.decisions(m)
	if err != nil {
		return nil, limits, err
	}
	problem, err := pareto.New(decisions, cmp.Or(goal.MaxStates, DefaultMaxStates))
	if err != nil || !(goal.MinDecode > 0) {
		return problem, limits, err
	}
	limits.Time = int64(min(unitsPerOne/goal.MinDecode, 1<<62))
	fastest, err := problem.MinTime(ctx, limits.Bytes)
	if err == nil && fastest > limits.Time {
		err = fmt.Errorf("no plan decodes %g tokens a second here: "+
			"the fastest that fits is predicted to reach %.4g",
			goal.MinDecode, unitsPerOne/float64(fastest))
	}
	return problem, limits, explain(err)
}

// decisions has an entry for each tensor, padding included. The first one also pays for the header.
func (s *Source) decisions(m *Measurements) ([]pareto.Decision, error) {
	alignment, err := gguf.GetOr(s.file.Metadata, "general.alignment", 32)
	if err != nil {
		return nil, err
	}
	padded := func(t gguf.Tensor) int64 {
		return (t.Size() + int64(alignment) - 1) / int64(alignment) * int64(alignment)
	}
	header, err := s.Size(planOf(s.file))
	if err != nil {
		return nil, err
	}
	for _, t := range s.file.Tensors {
		header -= padded(t)
	}
	decisions := make([]pareto.Decision, len(s.file.Tensors))
	for i, t := range s.file.Tensors {
		decisions[i].Name = t.Name
		for _, typ := range s.choices(t) {
			cost := s.cost(m, t, typ)
			cost.Bytes = header + padded(gguf.Tensor{Type: typ, Shape: t.Shape})
			option := pareto.Option{Name: typ.String(), Cost: cost}
			decisions[i].Options = append(decisions[i].Options, option)
		}
		header = 0
	}
	return decisions, nil
}
