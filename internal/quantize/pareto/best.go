package pareto

import (
	"context"
	"math"
	"slices"
)

// Solution is a combination and its cost.
type Solution struct {
	Cost
	// Choices maps each decision's name to its option's.
	Choices map[string]string
}

// Best returns the combination within the limits that has the least Loss. Ties go to the least Bytes, then
// Time, then Extra, then to the option whose name sorts first in the first decision, by name, that differs.
func (p *Problem) Best(ctx context.Context, limits Limits) (Solution, error) {
	// Two axes are far cheaper than three, and enough unless the time limit binds.
	best, err := p.search(ctx, Limits{Bytes: limits.Bytes, Time: Unlimited})
	if err != nil || best.Time <= limits.Time {
		return best, err
	}
	least, err := p.MinTime(ctx, limits.Bytes)
	if err != nil {
		return Solution{}, err
	}
	if least > limits.Time {
		return Solution{}, ErrInfeasible
	}
	return p.search(ctx, limits)
}

// MinTime returns the least Time of the combinations that fit in bytes.
func (p *Problem) MinTime(ctx context.Context, bytes int64) (int64, error) {
	// The search minimises loss, so time takes its place.
	swapped := Problem{decisions: slices.Clone(p.decisions), maxStates: p.maxStates}
	for i, d := range p.decisions {
		options := make([]Option, len(d.Options))
		for j, o := range d.Options {
			options[j] = Option{Name: o.Name, Cost: Cost{Bytes: o.Bytes, Loss: o.Time}}
		}
		swapped.decisions[i].Options = options
	}
	best, err := swapped.search(ctx, Limits{Bytes: bytes, Time: Unlimited})
	return best.Loss, err
}

// search sweeps only the states that could end within some slack of the lower bound on loss,
// and widens the slack until the best combination found is inside it, and so is the best of all.
func (p *Problem) search(ctx context.Context, limits Limits) (Solution, error) {
	if least := p.MinCost(); least.Bytes > limits.Bytes || least.Time > limits.Time {
		return Solution{}, ErrInfeasible
	}
	b := newBound(p.decisions, limits)
	for {
		b.dropped = false
		states, err := (&sweep{Problem: p, limits: limits, bound: b}).run(ctx)
		if err != nil {
			return Solution{}, err
		}
		best := withMinLoss(states)
		gap := math.Inf(1)
		if best != nil {
			gap = float64(best.Loss) - b.floor
		}
		// A sweep that dropped nothing has seen every combination.
		if best == nil && !b.dropped {
			return Solution{}, ErrInfeasible
		}
		if gap <= b.slack || !b.dropped {
			return p.solution(best), nil
		}
		b.slack = min(2*b.slack, gap)
	}
}

func withMinLoss(states []state) *state {
	var best *state
	for i := range states {
		if best == nil || states[i].Loss < best.Loss {
			best = &states[i]
		}
	}
	return best
}

func (p *Problem) solution(s *state) Solution {
	choices := make(map[string]string, len(p.decisions))
	link := s.last.earlier
	for _, d := range slices.Backward(p.decisions) {
		choices[d.Name] = d.Options[link.option].Name
		link = link.earlier
	}
	return Solution{Cost: s.Cost, Choices: choices}
}

// bound is a Lagrangian relaxation. Put a price, in loss, on bytes and time: then a combination within the
// limits has a loss of at least floor, plus whatever its options cost beyond each decision's cheapest at
// those prices. That holds for any prices; good ones only make the search faster.
type bound struct {
	perByte, perTime float64
	cheapest         []float64 // running sum, over the decisions, of the cheapest priced option
	floor            float64
	slack            float64 // how far above floor a combination may end
	margin           float64 // covers floating-point rounding, so that no state is dropped wrongly
	dropped          bool    // some state was outside the slack
}

func newBound(decisions []Decision, limits Limits) *bound {
	b := &bound{cheapest: make([]float64, len(decisions))}
	priceBytes := func() {
		b.perByte = lowestPrice(func(price float64) bool {
			b.perByte = price
			return b.relax(decisions).Bytes <= limits.Bytes
		})
	}
	// Each price of time that is tried gets its own price of bytes, and so does the final one.
	b.perTime = lowestPrice(func(price float64) bool {
		b.perTime = price
		priceBytes()
		return b.relax(decisions).Time <= limits.Time
	})
	priceBytes()
	total := b.price(b.relax(decisions))
	allowance := b.price(Cost{Bytes: limits.Bytes, Time: limits.Time})
	b.floor = total - allowance
	b.margin = 1e-10 * (total + allowance)
	b.slack = max(1, b.margin, 1e-7*total)
	return b
}

// lowestPrice bisects for the least price that is enough, on a logarithmic scale.
func lowestPrice(enough func(price float64) bool) float64 {
	if enough(0) {
		return 0
	}
	low, high := -64.0, 64.0
	for range 32 {
		middle := (low + high) / 2
		if enough(math.Exp2(middle)) {
			high = middle
		} else {
			low = middle
		}
	}
	return math.Exp2(high)
}

func (b *bound) price(c Cost) float64 {
	return float64(c.Loss) + b.perByte*float64(c.Bytes) + b.perTime*float64(c.Time)
}

// relax takes the cheapest option of every decision at the current prices, and returns their sum.
func (b *bound) relax(decisions []Decision) Cost {
	var sum Cost
	for i, d := range decisions {
		cheapest := 0
		lowest := math.Inf(1)
		for j := range d.Options {
			if price := b.price(d.Options[j].Cost); price < lowest {
				cheapest = j
				lowest = price
			}
		}
		sum = sum.Add(d.Options[cheapest].Cost)
		b.cheapest[i] = b.price(sum)
	}
	return sum
}

// admits reports whether a state that has settled decisions up to the given one is within the slack.
func (b *bound) admits(c Cost, decision int) bool {
	within := b.price(c)-b.cheapest[decision] <= b.slack+b.margin
	b.dropped = b.dropped || !within
	return within
}
