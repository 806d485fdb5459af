package verify

import (
	"fmt"
	"math"
	"slices"

	"prism"
)

const (
	// stateSlab is the number of value dimensions that a state keeps side by side.
	stateSlab    = 64
	deltaEpsilon = 1e-6
)

// deltaStyle is the size and the values of a delta-rule problem.
type deltaStyle struct {
	rows     span // the range to draw from
	rates    []float32
	keys     filler
	gates    filler
	poisoned bool
}

func deltaKernel(name string, chunkwise bool) kernel {
	with := func(s deltaStyle) func(*draw) *problem {
		return func(d *draw) *problem { return deltaProblem(d, s, chunkwise) }
	}
	short, long, usual := span{1, 24}, span{60, 140}, []float32{-0.003, -0.1, -1}
	return kernel{name: name, generators: []generator{
		{"shapes", 12, with(deltaStyle{short, usual, gaussian, gaussian, false})},
		{"chunks", 4, with(deltaStyle{long, usual, gaussian, gaussian, false})},
		{"no-decay", 2, with(deltaStyle{long, []float32{0}, gaussian, gaussian, false})},
		{"strong-decay", 2, with(deltaStyle{long, []float32{-8, -100, -1e6}, gaussian, gaussian, false})},
		{"one-key", 2, with(deltaStyle{long, usual, saturating, filler(gaussian).times(10), false})},
		{"extreme", 3, with(deltaStyle{short, usual, extreme, filler(gaussian).times(0, 15, 200), false})},
		{"non-finite", 5, with(deltaStyle{short, usual, gaussian, gaussian, true})},
	}}
}

// delta holds the inputs of the gated delta rule.
type delta struct {
	queries, keys, values, alpha, beta, rate, bias *operand
}

func newDelta(d *draw, s deltaStyle, rows, keyHeads, heads, keySize, valueSize int) *delta {
	return &delta{
		queries: d.rows("queries", rows, keyHeads, keySize, s.keys),
		keys:    d.rows("keys", rows, keyHeads, keySize, s.keys),
		values:  d.rows("values", rows, heads, valueSize, gaussian),
		alpha:   d.rows("alpha", rows, 1, heads, s.gates),
		beta:    d.rows("beta", rows, 1, heads, s.gates),
		bias:    d.vector("decay bias", heads, gaussian),
		rate: d.vector("decay rate", heads, func(d *draw, _ int, rates []float32) {
			for i := range rates {
				rates[i] = s.rates[(d.number+i)%len(s.rates)]
			}
		}),
	}
}

func (in *delta) args(t *trial, chunkwise bool) prism.Delta {
	return prism.Delta{
		Queries: t.rows(in.queries), Keys: t.rows(in.keys), Values: t.rows(in.values), Alpha: t.rows(in.alpha), Beta: t.rows(in.beta),
		DecayRate: t.floats(in.rate), DecayBias: t.floats(in.bias), Epsilon: deltaEpsilon, Chunkwise: chunkwise,
	}
}

func deltaProblem(d *draw, s deltaStyle, chunkwise bool) *problem {
	keySize, valueSize := d.length("key-size", 1, inTurn(d, 130, 40)), d.length("value-size", 1, 130)
	keyHeads := d.length("key-heads", 1, 2)
	heads := keyHeads * d.length("sharing", 1, min(3, caseWork/(keyHeads*keySize*valueSize*s.rows.to)))
	spans, rows := sequenceRows(d, s.rows.from, s.rows.to)
	in, output := newDelta(d, s, rows, keyHeads, heads, keySize, valueSize), d.rows("output", rows, heads, valueSize, nil)
	sequences := carry(d, spans, prism.DeltaStateLen(heads, keySize, valueSize), paddedState(keySize, valueSize))
	if s.poisoned {
		d.poison(inTurn(d, in.queries, in.keys, in.values, in.alpha, in.beta), spans[0].from+d.index(spans[0].count()))
	}
	for _, sequence := range sequences {
		start := sequence.start()
		for head := range heads {
			in.expect(output, sequence, start, head)
		}
	}
	if s.poisoned {
		output.excuse(spans[0]) // a chunk's earlier rows meet its later ones with weights of zero
		sequences[0].after.excuse(span{0, 1})
	}
	p := inBatches(rows, func(t *trial, batch span) {
		t.DeltaRule(t.rows(output), in.args(t, chunkwise), t.recurrences(sequences, batch))
	})
	p.batchesRound = chunkwise
	return p
}

