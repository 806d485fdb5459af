package forward

import (
	"prism"
	"prism/internal/arch"
)

// experts is a feed-forward branch in which each token uses a few of many small ones. A step has a row for
// each token and expert that it chose, sorted by expert, so that an expert's weights are read once for all
// its tokens.
type experts struct {
	arch.Experts
	router *linear
	// gateUp is the gate and up matrices, or one that has each expert's gate rows and then its up rows.
	gateUp []*linear
	down   *linear

	shared       *dense // or nil
	sharedRouter *linear
}

func (b *binder) bindExperts() *experts {
	e := &experts{
		Experts: b.weights.Config.Experts,
		router:  b.linear(arch.Router),
		down:    b.expertMatrices(arch.ExpertDown),
	}
	if _, fused := b.tensors.Weight(b.layer, arch.ExpertGateUp); fused {
		e.gateUp = []*linear{b.expertMatrices(arch.ExpertGateUp)}
	} else {
		e.gateUp = []*linear{b.expertMatrices(arch.ExpertGate), b.expertMatrices(arch.ExpertUp)}
	}
	if e.SharedFeedForward > 0 {
		e.shared = b.bindDense()
		e.sharedRouter = b.linear(arch.SharedRouter)
	}
	return e
}

func (b *binder) expertMatrices(role arch.Role) *linear {
	l := b.linear(role)
	l.experts = b.weights.Config.Experts.Count
	return l
}

// expertFloats returns the scratch values that [experts.add] needs for one token.
func expertFloats(c *arch.Config) int {
	e := c.Experts
	if e.Count == 0 {
		return 0
	}
	terms := e.Used + 1
	routing := alignFloats(e.Count) + alignFloats(terms) + alignFloats(1)
	hidden := e.Used*alignFloats(2*e.FeedForward) + 2*alignFloats(e.SharedFeedForward)
	return routing + hidden + terms*alignFloats(c.Width)
}

// IdleBytes returns the share of [Weights.Bytes] in the experts that any one token does not use.
func (w *Weights) IdleBytes(isa prism.ISA, exact bool) (total int64) {
	for _, l := range w.linears {
		if l.experts > 0 {
			size, _ := l.bytes(isa, exact) // Bytes reports any error
			total += int64(size / l.experts * (l.experts - w.Config.Experts.Used))
		}
	}
	return total
}

// MTPIdleBytes is like [Weights.IdleBytes] for the block, which must exist.
func (w *Weights) MTPIdleBytes(isa prism.ISA, exact bool) int64 { return w.mtp.IdleBytes(isa, exact) }

func (e *experts) add(p *Pass, normed prism.Rows) {
	tokens := normed.Count()
	if tokens == 0 {
		return
	}
	// A token's result is a weighted sum of terms: one for each chosen expert, then the shared expert's.
	terms := e.Used
	if e.shared != nil {
		terms++
	}
	weights := p.rows(terms)
	results := p.take(tokens*terms, p.config.Width)
	routed := tokens * e.Used

	scores := p.rows(e.Count)
	if e.shared == nil {
		p.project(normed, into{e.router, scores})
	} else {
		sharedScores := p.rows(1)
		e.scoreAndShare(p, normed, scores, sharedScores, results.Slice(routed, results.Count()))
		weighShared(weights, sharedScores)
	}
	p.routes.choose(scores, weights, e.Used)
	e.runChosen(p, normed, results.Slice(0, routed))
	p.runner.Blend(p.residual, results, weights, p.routes.places)
}

// scoreAndShare runs both routers and the shared expert, which start from one input and so share a call.
func (e *experts) scoreAndShare(p *Pass, normed, scores, sharedScores, results prism.Rows) {
	gate := p.rows(e.SharedFeedForward)
	up := p.rows(e.SharedFeedForward)
	p.project(normed, into{e.router, scores}, into{e.sharedRouter, sharedScores},
		into{e.shared.gate, gate}, into{e.shared.up, up})
	p.runner.SiLUGate(up, up, gate)
	p.project(up, into{e.shared.down, results})
}

func (e *experts) runChosen(p *Pass, normed, results prism.Rows) {
	hidden := p.take(results.Count(), 2*e.FeedForward)
	gate := hidden.Columns(0, e.FeedForward)
	up := hidden.Columns(e.FeedForward, 2*e.FeedForward)
	routing := p.routes.Routing
	switch {
	case len(e.gateUp) == 1:
		p.runner.ProjectExperts(normed, routing, e.gateUp[0].target(hidden))
	case e.gateUp[0].rotation == e.gateUp[1].rotation:
		p.runner.ProjectExperts(normed, routing, e.gateUp[0].target(gate), e.gateUp[1].target(up))
	default:
		p.runner.ProjectExperts(normed, routing, e.gateUp[0].target(gate))
		p.runner.ProjectExperts(normed, routing, e.gateUp[1].target(up))
	}
	p.runner.SiLUGate(up, up, gate)
	p.runner.ProjectExperts(up, prism.Routing{Counts: routing.Counts}, e.down.target(results))
}

func (l *linear) target(output prism.Rows) prism.Target {
	return prism.Target{Matrix: l.matrix, Output: output, Rotation: l.rotation}
}
