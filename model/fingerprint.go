package model

import (
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"slices"
)

// A fingerprint is stored in saved sessions, so the text that is hashed here must never change for a model
// that opens today. A new setting or tensor goes at the end, and is written only if the model has it.

var (
	fingerprintRotationKeys = []string{
		"version", "block_size", "transform", "axis", "sign_mode", "sign_widths", "sign_values",
		"weight_names", "inverse_weight_names", "gdn_v_grouped", "tied_output",
	}
	fingerprintLayerVectors = []string{
		"attn_norm.weight",
		"attn_qkv.bias", "attn_gate.bias", "ssm_alpha.bias", "ssm_beta.bias",
		"ssm_conv1d.weight", "ssm_a", "ssm_dt.bias", "ssm_norm.weight", "ssm_out.bias",
		"attn_q.bias", "attn_k.bias", "attn_v.bias",
		"attn_q_norm.weight", "attn_k_norm.weight", "attn_output.bias",
		"ffn_norm.weight", "post_attention_norm.weight",
		"ffn_gate.bias", "ffn_up.bias", "ffn_down.bias",
	}
	fingerprintFinalVectors = []string{
		"output_norm.weight", "rope_freqs.weight", "output.bias", "token_embd.bias",
	}
)

// hashWeights tells models apart by their configuration and every weight, from checksums taken while loading.
func (m *Model) hashWeights() [sha256.Size]byte {
	w, digest := m.weights, sha256.New()
	writeConfig(digest, &m.info.Config)
	_, _ = fmt.Fprintf(digest, " %s %d\n", w.embedding.tensor.Type, digestOf(w.embedding.checksums))
	for _, key := range fingerprintRotationKeys {
		_, _ = fmt.Fprintln(digest, m.file.Metadata[rotationPrefix+key])
	}
	for _, name := range slices.Sorted(maps.Keys(w.linears)) {
		_, _ = fmt.Fprintf(digest, "%s %s %d\n", name, w.linears[name].tensor.Type, w.linears[name].digest)
	}
	vectors := map[string]*vector{}
	for _, v := range w.vectors {
		vectors[v.tensor.Name] = v
	}
	for _, name := range vectorOrder(m.info.Layers) {
		if v := vectors[name]; v != nil {
			_, _ = fmt.Fprintf(digest, "%s %d\n", name, digestOf(v.values))
		}
	}
	return [sha256.Size]byte(digest.Sum(nil))
}

func writeConfig(w io.Writer, c *Config) {
	r, d := c.RoPE, c.DeltaNet
	_, _ = fmt.Fprintf(w, "{%s %d %d %d %d %d %d %d %d %v ", c.Architecture, c.Layers, c.Width, c.FeedForward,
		c.Vocabulary, c.Context, c.Heads, c.KVHeads, c.HeadSize, c.Epsilon)
	_, _ = fmt.Fprintf(w, "{%d %v %s %v %d %v %d} ", r.Dimensions, r.Base, r.Scaling, r.Factor,
		r.OriginalContext, r.Magnitude, r.sections)
	_, _ = fmt.Fprintf(w, "%t {%d %d %d %d} %d}", c.Recurrent, d.Taps, d.KeyHeads, d.ValueHeads, d.HeadSize,
		c.blocks)
}

func vectorOrder(layers int) []string {
	var names []string
	for layer := range layers {
		for _, name := range fingerprintLayerVectors {
			names = append(names, fmt.Sprintf("blk.%d.%s", layer, name))
		}
	}
	return append(names, fingerprintFinalVectors...)
}
