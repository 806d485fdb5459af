package forward

import (
	"prism"
	"prism/internal/arch"
)

// A feedForward is the part of a layer that transforms each position alone.
type feedForward interface {
	// add adds the result for each row to the residual stream.
	add(p *Pass, normed prism.Rows)
}

func (b *binder) bindFeedForward() feedForward {
	if b.weights.Config.Experts.Count > 0 {
		return b.bindExperts()
	}
	return b.bindDense()
}

// dense is a feed-forward branch whose weights serve every token.
type dense struct {
	gate, up, down *linear
	squaredReLU    bool    // in place of SiLU
	gatedNorm      *vector // without values in architectures that have none
}

func (b *binder) bindDense() *dense {
	return &dense{
		gate:        b.linear(arch.FeedForwardGate),
		up:          b.linear(arch.FeedForwardUp),
		down:        b.linear(arch.FeedForwardDown),
		squaredReLU: arch.FamilyOf(b.weights.Config.Architecture).SquaredReLU,
		gatedNorm:   b.vector(arch.FeedForwardSubNorm),
	}
}

func (d *dense) add(p *Pass, normed prism.Rows) {
	gate := p.rows(p.config.FeedForward)
	up := p.rows(p.config.FeedForward)
	p.project(normed, into{d.gate, gate}, into{d.up, up})
	if d.squaredReLU {
		p.runner.SquaredReLUGate(up, up, gate)
	} else {
		p.runner.SiLUGate(up, up, gate)
	}
	p.normIfPresent(up, d.gatedNorm)
	p.projectAdd(up, d.down)
}