// paddedState has zeros where the last slab of a head has no value dimension. They must stay zeros.
func paddedState(keySize, valueSize int) filler {
	slabs := (valueSize + stateSlab - 1) / stateSlab
	return func(d *draw, row int, state []float32) {
		gaussian(d, row, state)
		for i := range state {
			if i/(keySize*stateSlab)%slabs*stateSlab+i%stateSlab >= valueSize {
				state[i] = 0
			}
		}
	}
}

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
	logDecay := float64(in.rate.values[head]) * (max(alpha, 0) + math.Log1p(math.Exp(-math.Abs(alpha))))
	return deltaStep{
		query: direction(in.queries, 1/math.Sqrt(float64(in.keys.width))), key: direction(in.keys, 1), values: in.values.at(row, head),
		decay: math.Exp(logDecay), rate: sigmoid(in.beta.at(row, 0)[head]), decayError: -logDecay * (math.Abs(alpha) + 6) * unit,
	}
}

// expect follows one head. Each value dimension has its own vector of the state, which a step never stretches, so the
// length of its error grows by at most one step's rounding.
func (in *delta) expect(output *operand, s carried, start []float64, head int) {
	var steps []deltaStep
	for row := s.rows.from; row < s.rows.to; row++ {
		steps = append(steps, in.step(row, head))
	}
	size, slabs := in.keys.width, (in.values.width+stateSlab-1)/stateSlab
	rounding := float64(size+32) * unit
	wantState, stateBound := s.after.expect(0, 0)
	for column := range slabs * stateSlab {
		first := (head*slabs+column/stateSlab)*size*stateSlab + column%stateSlab
		state, drift := make([]float64, size), 0.0
		for i := range state {
			state[i] = start[first+i*stateSlab]
		}
		for i := 0; column < in.values.width && i < len(steps); i++ {
			step := &steps[i]
			kept := step.decay * math.Sqrt(dot(state, state))
			update := step.rate * (step.values[column] - step.decay*dot(state, step.key))
			for j, key := range step.key {
				state[j] = step.decay*state[j] + update*key
			}
			drift = step.decay*drift + kept*step.decayError + rounding*(kept+step.rate*math.Abs(step.values[column])) + float64(size)*flushed
			want, bound := output.expect(s.rows.from+i, head)
			want[column], bound[column] = dot(state, step.query), 2*drift*math.Sqrt(dot(step.query, step.query))+float64(size)*flushed
		}
		for i := range state {
			wantState[first+i*stateSlab], stateBound[first+i*stateSlab] = state[i], drift
		}
	}
}

const (
	agreementTokens = 4096
	agreementLimit  = 1e-4
)

// agreementKernel compares the two forms over a long sequence, on heads of the published size.
func agreementKernel() kernel {
	return kernel{name: "delta-agreement", generators: []generator{{"long", 1, func(d *draw) *problem {
		const size = 128
		s := deltaStyle{rates: []float32{0, -0.02}, keys: gaussian, gates: gaussian}
		in := newDelta(d, s, agreementTokens, 1, len(s.rates), size, size)
		return &problem{schedules: []schedule{{2, whole}}, run: func(t *trial) error {
			outputs, state := in.runAll(t, false)
			chunkOutputs, chunkState := in.runAll(t, true)
			differences := []float64{relativeRMS(chunkOutputs, outputs), relativeRMS(chunkState, state)}
			t.note = fmt.Sprintf("after %d tokens, outputs differ by %.1e and states by %.1e", agreementTokens, differences[0], differences[1])
			if !(slices.Max(differences) <= agreementLimit) {
				return fmt.Errorf("%s; the limit is %g", t.note, agreementLimit)
			}
			return nil
		}}
	}}}}
}

func (in *delta) runAll(t *trial, chunkwise bool) (outputs, state []float32) {
	v := in.values
	outputs, state = prism.Floats(t.junk(4*len(v.values))), prism.Floats(t.junk(4*prism.DeltaStateLen(v.heads, in.keys.width, v.width)))
	rows := prism.NewRows(outputs, v.count, v.heads*v.width).Heads(v.width)
	t.DeltaRule(rows, in.args(t, chunkwise), []prism.Recurrence{{After: state, RowCount: v.count}})
	return outputs, state
}

func relativeRMS(values, reference []float32) float64 {
	var wrong, power float64
	for i, want := range reference {
		difference := float64(values[i] - want)
		wrong, power = wrong+difference*difference, power+float64(want)*float64(want)
	}
	return math.Sqrt(wrong / power)
}
