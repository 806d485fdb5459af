package forward

import (
	"slices"

	"prism"
	"prism/internal/arch"
)

// attention is grouped-query attention over the paged cache.
type attention struct {
	query, key, value  *linear
	queryNorm, keyNorm *vector // without values in architectures that have none
	queryWidth         int
	gated              bool // each head's query is followed by a gate on its output
	pairing            prism.Pairing
}

func (b *binder) bindAttention() *attention {
	family := arch.FamilyOf(b.weights.Config.Architecture)
	a := &attention{
		query:      b.linear(arch.Query),
		key:        b.linear(arch.Key),
		value:      b.linear(arch.Value),
		queryNorm:  b.vector(arch.QueryNorm),
		keyNorm:    b.vector(arch.KeyNorm),
		queryWidth: b.weights.Config.QueryWidth(),
		gated:      family.Gated,
	}
	if family.AdjacentPairs {
		a.pairing = prism.AdjacentPairs
	}
	return a
}

// HasKeyBias reports whether any layer adds a bias to its keys.
func (w *Weights) HasKeyBias() bool {
	return slices.ContainsFunc(w.layers, func(l layer) bool {
		a, attends := l.mixer.(*attention)
		return attends && w.vectors[a.key.bias.tensor.Name] != nil
	})
}

func (a *attention) mix(p *Pass, normed prism.Rows, slot int, onlyRead bool) prism.Rows {
	c := p.config
	size := c.HeadSize
	queriesAndGates := p.rows(a.queryWidth)
	keys, values := p.keyRows(), p.keyRows()
	p.project(normed, into{a.query, queriesAndGates}, into{a.key, keys}, into{a.value, values})

	queriesAndGates = queriesAndGates.Heads(a.queryWidth / c.Heads)
	queries := queriesAndGates.Columns(0, size)
	p.normIfPresent(queries, a.queryNorm)
	p.runner.RoPE(queries, p.angles, a.pairing)

	a.store(p, keys, values, slot)
	mixed := p.rows(c.Heads * size)
	heads := mixed.Heads(size)
	p.runner.Attend(p.stack.Layout.Cache, slot, p.placeRows(onlyRead), heads, queries)
	if a.gated {
		p.runner.SigmoidGate(heads, heads, queriesAndGates.Columns(size, 2*size))
	}
	return mixed
}

// keyRows returns room for the step's keys, or for its values.
func (p *Pass) keyRows() prism.Rows { return p.rows(p.config.KVHeads * p.config.HeadSize) }

// store finishes the step's keys, and writes them and the values to the cache.
func (a *attention) store(p *Pass, keys, values prism.Rows, slot int) {
	keys = keys.Heads(p.config.HeadSize)
	values = values.Heads(p.config.HeadSize)
	p.normIfPresent(keys, a.keyNorm)
	p.runner.RoPE(keys, p.angles, a.pairing)
	p.runner.StoreKV(p.stack.Layout.Cache, slot, p.placeRows(false), keys, values)
}

// placeRows says where in their sequences the step's rows are, or only those that are read afterwards.
func (p *Pass) placeRows(onlyRead bool) []prism.Sequence {
	p.sequences = p.sequences[:0]
	for _, part := range p.parts {
		skipped := 0
		if onlyRead {
			skipped = part.count - part.readRows
		}
		position := part.plan.Position
		if p.inMTP { // the block's layer lags by one, and has no place for position 0
			position--
			skipped = max(skipped, -position)
		}
		p.sequences = append(p.sequences, prism.Sequence{
			Pages:    part.plan.Pages,
			Position: position + skipped,
			FirstRow: part.first + skipped,
			RowCount: part.count - skipped,
		})
	}
	return p.sequences
}
