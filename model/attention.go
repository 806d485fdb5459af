package model

import (
	"math"

	"prism"
)

// attention is grouped-query attention over the paged cache.
type attention struct {
	query, key, value  *linear
	queryNorm, keyNorm *vector // nil in architectures without them
	queryWidth         int
	gated              bool // each head's query is followed by a gate on its output
	pairing            prism.Pairing
}

func (b *binder) attention(prefix string) *attention {
	queryWidth := b.Heads * b.HeadSize
	if b.gated {
		queryWidth *= 2
	}
	a := &attention{
		query:      b.linear(prefix+"attn_q", b.Width, queryWidth),
		key:        b.linear(prefix+"attn_k", b.Width, b.KVHeads*b.HeadSize),
		value:      b.linear(prefix+"attn_v", b.Width, b.KVHeads*b.HeadSize),
		queryWidth: queryWidth,
		gated:      b.gated,
	}
	if b.headNorms {
		a.queryNorm = b.vector(prefix+"attn_q_norm.weight", b.HeadSize)
		a.keyNorm = b.vector(prefix+"attn_k_norm.weight", b.HeadSize)
	}
	if b.adjacentPairs {
		a.pairing = prism.AdjacentPairs
	}
	return a
}

func (a *attention) forward(s *step, normed prism.Rows, slot int, last bool) prism.Rows {
	size := s.HeadSize
	q, k, v := s.rows(a.queryWidth), s.rows(s.KVHeads*size), s.rows(s.KVHeads*size)
	s.project(normed, into{a.query, q}, into{a.key, k}, into{a.value, v})

	heads := q.Heads(q.Width() / s.Heads)
	q, k, v = heads.Columns(0, size), k.Heads(size), v.Heads(size)
	if a.queryNorm != nil {
		s.RMSNorm(q, q, a.queryNorm.values, s.Epsilon)
		s.RMSNorm(k, k, a.keyNorm.values, s.Epsilon)
	}
	s.Runner.RoPE(q, s.angles, a.pairing)
	s.Runner.RoPE(k, s.angles, a.pairing)
	s.StoreKV(s.layout.cache, slot, s.sequencesOf(false), k, v)

	mixed := s.rows(s.Heads * size)
	o := mixed.Heads(size)
	s.Attend(s.layout.cache, slot, s.sequencesOf(last), o, q)
	if a.gated {
		s.SigmoidGate(o, o, heads.Columns(size, 2*size))
	}
	return mixed
}

// sequencesOf places the step's rows, or only those that are read afterwards, in their sessions' pages.
func (s *step) sequencesOf(onlyRead bool) []prism.Sequence {
	s.sequences = s.sequences[:0]
	for _, g := range s.segments {
		skipped := 0
		if onlyRead {
			skipped = g.rows - g.readRows
		}
		s.sequences = append(s.sequences, prism.Sequence{
			Pages: g.state.pageData, Position: g.position + skipped, FirstRow: g.first + skipped, RowCount: g.rows - skipped,
		})
	}
	return s.sequences
}

// fillAngles computes RoPE's cosines and sines for rows at consecutive positions.
func (s *step) fillAngles(angles prism.Rows, position int) {
	frequencies, magnitude := s.model.frequencies, s.Config.RoPE.Magnitude
	for i := range angles.Count() {
		row := angles.Row(i)
		for pair, frequency := range frequencies {
			sin, cos := math.Sincos(float64(position+i) * frequency)
			row[pair], row[len(frequencies)+pair] = float32(magnitude*cos), float32(magnitude*sin)
		}
	}
}
