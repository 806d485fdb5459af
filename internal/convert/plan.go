package convert

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"

	"prism/gguf"
)

// A source is a tensor to read. A vector counts as rows of one weight, so that its elements reorder as rows do.
type source struct {
	name          string
	kind          gguf.Type
	rows, columns int
	data          io.ReaderAt
}

// A change turns Hugging Face's form of a tensor into GGUF's. Nil fields change nothing.
type change struct {
	// row and column map a position in the result to the position in the source.
	row, column func(int) int
	value       func(float32) float32
}

// A step produces one tensor of the output.
type step struct {
	tensor gguf.Tensor
	source source
	change change
}

// A planner lists the tensors that a config calls for. It does nothing after its first error.
type planner struct {
	*config
	weights *checkpoint
	kind    gguf.Type
	// from and to are the prefixes of the current layer's names.
	from, to string
	steps    []step
	err      error
}

func planTensors(model *config, weights *checkpoint, kind gguf.Type) ([]step, error) {
	p := &planner{config: model, weights: weights, kind: kind}
	p.ends()
	for layer := range p.Layers {
		p.from, p.to = fmt.Sprintf("model.layers.%d.", layer), fmt.Sprintf("blk.%d.", layer)
		p.norm("input_layernorm", "attn_norm", p.Width)
		if p.recurrent(layer) {
			p.deltaNet()
		} else {
			p.attention()
		}
		p.feedForward()
	}
	if p.err != nil {
		return nil, p.err
	}
	if len(weights.tensors) > 0 {
		first := slices.Min(slices.Collect(maps.Keys(weights.tensors)))
		return nil, fmt.Errorf("tensor %.80q has no place in the %s model that %s describes", first, p.architecture, ConfigFile)
	}
	if p.Rope.Type == "llama3" {
		p.constant("rope_freqs.weight", p.llama3Divisors())
	}
	return p.steps, nil
}

func (p *planner) has(name string) bool {
	_, ok := p.weights.tensors[p.from+name]
	return ok
}

// add plans one tensor, given its shape in the source. Only matrices take the requested type.
func (p *planner) add(from, to string, how change, shape ...int) {
	if p.err != nil {
		return
	}
	s := step{tensor: gguf.Tensor{Name: p.to + to, Type: gguf.F32, Shape: shape}, change: how}
	s.source, p.err = p.weights.take(p.from+from, shape)
	if len(shape) > 1 {
		s.tensor.Shape = []int{s.source.columns, s.source.rows}
	}
	if len(shape) == 2 {
		s.tensor.Type = p.kind
		if s.source.columns%p.kind.BlockWeights() != 0 {
			s.tensor.Type = gguf.F16
		}
	}
	p.steps = append(p.steps, s)
}

func (p *planner) constant(name string, values []float32) {
	data := make([]byte, gguf.F32.RowBytes(len(values)))
	gguf.Encode(gguf.F32, data, values)
	p.steps = append(p.steps, step{
		tensor: gguf.Tensor{Name: name, Type: gguf.F32, Shape: []int{len(values)}},
		source: source{name: name, kind: gguf.F32, rows: len(values), columns: 1, data: bytes.NewReader(data)},
	})
}

func (p *planner) norm(from, to string, width int) {
	var how change
	if p.architecture == qwen35 { // Its norms scale by one plus their weight.
		how.value = func(x float32) float32 { return x + 1 }
	}
	p.add(from+".weight", to+".weight", how, width)
}

func (p *planner) linear(from, to string, how change, outputs, inputs int) {
	p.add(from+".weight", to+".weight", how, outputs, inputs)
	required := p.architecture == qwen2 && strings.HasPrefix(from, "self_attn.") && to != "attn_output"
	if required || (p.architecture == llama && p.has(from+".bias")) {
		p.add(from+".bias", to+".bias", how, outputs)
	}
}

