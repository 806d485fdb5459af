package forward

import (
	"prism"
	"prism/internal/arch"
	"prism/model/internal/state"
)

// deltaNet is Gated DeltaNet: a causal convolution and a recurrence, both with a state of fixed size.
type deltaNet struct {
	deltaShape
	epsilon                    float32
	qkv, gate, alpha, beta     *linear
	taps, decayRate, decayBias *vector
	norm                       *vector
}

func (b *binder) bindDeltaNet() *deltaNet {
	d := &deltaNet{
		deltaShape: deltaShape{b.weights.Config.DeltaNet},
		epsilon:    b.weights.Config.Epsilon,
		qkv:        b.linear(arch.DeltaQKV),
		gate:       b.linear(arch.DeltaGate),
		alpha:      b.linear(arch.DeltaAlpha),
		beta:       b.linear(arch.DeltaBeta),
		taps:       b.vector(arch.DeltaTaps),
		decayRate:  b.vector(arch.DeltaDecayRate),
		decayBias:  b.vector(arch.DeltaDecayBias),
		norm:       b.vector(arch.DeltaNorm),
	}
	d.taps.transposed = true // the kernel wants a row for each tap
	return d
}

func (d *deltaNet) mix(p *Pass, normed prism.Rows, slot int, _ bool) prism.Rows {
	inputs := p.rows(d.inputWidth())
	gate := p.rows(d.ValueWidth())
	qkv, alpha, beta := d.splitInputs(inputs)
	p.project(normed, into{d.qkv, qkv}, into{d.gate, gate}, into{d.alpha, alpha}, into{d.beta, beta})

	rows := recurrenceRows{inputs: inputs, convolved: p.rows(d.Channels()), outputs: p.rows(d.ValueWidth())}
	for _, part := range p.parts {
		for _, span := range part.plan.Spans {
			d.recur(p.runner, rows, slot, span, part.first+span.From-part.plan.Position)
		}
		part.State.LogInputs(slot, part.of(inputs))
	}

	heads := rows.outputs.Heads(d.HeadSize)
	p.runner.RMSNorm(heads, heads, d.norm.values, d.epsilon)
	p.runner.SiLUGate(rows.outputs, rows.outputs, gate)
	return rows.outputs
}

type recurrenceRows struct{ inputs, convolved, outputs prism.Rows }

// recur carries the layer's state along one span, whose rows begin at first.
func (d *deltaNet) recur(runner *prism.Runner, rows recurrenceRows, slot int, span state.Span, first int) {
	before, after := span.States(slot)
	count := span.To - span.From
	window := prism.Recurrence{
		Before: d.window(before), After: d.window(after), FirstRow: first, RowCount: count,
	}
	memory := prism.Recurrence{
		Before: d.memory(before), After: d.memory(after), FirstRow: first, RowCount: count,
	}

	qkv, alpha, beta := d.splitInputs(rows.inputs)
	taps := prism.NewRows(d.taps.values, d.Taps, d.Channels())
	runner.Convolve(rows.convolved, qkv, taps, []prism.Recurrence{window})

	keysAt := d.KeyWidth()
	valuesAt := 2 * d.KeyWidth()
	runner.DeltaRule(rows.outputs.Heads(d.HeadSize), prism.Delta{
		Queries:   rows.convolved.Columns(0, keysAt).Heads(d.HeadSize),
		Keys:      rows.convolved.Columns(keysAt, valuesAt).Heads(d.HeadSize),
		Values:    rows.convolved.Columns(valuesAt, d.Channels()).Heads(d.HeadSize),
		Alpha:     alpha,
		Beta:      beta,
		DecayRate: d.decayRate.values,
		DecayBias: d.decayBias.values,
		Epsilon:   d.epsilon,
		Chunkwise: span.Chunkwise,
	}, []prism.Recurrence{memory})
}

// A deltaShape lays out a layer's inputs, which are qkv, alpha and beta side by side, and its state, which is
// the associative memory followed by the convolution's window.
type deltaShape struct{ arch.DeltaNet }

func (d deltaShape) inputWidth() int { return alignFloats(d.Channels() + 2*d.ValueHeads) }

func (d deltaShape) splitInputs(inputs prism.Rows) (qkv, alpha, beta prism.Rows) {
	alphaAt := d.Channels()
	betaAt := alphaAt + d.ValueHeads
	end := betaAt + d.ValueHeads
	return inputs.Columns(0, alphaAt), inputs.Columns(alphaAt, betaAt), inputs.Columns(betaAt, end)
}

func (d deltaShape) memoryLen() int { return prism.DeltaStateLen(d.ValueHeads, d.HeadSize, d.HeadSize) }
func (d deltaShape) windowLen() int { return (d.Taps - 1) * d.Channels() }
func (d deltaShape) stateLen() int  { return d.memoryLen() + alignFloats(d.windowLen()) }

// memory and window return nil, which stands for zeros, for a nil state.
func (d deltaShape) memory(layerState []float32) []float32 {
	if layerState == nil {
		return nil
	}
	return layerState[:d.memoryLen()]
}

func (d deltaShape) window(layerState []float32) []float32 {
	if layerState == nil {
		return nil
	}
	return layerState[d.memoryLen():][:d.windowLen()]
}
