package arch

import (
	"strings"

	"prism/gguf"
)

// This file describes the models that give a vector or a score instead of text: BERT, and language models
// that were trained further for it.

// Bert is the architecture of text encoders. It has no [Family], since it shares no layer with the others.
const Bert = "bert"

const (
	keyPooling      = "pooling_type"
	keyTextLength   = "text_length" // prism's own
	keyCausal       = "attention.causal"
	keyNormEpsilon  = "attention.layer_norm_epsilon"
	keyTokenTypes   = "tokenizer.ggml.token_type_count"
	classifierName  = "cls.output.weight"
	defaultSegments = 2
)

// Pooling says how the last rows of a text become one result. Files hold its numbers.
type Pooling int

// The poolings.
const (
	PoolNone  Pooling = iota // a language model
	PoolMean                 // the mean of all rows
	PoolFirst                // the first row
	PoolLast                 // the last row
	PoolRank                 // a score, from the first row in BERT and the last in a language model
)

// Retrieval describes how a model embeds or ranks texts. It is zero for one that only writes.
type Retrieval struct {
	Pooling Pooling
	// TextLength is the most tokens in a text that the model's makers advise. 0 means the whole context.
	TextLength int
	// TokenTypes is the rows of BERT's table that tells a query from its document.
	TokenTypes int
	// Labels is the rows of a reranker's classifier: 1 in BERT, and "yes" and "no" in a language model, which
	// may also have none and use its head.
	Labels int
}

// IsEncoder reports whether the model reads a whole text at once, and so keeps no state.
func (c *Config) IsEncoder() bool { return c.Architecture == Bert }

func (c *Config) epsilonKey() string {
	if c.IsEncoder() {
		return keyNormEpsilon
	}
	return keyEpsilon
}

func (c *Config) readRetrieval(file *gguf.File, keys *Keys) {
	general := &Keys{Metadata: file.Metadata}
	r := &c.Retrieval
	r.Pooling = Pooling(Optional(keys, keyPooling, 0))
	keys.Check(r.Pooling >= PoolNone && r.Pooling <= PoolRank, keyPooling, "is %d, not 0 to 4", r.Pooling)
	r.TextLength = keys.sizeOr(keyTextLength, 0)
	if classifier, ok := file.Tensor(classifierName); ok {
		r.Pooling = PoolRank
		r.Labels = classifier.Rows()
	}
	if r.Pooling == PoolNone && c.Architecture == Qwen3 {
		r.Pooling = poolingByName(Optional(general, "general.name", ""))
	}
	if c.IsEncoder() {
		r.TokenTypes = general.sizeOr(keyTokenTypes, defaultSegments)
	}
	keys.Fail(general.Err)
	keys.Fail(c.checkRetrieval(Optional(keys, keyCausal, !c.IsEncoder())))
}

// poolingByName knows Qwen's models, many of whose files were converted as plain language models.
func poolingByName(name string) Pooling {
	plain := strings.ToLower(strings.NewReplacer(" ", "-", "_", "-").Replace(name))
	switch {
	case strings.Contains(plain, "qwen3-embedding"):
		return PoolLast
	case strings.Contains(plain, "qwen3-reranker"):
		return PoolRank
	}
	return PoolNone
}

func (c *Config) checkRetrieval(causal bool) error {
	r := c.Retrieval
	ranks := r.Pooling == PoolRank
	switch {
	case causal == c.IsEncoder():
		return Unsupported(
			"%s.%s is %t, unlike that of other %[1]s models",
			c.Architecture,
			keyCausal,
			causal,
		)
	case c.IsEncoder() && r.Pooling == PoolNone:
		return Unsupported("it does not say how to pool its tokens (%s.%s); "+
			"choose an embedding or reranking model", Bert, keyPooling)
	case c.IsEncoder() && (c.KVHeads != c.Heads || c.Heads*c.HeadSize != c.Width):
		return Unsupported("its attention heads do not make up its width")
	case c.IsEncoder() && ranks && r.Labels != 1:
		return Unsupported("its classifier has %d labels, where a reranker has 1", r.Labels)
	case !c.IsEncoder() && ranks && (c.Architecture != Qwen3 || (r.Labels != 0 && r.Labels != 2)):
		return Unsupported("it is a classifier, but not one of Qwen3's rerankers")
	}
	return nil
}

// addRetrievalKeys completes [Metadata].
func (c *Config) addRetrievalKeys(metadata gguf.Metadata) {
	prefix := c.Architecture + "."
	r := c.Retrieval
	if r.Pooling != PoolNone {
		metadata[prefix+keyPooling] = uint32(r.Pooling)
	}
	if r.TextLength != 0 {
		metadata[prefix+keyTextLength] = uint32(r.TextLength)
	}
	if c.IsEncoder() {
		delete(metadata, prefix+keyRoPEDimensions)
		delete(metadata, prefix+keyRoPEBase)
		metadata[prefix+keyCausal] = false
		metadata[keyTokenTypes] = uint32(r.TokenTypes)
	}
}

// encoder adds all of BERT's tensors but its token embedding. Its norms come after their branches.
func (t *table) encoder() {
	c := t.config
	width := c.Width
	t.add(Positions, Vector, Always, "position_embd.weight", width, c.Context)
	t.add(TokenTypes, Vector, Always, "token_types.weight", width, c.Retrieval.TokenTypes)
	t.layerNorm(EmbeddingNorm, "token_embd_norm")
	for layer := range c.Layers {
		t.layer = layer
		t.linears(linear{role: Query, name: "attn_q", in: width, out: width, biased: true},
			linear{role: Key, name: "attn_k", in: width, out: width, biased: true},
			linear{role: Value, name: "attn_v", in: width, out: width, biased: true},
			linear{role: AttentionOutput, name: "attn_output", in: width, out: width, biased: true})
		t.layerNorm(MixerNorm, "attn_output_norm")
		t.linears(linear{role: FeedForwardUp, name: "ffn_up", in: width, out: c.FeedForward, biased: true},
			linear{role: FeedForwardDown, name: "ffn_down", in: c.FeedForward, out: width, biased: true})
		t.layerNorm(FeedForwardNorm, "layer_output_norm")
	}
	t.layer = NoLayer
	if c.Retrieval.Pooling == PoolRank {
		// Bind refuses a file without it, with more to say than that it is missing.
		t.add(Pooler, Matrix, Usually, "cls.weight", width, width)
		t.add(Pooler, Bias, Usually, "cls.bias", width)
	}
	t.classifier()
}

func (t *table) layerNorm(role Role, name string) {
	t.norm(role, name, t.config.Width)
	t.add(role, Bias, Always, name+".bias", t.config.Width)
}

func (t *table) classifier() {
	if labels := t.config.Retrieval.Labels; labels > 0 {
		t.add(Classifier, Vector, Always, classifierName, t.config.Width, labels)
		t.add(Classifier, Bias, Sometimes, "cls.output.bias", labels)
	}
}
