package verify

import "math"

// deltaStep is one token's inputs to one head.
type deltaStep struct {
	query, key, values []float64
	decay, rate        float64
	decayError         float64 // relative
}

func (in *delta) step(row, head int) deltaStep {
	direction := func(o *operand, length float64) []float64 {
		x := o.at(row, head%o.heads)
		factor := length / math.Sqrt(dot(x, x)+deltaEpsilon)
		for i := range x {
			x[i] *= factor
		}
		return x
	}
	alpha := in.alpha.at(row, 0)[head] + float64(in.bias.values[head])
	softplus := max(alpha, 0) + math.Log1p(math.Exp(-math.Abs(alpha)))
	logDecay := float64(in.rate.values[head]) * softplus
	return deltaStep{
		query:      direction(in.queries, 1/math.Sqrt(float64(in.keys.width))),
		key:        direction(in.keys, 1),
		values:     in.values.at(row, head),
		decay:      math.Exp(logDecay),
		rate:       sigmoid(in.beta.at(row, 0)[head]),
		decayError: -logDecay * (math.Abs(alpha) + 6) * unit,
	}
}

// A stateColumn is the vector of a head's state that belongs to one value dimension. A step never stretches
// it, so the length of its error grows by at most one step's rounding.
type stateColumn struct {
	values []float64
	drift  float64 // bounds the length of the error
}

// advance takes one step towards value, and returns the output and a bound on its error.
func (c *stateColumn) advance(step *deltaStep, value float64) (output, bound float64) {
	kept := step.decay * math.Sqrt(dot(c.values, c.values))
	update := step.rate * (value - step.decay*dot(c.values, step.key))
	for i, key := range step.key {
		c.values[i] = step.decay*c.values[i] + update*key
	}
	size := float64(len(c.values))
	rounding := (size + 32) * unit * (kept + step.rate*math.Abs(value))
	c.drift = step.decay*c.drift + kept*step.decayError + rounding + size*flushed
	return dot(c.values, step.query), 2*c.drift*math.Sqrt(dot(step.query, step.query)) + size*flushed
}

// expect follows one head through a sequence that begins with the state start.
func (in *delta) expect(output *operand, s carried, start []float64, head int) {
	var steps []deltaStep
	for row := s.rows.from; row < s.rows.to; row++ {
		steps = append(steps, in.step(row, head))
	}
	size := in.keys.width
	slabs := (in.values.width + stateSlab - 1) / stateSlab
	wantState, stateBound := s.after.expect(0, 0)
	for column := range slabs * stateSlab {
		first := (head*slabs+column/stateSlab)*size*stateSlab + column%stateSlab
		state := stateColumn{values: make([]float64, size)}
		for i := range size {
			state.values[i] = start[first+i*stateSlab]
		}
		if column < in.values.width { // The others are padding, which must not change.
			for i := range steps {
				want, bound := output.expect(s.rows.from+i, head)
				want[column], bound[column] = state.advance(&steps[i], steps[i].values[column])
			}
		}
		for i, value := range state.values {
			wantState[first+i*stateSlab] = value
			stateBound[first+i*stateSlab] = state.drift
		}
	}
}
