package model

import (
	"fmt"

	"prism"
)

// A layer mixes information between positions, then transforms each position alone. Both add to the residual stream.
type layer struct {
	mixerNorm *vector
	attention *attention // either this
	deltaNet  *deltaNet  // or this
	mixerOut  *linear

	feedForwardNorm *vector
	gate, up, down  *linear
}

func (b *binder) layer(index int) layer {
	prefix := fmt.Sprintf("blk.%d.", index)
	l := layer{mixerNorm: b.vector(prefix+"attn_norm.weight", b.Width)}
	if b.Recurrent[index] {
		l.deltaNet = b.deltaNet(prefix)
		l.mixerOut = b.linear(prefix+"ssm_out", b.DeltaNet.valueWidth(), b.Width)
	} else {
		l.attention = b.attention(prefix)
		l.mixerOut = b.linear(prefix+"attn_output", b.Heads*b.HeadSize, b.Width)
	}
	l.feedForwardNorm = b.vector(prefix+b.secondNorm+".weight", b.Width)
	l.gate = b.linear(prefix+"ffn_gate", b.Width, b.FeedForward)
	l.up = b.linear(prefix+"ffn_up", b.Width, b.FeedForward)
	l.down = b.linear(prefix+"ffn_down", b.FeedForward, b.Width)
	return l
}

// forward runs the layer. slot is its index among the layers that keep the same kind of state. After the last
// layer's mixer has recorded every row in that state, only the rows that someone reads are worth finishing.
func (l *layer) forward(s *step, slot int, last bool) {
	var mixed prism.Rows
	if l.attention != nil {
		mixed = l.attention.forward(s, s.norm(l.mixerNorm), slot, last)
	} else {
		mixed = l.deltaNet.forward(s, s.norm(l.mixerNorm), slot)
	}
	if last {
		mixed = s.dropUnreadRows(mixed)
	}
	s.projectAdd(mixed, l.mixerOut)

	normed, gate, up := s.norm(l.feedForwardNorm), s.rows(s.FeedForward), s.rows(s.FeedForward)
	s.project(normed, into{l.gate, gate}, into{l.up, up})
	s.SiLUGate(up, up, gate)
	s.projectAdd(up, l.down)
}
