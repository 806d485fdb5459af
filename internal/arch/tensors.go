package arch

import (
	"fmt"
	"strconv"
	"strings"
)

// The names of the two tensors that have a row for each token.
const (
	EmbeddingName = "token_embd.weight"
	HeadName      = "output.weight"
)

// NoLayer is the layer of a tensor that belongs to the model as a whole.
const NoLayer = -1

// Role is what a tensor does in the forward pass. Its numbers are not stored anywhere.
type Role int

// The roles.
const (
	// Outside the layers.
	Embedding Role = iota
	OutputNorm
	Head         // if a file has none, its embedding is also its head
	RoPEDivisors // of RoPE's frequencies

	// The first half of a layer is its mixer, which is attention or Gated DeltaNet.
	MixerNorm

	Query
	Key
	Value
	AttentionOutput
	QueryNorm
	KeyNorm
	AttentionSubNorm

	DeltaQKV
	DeltaGate
	DeltaAlpha
	DeltaBeta
	DeltaTaps
	DeltaDecayBias
	DeltaDecayRate
	DeltaNorm
	DeltaOutput

	// The second half.
	FeedForwardNorm
	FeedForwardGate
	FeedForwardUp
	FeedForwardDown
	FeedForwardSubNorm

	// A mixture of experts; see experts.go.
	Router
	SharedRouter
	ExpertGateUp // in place of the next two
	ExpertGate
	ExpertUp
	ExpertDown

	// The block for multi-token prediction; see mtp.go.
	MTPJoin
	MTPEmbeddingNorm
	MTPHiddenNorm

	// Only in embedding and reranking models, outside the layers.
	Positions
	TokenTypes
	EmbeddingNorm
	Pooler
	Classifier
)

// Kind is the sort of values that a tensor holds.
type Kind int

// The kinds. Only a Matrix is ever stored in blocks.
const (
	Matrix Kind = iota // multiplied by rows, or looked up by token
	Norm               // the weights of a norm
	Bias               // added to the output of the Matrix or Norm that has the same role
	Vector             // any other small tensor
)

// Presence says whether a file must have a tensor.
type Presence int

// The presences.
const (
	Always    Presence = iota
	Usually            // the architecture has it, but a file without it runs
	Sometimes          // only some of the architecture's models have it
)

// Tensor is one row of an architecture's table.
type Tensor struct {
	Name  string
	Layer int // or NoLayer
	Role  Role
	Kind  Kind
	// Shape has the fastest dimension first, as in a file: a matrix is {inputs, outputs}.
	Shape    []int
	Presence Presence
}

// Rotatable reports whether the tensor is a matrix whose input may be Hadamard-transformed. The embedding,
// whose rows are transformed back instead, is not.
func (t Tensor) Rotatable() bool {
	steers := t.Role == DeltaAlpha || t.Role == DeltaBeta || t.IsRouter()
	return t.Kind == Matrix && t.Role != Embedding && !steers
}

// Tensors lists every tensor that a model of this configuration may have, apart from draft blocks.
//
// Package randommodel draws weights in this order, and tests hold sessions saved with its models. So a new
// row may go anywhere, but the present ones keep their order.
func Tensors(c *Config) []Tensor {
	t := &table{config: c, family: FamilyOf(c.Architecture), layer: NoLayer}
	t.add(Embedding, Matrix, Always, EmbeddingName, c.Width, c.Vocabulary)
	if c.IsEncoder() {
		t.encoder()
		return t.rows
	}
	t.classifier()
	t.norm(OutputNorm, "output_norm", c.Width)
	t.add(Head, Matrix, Sometimes, HeadName, c.Width, c.Vocabulary)
	t.add(Head, Bias, Sometimes, "output.bias", c.Vocabulary)
	for layer, recurrent := range c.Recurrent {
		t.layer = layer
		t.norm(MixerNorm, "attn_norm", c.Width)
		if recurrent {
			t.deltaNet()
		} else {
			t.attention()
		}
		t.feedForward()
	}
	t.layer = NoLayer
	t.add(RoPEDivisors, Vector, Sometimes, "rope_freqs.weight", c.RoPE.Dimensions/2)
	return t.rows
}

