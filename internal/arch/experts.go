package arch

import (
	"slices"

	"prism/gguf"
)

// Limits on a mixture of experts.
const (
	MaxExperts     = 4096
	MaxUsedExperts = 64
)

const (
	keyExperts           = "expert_count"
	keyUsedExperts       = "expert_used_count"
	keyExpertFeedForward = "expert_feed_forward_length"
	keySharedFeedForward = "expert_shared_feed_forward_length"
)

// Experts is the shape of a feed-forward branch in which a router picks a few small ones for each token.
type Experts struct {
	Count             int
	Used              int // by each token
	FeedForward       int // of each
	SharedFeedForward int // of one more, which every token uses; 0 if there is none
}

// readFeedForward reads the shape of the feed-forward branch.
func (c *Config) readFeedForward(keys *Keys) {
	family := FamilyOf(c.Architecture)
	if !family.Experts {
		if Optional(keys, keyExperts, 0) > 0 {
			keys.Fail(Unsupported("it is a mixture of experts, which only %s and %s models may be",
				Qwen3MoE, Qwen35MoE))
		}
		c.FeedForward = keys.Size(keyFeedForward)
		return
	}
	e := Experts{Count: keys.Size(keyExperts), Used: keys.Size(keyUsedExperts)}
	keys.checkRange(keyExperts, e.Count, MaxExperts)
	keys.checkRange(keyUsedExperts, e.Used, min(e.Count, MaxUsedExperts))
	// The dense length only stands in for the two others where those are absent.
	dense := Optional(keys, keyFeedForward, 0)
	e.FeedForward = keys.sizeOr(keyExpertFeedForward, dense/e.Used)
	keys.checkRange(keyExpertFeedForward, e.FeedForward, maxSize)
	if family.SharedExpert {
		e.SharedFeedForward = keys.sizeOr(keySharedFeedForward, dense)
		keys.checkRange(keySharedFeedForward, e.SharedFeedForward, maxSize)
	}
	c.Experts = e
	c.FeedForward = e.Used*e.FeedForward + e.SharedFeedForward
}

func (e Experts) addKeys(keys gguf.Metadata) {
	if e.Count == 0 {
		return
	}
	keys[keyExperts] = uint32(e.Count)
	keys[keyUsedExperts] = uint32(e.Used)
	keys[keyExpertFeedForward] = uint32(e.FeedForward)
	keys[keyFeedForward] = uint32(e.Used * e.FeedForward)
	if e.SharedFeedForward != 0 {
		keys[keySharedFeedForward] = uint32(e.SharedFeedForward)
	}
}

// IsRouter reports whether the tensor weighs experts. It is small, and is kept in float32 and never rotated.
func (t Tensor) IsRouter() bool { return t.Role == Router || t.Role == SharedRouter }

// HoldsExperts reports whether the tensor has a matrix for each expert, one after another.
func (t Tensor) HoldsExperts() bool {
	return slices.Contains([]Role{ExpertGateUp, ExpertGate, ExpertUp, ExpertDown}, t.Role)
}

// experts gives the shared expert the roles of a dense branch.
func (t *table) experts() {
	width := t.config.Width
	e := t.config.Experts
	t.add(Router, Matrix, Always, "ffn_gate_inp.weight", width, e.Count)
	t.add(ExpertGateUp, Matrix, Sometimes, "ffn_gate_up_exps.weight", width, 2*e.FeedForward, e.Count)
	t.add(ExpertGate, Matrix, Always, "ffn_gate_exps.weight", width, e.FeedForward, e.Count)
	t.add(ExpertUp, Matrix, Always, "ffn_up_exps.weight", width, e.FeedForward, e.Count)
	t.add(ExpertDown, Matrix, Always, "ffn_down_exps.weight", e.FeedForward, width, e.Count)
	if e.SharedFeedForward == 0 {
		return
	}
	t.add(SharedRouter, Matrix, Always, "ffn_gate_inp_shexp.weight", width, 1)
	t.add(FeedForwardGate, Matrix, Always, "ffn_gate_shexp.weight", width, e.SharedFeedForward)
	t.add(FeedForwardUp, Matrix, Always, "ffn_up_shexp.weight", width, e.SharedFeedForward)
	t.add(FeedForwardDown, Matrix, Always, "ffn_down_shexp.weight", e.SharedFeedForward, width)
}

// isFused reports whether the file has one tensor in place of this row and its partner.
func (b *Binding) isFused(row Tensor) bool {
	_, fused := b.Weight(row.Layer, ExpertGateUp)
	return fused && (row.Role == ExpertGate || row.Role == ExpertUp)
}
