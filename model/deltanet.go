package model

import "prism"

// deltaNet is Gated DeltaNet: a causal convolution and a recurrence, both with a state of fixed size.
type deltaNet struct {
	DeltaNet
	epsilon                    float32
	qkv, gate, alpha, beta     *linear
	taps, decayRate, decayBias *vector
	norm                       *vector
}

func (b *binder) deltaNet(prefix string) *deltaNet {
	shape := b.DeltaNet
	d := &deltaNet{
		DeltaNet:  shape,
		epsilon:   b.Epsilon,
		qkv:       b.linear(prefix+"attn_qkv", b.Width, shape.channels()),
		gate:      b.linear(prefix+"attn_gate", b.Width, shape.valueWidth()),
		alpha:     b.linear(prefix+"ssm_alpha", b.Width, shape.ValueHeads),
		beta:      b.linear(prefix+"ssm_beta", b.Width, shape.ValueHeads),
		taps:      b.vector(prefix+"ssm_conv1d.weight", shape.Taps, shape.channels()),
		decayRate: b.vector(prefix+"ssm_a", shape.ValueHeads),
		decayBias: b.vector(prefix+"ssm_dt.bias", shape.ValueHeads),
		norm:      b.vector(prefix+"ssm_norm.weight", shape.HeadSize),
	}
	d.taps.transposed = true
	return d
}

// inputWidth is the width of a row that holds all that the recurrence learns of a token.
func (d DeltaNet) inputWidth() int { return alignFloats(d.channels() + 2*d.ValueHeads) }

func (d DeltaNet) splitInputs(inputs prism.Rows) (qkv, alpha, beta prism.Rows) {
	a, b := d.channels(), d.channels()+d.ValueHeads
	return inputs.Columns(0, a), inputs.Columns(a, b), inputs.Columns(b, b+d.ValueHeads)
}

func (d *deltaNet) forward(s *step, normed prism.Rows, slot int) prism.Rows {
	inputs, gate := s.rows(d.inputWidth()), s.rows(d.valueWidth())
	qkv, alpha, beta := d.splitInputs(inputs)
	s.project(normed, into{d.qkv, qkv}, into{d.gate, gate}, into{d.alpha, alpha}, into{d.beta, beta})

	convolved, mixed := s.rows(d.channels()), s.rows(d.valueWidth())
	rows := recurrenceRows{inputs, convolved, mixed}
	for _, g := range s.segments {
		for _, leg := range g.state.legs {
			d.recur(s.Runner, rows, slot, leg, g.first+leg.from-g.position)
		}
		g.state.logInputs(slot, inputs.Slice(g.first, g.first+g.rows))
	}

	o := mixed.Heads(d.HeadSize)
	s.RMSNorm(o, o, d.norm.values, d.epsilon)
	s.SiLUGate(mixed, mixed, gate)
	return mixed
}

type recurrenceRows struct{ inputs, convolved, outputs prism.Rows }

// recur carries the layer's state along one leg, whose rows begin at first.
func (d *deltaNet) recur(k *prism.Runner, rows recurrenceRows, slot int, l leg, first int) {
	window := [1]prism.Recurrence{{FirstRow: first, RowCount: l.to - l.from}}
	memory := window
	window[0].Before, memory[0].Before = d.stateIn(l.before, slot)
	window[0].After, memory[0].After = d.stateIn(l.after, slot)

	qkv, alpha, beta := d.splitInputs(rows.inputs)
	k.Convolve(rows.convolved, qkv, prism.NewRows(d.taps.values, d.Taps, d.channels()), window[:])
	keys, values := d.keyWidth(), 2*d.keyWidth()
	k.DeltaRule(rows.outputs.Heads(d.HeadSize), prism.Delta{
		Queries: rows.convolved.Columns(0, keys).Heads(d.HeadSize),
		Keys:    rows.convolved.Columns(keys, values).Heads(d.HeadSize),
		Values:  rows.convolved.Columns(values, d.channels()).Heads(d.HeadSize),
		Alpha:   alpha, Beta: beta, DecayRate: d.decayRate.values, DecayBias: d.decayBias.values,
		Epsilon: d.epsilon, Chunkwise: l.chunkwise,
	}, memory[:])
}

func (d DeltaNet) windowLen() int { return (d.Taps - 1) * d.channels() }
func (d DeltaNet) memoryLen() int { return prism.DeltaStateLen(d.ValueHeads, d.HeadSize, d.HeadSize) }
func (d DeltaNet) stateLen() int  { return d.memoryLen() + alignFloats(d.windowLen()) }

// stateIn finds one layer's convolution window and associative memory in a block. No block is the zero state.
func (d DeltaNet) stateIn(b *block, slot int) (window, memory []float32) {
	if b == nil {
		return nil, nil
	}
	state := prism.Floats(b.data)[slot*d.stateLen():]
	return state[d.memoryLen():][:d.windowLen()], state[:d.memoryLen()]
}