func (t *table) attention() {
	c := t.config
	keyWidth := c.KVHeads * c.HeadSize
	biased := t.family.QKVBiases
	t.linears(linear{role: Query, name: "attn_q", in: c.Width, out: c.QueryWidth(), biased: biased},
		linear{role: Key, name: "attn_k", in: c.Width, out: keyWidth, biased: biased},
		linear{role: Value, name: "attn_v", in: c.Width, out: keyWidth, biased: biased},
		linear{role: AttentionOutput, name: "attn_output", in: c.Heads * c.HeadSize, out: c.Width})
	if t.family.HeadNorms {
		t.norm(QueryNorm, "attn_q_norm", c.HeadSize)
		t.norm(KeyNorm, "attn_k_norm", c.HeadSize)
	}
	if t.family.SubNorms {
		t.norm(AttentionSubNorm, "attn_sub_norm", c.Heads*c.HeadSize)
	}
}

func (t *table) deltaNet() {
	width := t.config.Width
	d := t.config.DeltaNet
	t.linears(linear{role: DeltaQKV, name: "attn_qkv", in: width, out: d.Channels()},
		linear{role: DeltaGate, name: "attn_gate", in: width, out: d.ValueWidth()},
		linear{role: DeltaAlpha, name: "ssm_alpha", in: width, out: d.ValueHeads},
		linear{role: DeltaBeta, name: "ssm_beta", in: width, out: d.ValueHeads})
	t.add(DeltaTaps, Vector, Always, "ssm_conv1d.weight", d.Taps, d.Channels())
	t.add(DeltaDecayBias, Vector, Always, "ssm_dt.bias", d.ValueHeads)
	t.add(DeltaDecayRate, Vector, Always, "ssm_a", d.ValueHeads)
	t.norm(DeltaNorm, "ssm_norm", d.HeadSize)
	t.linears(linear{role: DeltaOutput, name: "ssm_out", in: d.ValueWidth(), out: width})
}

func (t *table) feedForward() {
	c := t.config
	t.norm(FeedForwardNorm, t.family.feedForwardNorm, c.Width)
	if t.family.Experts {
		t.experts()
		return
	}
	t.linears(linear{role: FeedForwardGate, name: "ffn_gate", in: c.Width, out: c.FeedForward},
		linear{role: FeedForwardUp, name: "ffn_up", in: c.Width, out: c.FeedForward},
		linear{role: FeedForwardDown, name: "ffn_down", in: c.FeedForward, out: c.Width})
	if t.family.SubNorms {
		t.norm(FeedForwardSubNorm, "ffn_sub_norm", c.FeedForward)
	}
}

// table collects the rows of [Tensors].
type table struct {
	config *Config
	family Family
	layer  int // of the rows being added
	rows   []Tensor
}

// linear is a matrix and the bias that may go with it.
type linear struct {
	role    Role
	name    string
	in, out int
	biased  bool // in the family's published models
}

func (t *table) linears(group ...linear) {
	for _, l := range group {
		t.add(l.role, Matrix, Always, l.name+".weight", l.in, l.out)
	}
	for _, l := range group {
		presence := Sometimes
		if l.biased {
			presence = Usually
		}
		t.add(l.role, Bias, presence, l.name+".bias", l.out)
	}
}

func (t *table) norm(role Role, name string, width int) {
	t.add(role, Norm, Always, name+".weight", width)
}

func (t *table) add(role Role, kind Kind, presence Presence, name string, shape ...int) {
	if t.layer != NoLayer {
		name = layerPrefix(t.layer) + name
	}
	row := Tensor{Name: name, Layer: t.layer, Role: role, Kind: kind, Shape: shape, Presence: presence}
	t.rows = append(t.rows, row)
}

func layerPrefix(layer int) string { return fmt.Sprintf("blk.%d.", layer) }

// IsDraftTensor reports whether a tensor belongs to a multi-token prediction block after the last layer.
func IsDraftTensor(c *Config, name string) bool {
	numbered, inBlock := strings.CutPrefix(name, "blk.")
	number, _, _ := strings.Cut(numbered, ".")
	block, err := strconv.Atoi(number)
	return inBlock && err == nil && block >= c.Layers && block < c.Blocks
}
