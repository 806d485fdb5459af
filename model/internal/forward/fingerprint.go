package forward

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"slices"

	"prism/internal/arch"
)

// Saved sessions hold these digests, so the text that is hashed here must never change for a model or an
// adapter that opens today. That is why it names keys and tensors itself. A new setting goes at the end, and
// is written only for a model that has it.

type digest = [sha256.Size]byte

var (
	hashedRotationKeys = []string{
		"version", "block_size", "transform", "axis", "sign_mode", "sign_widths", "sign_values",
		"weight_names", "inverse_weight_names", "gdn_v_grouped", "tied_output",
	}
	hashedLayerVectors = []string{
		"attn_norm.weight",
		"attn_qkv.bias", "attn_gate.bias", "ssm_alpha.bias", "ssm_beta.bias",
		"ssm_conv1d.weight", "ssm_a", "ssm_dt.bias", "ssm_norm.weight", "ssm_out.bias",
		"attn_q.bias", "attn_k.bias", "attn_v.bias",
		"attn_q_norm.weight", "attn_k_norm.weight", "attn_output.bias",
		"ffn_norm.weight", "post_attention_norm.weight",
		"ffn_gate.bias", "ffn_up.bias", "ffn_down.bias",
	}
	hashedFinalVectors = []string{"output_norm.weight", "rope_freqs.weight", "output.bias"}
)

// Fingerprint tells loaded models apart by their configuration and every weight, from checksums taken while
// loading.
func (w *Weights) Fingerprint() [sha256.Size]byte { return w.fingerprint(w.Config) }

// BareFingerprint returns the fingerprint that the model would have in a file with no MTP block, such as an
// earlier conversion of it.
func (w *Weights) BareFingerprint() [sha256.Size]byte {
	config := w.Config
	config.Blocks = config.Layers
	return w.fingerprint(config)
}

func (w *Weights) fingerprint(config arch.Config) digest {
	hash := sha256.New()
	writeConfig(hash, &config)
	write(hash, " %s %d\n", w.embedding.tensor.Type, digestOf(w.embedding.checksums))
	for _, key := range hashedRotationKeys {
		write(hash, "%v\n", w.file.Metadata[rotationPrefix+key])
	}
	for _, name := range slices.Sorted(maps.Keys(w.linears)) {
		write(hash, "%s %s %d\n", name, w.linears[name].tensor.Type, w.linears[name].digest)
	}
	for _, name := range w.hashedVectors() {
		write(hash, "%s %d\n", name, digestOf(w.vectors[name].values))
	}
	return digest(hash.Sum(nil))
}

func writeConfig(hash io.Writer, c *arch.Config) {
	write(hash, "{%s %d %d %d ", c.Architecture, c.Layers, c.Width, c.FeedForward)
	write(hash, "%d %d %d %d %d %v ", c.Vocabulary, c.Context, c.Heads, c.KVHeads, c.HeadSize, c.Epsilon)
	r := c.RoPE
	write(hash, "{%d %v %s %v ", r.Dimensions, r.Base, r.Scaling, r.Factor)
	write(hash, "%d %v %d} ", r.OriginalContext, r.Magnitude, r.Sections)
	d := c.DeltaNet
	write(hash, "%t {%d %d %d %d} %d}", c.Recurrent, d.Taps, d.KeyHeads, d.ValueHeads, d.HeadSize, c.Blocks)
	if e := c.Experts; e.Count > 0 {
		write(hash, " {%d %d %d %d}", e.Count, e.Used, e.FeedForward, e.SharedFeedForward)
	}
}

// hashedVectors names all of the model's vectors: those of the lists above in that order, then any others.
func (w *Weights) hashedVectors() []string {
	var listed []string
	for layer := range w.Config.Layers {
		for _, name := range hashedLayerVectors {
			listed = append(listed, fmt.Sprintf("blk.%d.%s", layer, name))
		}
	}
	listed = append(listed, hashedFinalVectors...)

	var names []string
	others := maps.Clone(w.vectors)
	for _, name := range listed {
		if others[name] != nil {
			names = append(names, name)
			delete(others, name)
		}
	}
	return append(names, slices.Sorted(maps.Keys(others))...)
}

// writePair adds one of an adapter's pairs of tensors to its digest.
func writePair(hash io.Writer, name string, rank int, scale float32, down, up []float32) {
	write(hash, "%s %d %v\n", name, rank, scale)
	_, _ = hash.Write(littleEndian(down))
	_, _ = hash.Write(littleEndian(up))
}

// AdaptersFingerprint tells lists of adapters apart by their order, weights and scales. That of none is zero.
func AdaptersFingerprint(adapters []ScaledAdapter) [sha256.Size]byte {
	var chain digest
	for _, a := range adapters {
		chain = sha256.Sum256(fmt.Appendf(nil, "%d %d %v", chain, a.Adapter.digest, a.Scale))
	}
	return chain
}

func write(hash io.Writer, format string, args ...any) {
	_, _ = fmt.Fprintf(hash, format, args...) // a hash takes anything
}

func digestOf[T uint32 | float32](values []T) digest { return sha256.Sum256(littleEndian(values)) }

func littleEndian[T uint32 | float32](values []T) []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, values) // fails only for other types
	return data
}
