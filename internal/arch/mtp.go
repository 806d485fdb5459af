package arch

import (
	"fmt"

	"prism/gguf"
)

// A block for multi-token prediction (MTP) follows the last layer. From a position's final hidden row and the
// next token it guesses the token after that. It is an attention layer with a few tensors around it.

// MTPTensors lists the tensors of the block, whose layer is c.Layers. Those that a file may leave out are
// then the model's own.
func MTPTensors(c *Config) []Tensor {
	t := &table{config: c, family: FamilyOf(c.Architecture), layer: c.Layers}
	t.norm(MixerNorm, "attn_norm", c.Width)
	t.attention()
	t.feedForward()
	t.add(MTPJoin, Matrix, Always, "nextn.eh_proj.weight", 2*c.Width, c.Width)
	t.norm(MTPEmbeddingNorm, "nextn.enorm", c.Width)
	t.norm(MTPHiddenNorm, "nextn.hnorm", c.Width)
	t.add(OutputNorm, Norm, Usually, "nextn.shared_head_norm.weight", c.Width)
	t.add(Embedding, Matrix, Sometimes, "nextn.embed_tokens.weight", c.Width, c.Vocabulary)
	t.add(Head, Matrix, Sometimes, "nextn.shared_head_head.weight", c.Width, c.Vocabulary)
	return t.rows
}

// BindMTP checks that a file, the model's own or a side file, has a block that fits the model.
func BindMTP(file *gguf.File, c *Config) (*Binding, error) {
	keys := &Keys{Metadata: file.Metadata}
	if name := Optional(keys, "general.architecture", ""); name != c.Architecture {
		return nil, fmt.Errorf("its architecture is %.40q, and the model's %q", name, c.Architecture)
	}
	return bindRows(file, MTPTensors(c))
}

// IsMTPSideFile reports whether a file holds a block without the layers before it.
func IsMTPSideFile(file *gguf.File) bool {
	keys := &Keys{Metadata: file.Metadata}
	name := Optional(keys, "general.architecture", "")
	_, hasFirstLayer := file.Tensor(layerPrefix(0) + "attn_norm.weight")
	return !hasFirstLayer && keys.Has(name+"."+keyDraftBlocks)
}
