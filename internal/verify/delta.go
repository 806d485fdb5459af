package verify

import (
	"fmt"
	"math"

	"prism"
)

const (
	// stateSlab is the number of value dimensions that a state keeps side by side.
	stateSlab    = 64
	deltaEpsilon = 1e-6
)

// deltaStyle is the size and the values of a delta-rule problem.
type deltaStyle struct {
	rows     span      // the range to draw from
	rates    []float32 // of decay, for one head after another
	keys     filler    // and queries; gaussian unless set
	gates    filler    // likewise
	poisoned bool
}

func deltaKernel(name string, chunkwise bool) kernel {
	short := span{from: 1, to: 24}
	long := span{from: 60, to: 140}
	usual := []float32{-0.003, -0.1, -1}
	normal := filler(gaussian)
	k := kernel{name: name}
	add := func(name string, cases int, s deltaStyle) {
		build := func(d *draw) *problem { return deltaProblem(d, s, chunkwise) }
		k.generators = append(k.generators, generator{name: name, cases: cases, make: build})
	}
	add("shapes", 12, deltaStyle{rows: short, rates: usual})
	add("chunks", 4, deltaStyle{rows: long, rates: usual})
	add("no-decay", 2, deltaStyle{rows: long, rates: []float32{0}})
	add("strong-decay", 2, deltaStyle{rows: long, rates: []float32{-8, -100, -1e6}})
	add("one-key", 2, deltaStyle{rows: long, rates: usual, keys: saturating, gates: normal.times(10)})
	add("extreme", 3, deltaStyle{rows: short, rates: usual, keys: extreme, gates: normal.times(0, 15, 200)})
	add("non-finite", 5, deltaStyle{rows: short, rates: usual, poisoned: true})
	return k
}

// delta holds the inputs of the gated delta rule.
type delta struct {
	queries, keys, values, alpha, beta, rate, bias *operand
}

func newDelta(d *draw, s deltaStyle, rows, keyHeads, heads, keySize, valueSize int) *delta {
	if s.keys == nil {
		s.keys = gaussian
	}
	if s.gates == nil {
		s.gates = gaussian
	}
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
		Queries:   t.rows(in.queries),
		Keys:      t.rows(in.keys),
		Values:    t.rows(in.values),
		Alpha:     t.rows(in.alpha),
		Beta:      t.rows(in.beta),
		DecayRate: t.floats(in.rate),
		DecayBias: t.floats(in.bias),
		Epsilon:   deltaEpsilon,
		Chunkwise: chunkwise,
	}
}

func deltaProblem(d *draw, s deltaStyle, chunkwise bool) *problem {
	keySize := d.length("key-size", 1, inTurn(d, 130, 40))
	valueSize := d.length("value-size", 1, 130)
	keyHeads := d.length("key-heads", 1, 2)
	heads := keyHeads * d.length("sharing", 1, min(3, caseWork/(keyHeads*keySize*valueSize*s.rows.to)))
	spans, rows := sequenceRows(d, s.rows.from, s.rows.to)
	in := newDelta(d, s, rows, keyHeads, heads, keySize, valueSize)
	output := d.rows("output", rows, heads, valueSize, nil)
	stateLen := prism.DeltaStateLen(heads, keySize, valueSize)
	sequences := carry(d, spans, stateLen, paddedState(keySize, valueSize))
	if s.poisoned {
		victim := inTurn(d, in.queries, in.keys, in.values, in.alpha, in.beta)
		d.poison(victim, spans[0].from+d.index(spans[0].count()))
	}
	for _, sequence := range sequences {
		start := sequence.start()
		for head := range heads {
			in.expect(output, sequence, start, head)
		}
	}
	if s.poisoned {
		output.excuse(spans[0]) // a chunk's earlier rows meet its later ones with weights of zero
		sequences[0].after.excuse(span{from: 0, to: 1})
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
			slab := i / (keySize * stateSlab) % slabs
			if column := slab*stateSlab + i%stateSlab; column >= valueSize {
				state[i] = 0
			}
		}
	}
}

const (
	agreementTokens = 4096
	agreementLimit  = 1e-4
)

// agreementKernel compares the two forms over a long sequence, on heads of the published size.
func agreementKernel() kernel {
	return kernel{name: "delta-agreement", generators: []generator{{name: "long", cases: 1, make: agreement}}}
}

func agreement(d *draw) *problem {
	const size = 128
	s := deltaStyle{rates: []float32{0, -0.02}}
	in := newDelta(d, s, agreementTokens, 1, len(s.rates), size, size)
	return &problem{schedules: []schedule{{threads: 2, batching: whole}}, run: func(t *trial) error {
		outputs, state := in.runAll(t, false)
		chunkOutputs, chunkState := in.runAll(t, true)
		outputGap := relativeRMS(chunkOutputs, outputs)
		stateGap := relativeRMS(chunkState, state)
		t.note = fmt.Sprintf("after %d tokens, outputs differ by %.1e and states by %.1e",
			agreementTokens, outputGap, stateGap)
		if max(outputGap, stateGap) <= agreementLimit { // not if either is NaN
			return nil
		}
		return fmt.Errorf("%s; the limit is %g", t.note, agreementLimit)
	}}
}

func (in *delta) runAll(t *trial, chunkwise bool) (outputs, state []float32) {
	v := in.values
	outputs = prism.Floats(t.junk(4 * len(v.values)))
	state = prism.Floats(t.junk(4 * prism.DeltaStateLen(v.heads, in.keys.width, v.width)))
	rows := prism.NewRows(outputs, v.count, v.heads*v.width).Heads(v.width)
	t.DeltaRule(rows, in.args(t, chunkwise), []prism.Recurrence{{After: state, RowCount: v.count}})
	return outputs, state
}

func relativeRMS(values, reference []float32) float64 {
	var wrong, power float64
	for i, want := range reference {
		difference := float64(values[i] - want)
		wrong += difference * difference
		power += float64(want) * float64(want)
	}
	return math.Sqrt(wrong / power)
}
