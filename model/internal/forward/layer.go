package forward

import (
	"prism"
	"prism/internal/arch"
)

// A layer mixes information between positions, then transforms each position alone. Both branches add to the
// residual stream.
type layer struct {
	mixerNorm *vector
	mixer     mixer
	mixedNorm *vector // without values in architectures that have none
	mixerOut  *linear

	feedForwardNorm *vector
	feedForward     feedForward
}

// A mixer is the part of a layer that looks at earlier positions.
type mixer interface {
	// mix records every row of the step in its sequence's state, and returns a result for each. slot is the
	// layer's index among those that keep the same kind of state. With onlyRead, just the results of the rows
	// that someone reads need be valid.
	mix(p *Pass, normed prism.Rows, slot int, onlyRead bool) prism.Rows
}

func (b *binder) bindLayer() layer {
	l := layer{
		mixerNorm:       b.vector(arch.MixerNorm),
		mixedNorm:       b.vector(arch.AttentionSubNorm),
		feedForwardNorm: b.vector(arch.FeedForwardNorm),
		feedForward:     b.bindFeedForward(),
	}
	if b.weights.Config.Recurrent[b.layer] {
		l.mixer = b.bindDeltaNet()
		l.mixerOut = b.linear(arch.DeltaOutput)
	} else {
		l.mixer = b.bindAttention()
		l.mixerOut = b.linear(arch.AttentionOutput)
	}
	return l
}

// run adds the layer's two branches to the residual stream. After the last layer's mixer, only the rows that
// someone reads are worth finishing.
func (l *layer) run(p *Pass, slot int, last bool) {
	normed := p.beginBranch(l.mixerNorm)
	mixed := l.mixer.mix(p, normed, slot, last)
	if last {
		mixed = p.dropUnreadRows(mixed)
	}
	p.normIfPresent(mixed, l.mixedNorm)
	p.projectAdd(mixed, l.mixerOut)

	l.feedForward.add(p, p.beginBranch(l.feedForwardNorm))
}

// normIfPresent normalises rows in place, if the architecture has that norm.
func (p *Pass) normIfPresent(rows prism.Rows, norm *vector) {
	if norm.values != nil {
		p.runner.RMSNorm(rows, rows, norm.values, p.config.Epsilon)
	}
}
