package convert

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"prism/gguf"
	"prism/internal/arch"
)

const bertReranker = "BertForSequenceClassification"

// bertSettings is the part of config.json that only BERT has.
type bertSettings struct {
	NormEpsilon float32           `json:"layer_norm_eps"`
	TokenTypes  int               `json:"type_vocab_size"`
	Positions   string            `json:"position_embedding_type"`
	Labels      map[string]string `json:"id2label"`
	IsDecoder   bool              `json:"is_decoder"`
}

// settleBert takes the place of the checks and defaults that concern language models.
func (c *config) settleBert() error {
	c.Epsilon = cmp.Or(c.NormEpsilon, 1e-12)
	c.retrieval.TokenTypes = cmp.Or(c.TokenTypes, 2)
	if c.class == bertReranker {
		c.retrieval.Pooling = arch.PoolRank
		c.retrieval.Labels = 1
	}
	switch {
	case c.IsDecoder || cmp.Or(c.Positions, "absolute") != "absolute":
		return errors.New("only encoders with absolute positions are supported")
	case c.TokenTypes < 0 || c.TokenTypes > maxDimension:
		return fmt.Errorf("type_vocab_size is not between 1 and %d", maxDimension)
	case c.class == bertReranker && len(c.Labels) != 1:
		return errors.New("it sorts texts into classes; a reranker has one label in id2label")
	}
	return nil
}

var bertOrigins = map[arch.Role]string{
	arch.Embedding:       "embeddings.word_embeddings",
	arch.Positions:       "embeddings.position_embeddings",
	arch.TokenTypes:      "embeddings.token_type_embeddings",
	arch.EmbeddingNorm:   "embeddings.LayerNorm",
	arch.Query:           "attention.self.query",
	arch.Key:             "attention.self.key",
	arch.Value:           "attention.self.value",
	arch.AttentionOutput: "attention.output.dense",
	arch.MixerNorm:       "attention.output.LayerNorm",
	arch.FeedForwardUp:   "intermediate.dense",
	arch.FeedForwardDown: "output.dense",
	arch.FeedForwardNorm: "output.LayerNorm",
	arch.Pooler:          "pooler.dense",
	arch.Classifier:      "classifier",
}

// planBert is planTensors for BERT, whose tensors need no change but their names.
func planBert(model *config, weights *checkpoint, kind gguf.Type) ([]step, error) {
	oldNames := strings.NewReplacer("LayerNorm.gamma", "LayerNorm.weight", "LayerNorm.beta", "LayerNorm.bias")
	weights.rename(func(name string) string { return oldNames.Replace(strings.TrimPrefix(name, "bert.")) })
	var steps []step
	for _, t := range arch.Tensors(model.describe()) {
		from, err := weights.take(bertSourceName(t), sourceShape(t))
		if err != nil {
			return nil, err
		}
		tensor := gguf.Tensor{Name: t.Name, Type: storedType(t, kind), Shape: t.Shape}
		steps = append(steps, step{tensor: tensor, source: from})
	}
	// What served only in training, or is a list of the numbers from 0, may be left over.
	maps.DeleteFunc(weights.tensors, func(name string, _ storedTensor) bool {
		return strings.HasPrefix(name, "pooler.") || strings.HasPrefix(name, "cls.") ||
			strings.HasSuffix(name, "_ids")
	})
	return steps, weights.checkUsedUp("BERT model")
}

func bertSourceName(t arch.Tensor) string {
	name := bertOrigins[t.Role]
	if t.Layer != arch.NoLayer {
		name = fmt.Sprintf("encoder.layer.%d.%s", t.Layer, name)
	}
	if t.Kind == arch.Bias {
		return name + ".bias"
	}
	return name + ".weight"
}

// wordPieceSettings is the part of tokenizer.json's model that only WordPiece has.
type wordPieceSettings struct {
	Unknown      string `json:"unk_token"`
	Continuation string `json:"continuing_subword_prefix"`
	MaxWord      int    `json:"max_input_chars_per_word"`
}

// bertNormalizer is the part of a pipeline's stage that only BERT's normalizer has.
type bertNormalizer struct {
	Cleans       bool  `json:"clean_text"`
	SplitsHan    bool  `json:"handle_chinese_chars"`
	Lowercase    bool  `json:"lowercase"`
	StripAccents *bool `json:"strip_accents"`
}

func (t *tokenizer) isWordPiece() bool { return t.Model.Type == "WordPiece" }

// checkWordPiece refuses all but BERT's own rules: a near miss would silently give other ids.
func (t *tokenizer) checkWordPiece() error {
	only := func(p pipeline, kind string) bool { return len(p) == 1 && p[0].Type == kind }
	usual := only(t.Normalizer, "BertNormalizer") && only(t.PreTokenizer, "BertPreTokenizer") &&
		t.Normalizer[0].Cleans && t.Normalizer[0].SplitsHan &&
		t.Model.Continuation == "##" && t.Model.MaxWord == 100
	if !usual {
		return errors.New("its WordPiece does not normalize and split text as BERT's does")
	}
	return nil
}

func (t *tokenizer) addWordPieceMetadata(
	metadata gguf.Metadata,
	model *config,
	tokens []string,
	types []int32,
) error {
	normalizer := t.Normalizer[0]
	keys := gguf.Metadata{
		"model":                    "bert",
		"pre":                      "default",
		"token_type":               types,
		"normalizer.lowercase":     normalizer.Lowercase || model.lowerCase,
		"normalizer.strip_accents": *cmp.Or(normalizer.StripAccents, &normalizer.Lowercase),
	}
	first, separator := t.framing()
	for key, text := range map[string]spelling{
		"bos_token_id":       cmp.Or(first, "[CLS]"),
		"eos_token_id":       cmp.Or(separator, "[SEP]"),
		"seperator_token_id": cmp.Or(separator, "[SEP]"), //nolint:misspell // GGUF spells it so
		"unknown_token_id":   spelling(t.Model.Unknown),
	} {
		id := slices.Index(tokens, string(text))
		if id < 0 {
			return fmt.Errorf("%s: the vocabulary lacks the token %.40q", tokenizerFile, text)
		}
		keys[key] = uint32(id)
	}
	keys["tokens"] = markWordStarts(tokens, types)
	for key, value := range keys {
		metadata["tokenizer.ggml."+key] = value
	}
	return nil
}

// markWordStarts respells tokens as GGUF has them. It marks those that begin a word, where transformers marks
// those that continue one.
func markWordStarts(tokens []string, types []int32) []string {
	respelled := slices.Clone(tokens)
	for id, token := range tokens {
		rest, continues := strings.CutPrefix(token, "##")
		switch {
		case types[id] != normalToken && types[id] != userDefinedToken:
		case continues && rest != "":
			respelled[id] = rest
		default:
			respelled[id] = "▁" + token
		}
	}
	return respelled
}
