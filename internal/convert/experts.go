package convert

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"prism/internal/arch"
)

// expertSettings are the keys of config.json for a mixture of experts.
type expertSettings struct {
	Experts           int   `json:"num_experts"`
	LocalExperts      int   `json:"num_local_experts"` // the same, by another name
	UsedExperts       int   `json:"num_experts_per_tok"`
	ExpertFeedForward int   `json:"moe_intermediate_size"`
	SharedFeedForward int   `json:"shared_expert_intermediate_size"`
	NormalizesWeights bool  `json:"norm_topk_prob"`
	DenseLayers       []int `json:"mlp_only_layers"`
	SparseStep        int   `json:"decoder_sparse_step"`
}

// settleExperts gathers the settings in c.experts, and refuses those that GGUF cannot express.
func (c *config) settleExperts() error {
	family := arch.FamilyOf(c.architecture)
	if !family.Experts {
		return nil
	}
	e := arch.Experts{
		Count:       cmp.Or(c.Experts, c.LocalExperts),
		Used:        c.UsedExperts,
		FeedForward: c.ExpertFeedForward,
	}
	sizes := []size{
		{"num_experts", e.Count, arch.MaxExperts},
		{"num_experts_per_tok", e.Used, min(e.Count, arch.MaxUsedExperts)},
		{"moe_intermediate_size", e.FeedForward, maxDimension / arch.MaxUsedExperts},
	}
	if family.SharedExpert {
		e.SharedFeedForward = c.SharedFeedForward
		sizes = append(sizes, size{"shared_expert_intermediate_size", e.SharedFeedForward, maxDimension / 2})
	}
	c.experts = e
	c.FeedForward = e.Used * e.FeedForward
	switch {
	case c.architecture == arch.Qwen3MoE && !c.NormalizesWeights: // Qwen3.5 has no such choice
		return errors.New("experts whose weights do not add up to 1 (norm_topk_prob) are not supported")
	case len(c.DenseLayers) > 0 || c.SparseStep > 1:
		return errors.New("layers without experts (mlp_only_layers, decoder_sparse_step) are not supported")
	}
	return checkSizes(sizes)
}

// takeExperts returns the matrices of all experts as one. Transformers stores either a tensor for each, or
// one for all in which an expert's gate rows are followed by its up rows.
func (c *checkpoint) takeExperts(t arch.Tensor) (source, error) {
	columns, rows, count := t.Shape[0], t.Shape[1], t.Shape[2]
	prefix := fmt.Sprintf("model.layers.%d.mlp.experts.", t.Layer)
	name := origins[originIndex(t)].name
	switch {
	case t.Role == arch.ExpertDown && c.has(prefix+name):
		return c.take(prefix+name, sourceShape(t))
	case c.has(prefix + fusedOrigin):
		return c.takeHalves(prefix+fusedOrigin, t)
	}
	whole := source{name: prefix + "*." + name, rows: count * rows, columns: columns}
	var parts stack
	for expert := range count {
		part, err := c.take(fmt.Sprintf("%s%d.%s.weight", prefix, expert, name), []int{rows, columns})
		if err != nil {
			return source{}, err
		}
		if expert > 0 && part.kind != whole.kind {
			return source{}, fmt.Errorf("tensor %s has another type than the experts before it", part.name)
		}
		whole.kind = part.kind
		parts = append(parts, io.NewSectionReader(part.data, 0, int64(rows*part.kind.RowBytes(columns))))
	}
	whole.data = parts
	return whole, nil
}

// takeHalves returns the gate rows or the up rows of every expert.
func (c *checkpoint) takeHalves(name string, t arch.Tensor) (source, error) {
	columns, rows, count := t.Shape[0], t.Shape[1], t.Shape[2]
	stored := c.tensors[name]
	fused, err := c.take(name, []int{count, 2 * rows, columns})
	if err != nil {
		return source{}, err
	}
	halfBytes := int64(rows * fused.kind.RowBytes(columns))
	start := halfBytes
	if t.Role == arch.ExpertGate {
		start = 0
		c.tensors[name] = stored // the up rows are taken next
	}
	var parts stack
	for expert := range int64(count) {
		parts = append(parts, io.NewSectionReader(fused.data, start+expert*2*halfBytes, halfBytes))
	}
	return source{name: name, kind: fused.kind, rows: count * rows, columns: columns, data: parts}, nil
}

// A stack reads parts of one size as if they lay end to end.
type stack []*io.SectionReader

func (s stack) ReadAt(p []byte, offset int64) (done int, err error) {
	size := s[0].Size()
	for done < len(p) {
		at := offset + int64(done)
		if at/size >= int64(len(s)) {
			return done, io.EOF
		}
		count := int(min(size-at%size, int64(len(p)-done)))
		if err := readFull(s[at/size], p[done:][:count], at%size); err != nil {
			return done, err
		}
		done += count
	}
	return done, nil
}
