package convert

import (
	"math"

	"prism/internal/arch"
)

// An origin is where transformers keeps the tensor that has a role.
type origin struct {
	role arch.Role
	// name follows the layer's prefix. For a matrix, bias or norm it lacks the final ".weight" or ".bias".
	name string
}

const (
	embeddingOrigin = "model.embed_tokens"
	headOrigin      = "lm_head"
	fusedOrigin     = "gate_up_proj"
)

// origins also gives the order in which a layer's tensors are written. Quantize's measurements know a file by
// its hash, so moving a row would orphan them.
var origins = []origin{
	{arch.Embedding, embeddingOrigin},
	{arch.OutputNorm, "model.norm"},
	{arch.Head, headOrigin},

	{arch.MixerNorm, "input_layernorm"},

	{arch.Query, "self_attn.q_proj"},
	{arch.Key, "self_attn.k_proj"},
	{arch.Value, "self_attn.v_proj"},
	{arch.AttentionOutput, "self_attn.o_proj"},
	{arch.QueryNorm, "self_attn.q_norm"},
	{arch.KeyNorm, "self_attn.k_norm"},
	{arch.AttentionSubNorm, "self_attn.attn_sub_norm"},

	{arch.DeltaQKV, "linear_attn.in_proj_qkv"},
	{arch.DeltaGate, "linear_attn.in_proj_z"},
	{arch.DeltaAlpha, "linear_attn.in_proj_a"},
	{arch.DeltaBeta, "linear_attn.in_proj_b"},
	{arch.DeltaTaps, "linear_attn.conv1d.weight"},
	{arch.DeltaDecayRate, "linear_attn.A_log"},
	{arch.DeltaDecayBias, "linear_attn.dt_bias"},
	{arch.DeltaNorm, "linear_attn.norm"},
	{arch.DeltaOutput, "linear_attn.out_proj"},

	{arch.FeedForwardNorm, "post_attention_layernorm"},
	{arch.FeedForwardGate, "mlp.gate_proj"},
	{arch.FeedForwardUp, "mlp.up_proj"},
	{arch.FeedForwardDown, "mlp.down_proj"},
	{arch.FeedForwardSubNorm, "mlp.ffn_sub_norm"},

	{arch.Router, "mlp.gate"},
	{arch.SharedRouter, "mlp.shared_expert_gate"},
	// takeExperts puts these under the experts' prefix.
	{arch.ExpertGateUp, fusedOrigin},
	{arch.ExpertGate, "gate_proj"},
	{arch.ExpertUp, "up_proj"},
	{arch.ExpertDown, "down_proj"},

	// These are put under a layer's prefix by settleMTP.
	{arch.MTPJoin, "mtp.fc"},
	{arch.MTPEmbeddingNorm, "mtp.pre_fc_norm_embedding"},
	{arch.MTPHiddenNorm, "mtp.pre_fc_norm_hidden"},
}

// A change turns transformers' form of a tensor into GGUF's. Nil fields change nothing.
type change struct {
	// row and column map a position in the result to the position in the source.
	row, column func(int) int
	value       func(float32) float32
}

func changeFor(c *arch.Config, t arch.Tensor) change {
	d := c.DeltaNet
	switch t.Role {
	case arch.Query, arch.Key:
		if arch.FamilyOf(c.Architecture).AdjacentPairs {
			return change{row: interleaveHalves(c.HeadSize)}
		}
	case arch.DeltaQKV, arch.DeltaTaps:
		return change{row: cycleValueHeads(d, 2*d.KeyWidth(), d.HeadSize)}
	case arch.DeltaGate:
		return change{row: cycleValueHeads(d, 0, d.HeadSize)}
	case arch.DeltaAlpha, arch.DeltaBeta, arch.DeltaDecayBias:
		return change{row: cycleValueHeads(d, 0, 1)}
	case arch.DeltaDecayRate: // transformers stores log(-rate)
		fromLog := func(x float32) float32 { return -float32(math.Exp(float64(x))) }
		return change{row: cycleValueHeads(d, 0, 1), value: fromLog}
	case arch.DeltaOutput:
		if t.Kind == arch.Matrix {
			return change{column: cycleValueHeads(d, 0, d.HeadSize)}
		}
	}
	// Qwen3.5's norms scale by one plus their weight, but for the gated one.
	if arch.FamilyOf(c.Architecture).Hybrid && t.Kind == arch.Norm && t.Role != arch.DeltaNorm {
		return change{value: func(x float32) float32 { return x + 1 }}
	}
	return change{}
}

// interleaveHalves makes neighbours of the values that RoPE turns together, which transformers keeps in the
// two halves of a head.
func interleaveHalves(headSize int) func(int) int {
	return func(i int) int {
		inHead := i % headSize
		pair, half := inHead/2, inHead%2
		return i - inHead + half*headSize/2 + pair
	}
}

// cycleValueHeads reorders value heads of the given size that begin at position start. Transformers keeps
// the value heads of one key head together; GGUF cycles through the key heads.
func cycleValueHeads(d arch.DeltaNet, start, size int) func(int) int {
	return func(i int) int {
		if i < start {
			return i
		}
		head := (i - start) / size
		round, keyHead := head/d.KeyHeads, head%d.KeyHeads
		sourceHead := keyHead*(d.ValueHeads/d.KeyHeads) + round
		return i + (sourceHead-head)*size
	}
}