// ends plans the embedding, the last norm and the output head.
func (p *planner) ends() {
	const embedding, head = "model.embed_tokens.weight", "lm_head.weight"
	tied := *cmp.Or(p.Tied, new(!p.has(head)))
	if tied && !p.has(embedding) && p.has(head) { // Of two tied tensors, either may be the one that was saved.
		p.weights.tensors[embedding] = p.weights.tensors[head]
	}
	p.add(embedding, "token_embd.weight", change{}, p.Vocabulary, p.Width)
	p.norm("model.norm", "output_norm", p.Width)
	if tied {
		delete(p.weights.tensors, head)
	} else {
		p.add(head, "output.weight", change{}, p.Vocabulary, p.Width)
	}
}

func (p *planner) feedForward() {
	norm := "ffn_norm"
	if p.architecture == qwen35 {
		norm = "post_attention_norm"
	}
	p.norm("post_attention_layernorm", norm, p.Width)
	p.linear("mlp.gate_proj", "ffn_gate", change{}, p.FeedForward, p.Width)
	p.linear("mlp.up_proj", "ffn_up", change{}, p.FeedForward, p.Width)
	p.linear("mlp.down_proj", "ffn_down", change{}, p.Width, p.FeedForward)
}

func (p *planner) attention() {
	size := p.HeadSize
	queries, keys := p.Heads*size, p.KVHeads*size
	var pairs change
	switch p.architecture {
	case llama: // GGUF rotates neighbours where transformers pairs the two halves of a head.
		pairs.row = func(i int) int { return i - i%size + i%2*size/2 + i%size/2 }
	case qwen35: // Each head's query is followed by its output gate.
		queries *= 2
	}
	p.linear("self_attn.q_proj", "attn_q", pairs, queries, p.Width)
	p.linear("self_attn.k_proj", "attn_k", pairs, keys, p.Width)
	p.linear("self_attn.v_proj", "attn_v", change{}, keys, p.Width)
	p.linear("self_attn.o_proj", "attn_output", change{}, p.Width, p.Heads*size)
	if p.architecture == qwen3 || p.architecture == qwen35 {
		p.norm("self_attn.q_norm", "attn_q_norm", size)
		p.norm("self_attn.k_norm", "attn_k_norm", size)
	}
}

func (p *planner) deltaNet() {
	keys, values := 2*p.KeyHeads*p.KeySize, p.ValueHeads*p.ValueSize
	channels, heads, elements := p.valueOrder(keys, p.ValueSize), p.valueOrder(0, 1), p.valueOrder(0, p.ValueSize)
	decay := func(x float32) float32 { return -float32(math.Exp(float64(x))) }
	p.linear("linear_attn.in_proj_qkv", "attn_qkv", change{row: channels}, keys+values, p.Width)
	p.linear("linear_attn.in_proj_z", "attn_gate", change{row: elements}, values, p.Width)
	p.linear("linear_attn.in_proj_a", "ssm_alpha", change{row: heads}, p.ValueHeads, p.Width)
	p.linear("linear_attn.in_proj_b", "ssm_beta", change{row: heads}, p.ValueHeads, p.Width)
	p.add("linear_attn.conv1d.weight", "ssm_conv1d.weight", change{row: channels}, keys+values, 1, p.ConvKernel)
	p.add("linear_attn.A_log", "ssm_a", change{row: heads, value: decay}, p.ValueHeads)
	p.add("linear_attn.dt_bias", "ssm_dt.bias", change{row: heads}, p.ValueHeads)
	p.add("linear_attn.norm.weight", "ssm_norm.weight", change{}, p.ValueSize)
	p.linear("linear_attn.out_proj", "ssm_out", change{column: elements}, p.Width, values)
}

// valueOrder reorders value heads of the given size that begin at position start. Transformers keeps
// the value heads of one key head together; GGUF cycles through the key heads.
func (c *config) valueOrder(start, size int) func(int) int {
	return func(i int) int {
		if i < start {
			return i
		}
		head := (i - start) / size
		grouped := head%c.KeyHeads*(c.ValueHeads/c.KeyHeads) + head/c.KeyHeads
		return i + (grouped-head)*size
	}
}
