package convert

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"prism/internal/arch"
)

// The files in which the library sentence-transformers says what follows a model's layers.
const (
	modulesFile  = "modules.json"
	poolingFile  = "1_Pooling/config.json"
	sentenceFile = "sentence_bert_config.json"
)

// readRetrieval finds out whether the model embeds or ranks texts, and how.
func (c *config) readRetrieval(dir string) error {
	if err := c.readModules(dir); err != nil {
		return err
	}
	if c.retrieval.Pooling == arch.PoolNone {
		if err := c.readPooling(dir); err != nil {
			return err
		}
	}
	if c.retrieval.Pooling == arch.PoolNone {
		return nil
	}
	var sentence struct {
		Length    int  `json:"max_seq_length"`
		LowerCase bool `json:"do_lower_case"`
	}
	if err := optional(readJSON(dir, sentenceFile, &sentence)); err != nil {
		return err
	}
	if sentence.LowerCase && c.architecture != arch.Bert {
		return fmt.Errorf("%s: do_lower_case is supported only for BERT", sentenceFile)
	}
	c.lowerCase = sentence.LowerCase
	if sentence.Length > 0 && sentence.Length < int(c.Context) {
		c.retrieval.TextLength = sentence.Length
	}
	return nil
}

// readModules refuses a model with a stage that the file would leave out.
func (c *config) readModules(dir string) error {
	var modules []struct{ Type, Path string }
	if err := optional(readJSON(dir, modulesFile, &modules)); err != nil {
		return err
	}
	for _, module := range modules {
		kind := module.Type[strings.LastIndexByte(module.Type, '.')+1:]
		switch {
		case kind == "Transformer", kind == "Normalize":
		case kind == "Pooling" && module.Path == path.Dir(poolingFile):
			c.needsPooling = true
		case kind == "LogitScore" && c.architecture == arch.Qwen3:
			c.retrieval.Pooling = arch.PoolRank
		default:
			return fmt.Errorf(
				"%s: the module %.40q in %.40q is not supported",
				modulesFile,
				kind,
				module.Path,
			)
		}
	}
	return nil
}

// poolingModes has each mode under its older and its newer name.
var poolingModes = map[string]arch.Pooling{
	"mean_tokens": arch.PoolMean,
	"mean":        arch.PoolMean,
	"cls_token":   arch.PoolFirst,
	"cls":         arch.PoolFirst,
	"lasttoken":   arch.PoolLast,
}

func (c *config) readPooling(dir string) error {
	var settings map[string]any
	err := readJSON(dir, poolingFile, &settings)
	if errors.Is(err, fs.ErrNotExist) && (c.needsPooling || c.architecture == arch.Bert) {
		return fmt.Errorf("it has no %s, which says how an embedding model pools its tokens", poolingFile)
	}
	if err != nil {
		return optional(err)
	}
	var modes []string
	if mode, ok := settings["pooling_mode"].(string); ok {
		modes = append(modes, mode)
	}
	for key, value := range settings {
		if mode, ok := strings.CutPrefix(key, "pooling_mode_"); ok && value == true {
			modes = append(modes, mode)
		}
	}
	if len(modes) != 1 || poolingModes[modes[0]] == arch.PoolNone {
		return fmt.Errorf(
			"%s: only pooling by the mean, the first token or the last is supported",
			poolingFile,
		)
	}
	c.retrieval.Pooling = poolingModes[modes[0]]
	return nil
}

// nameBareModel gives a language model that was saved without its head, as embedding models are, the names
// that it has with one. Its embedding then stands in for the head, which nothing reads.
func nameBareModel(model *config, weights *checkpoint) {
	if weights.has("embed_tokens.weight") {
		weights.rename(func(name string) string { return "model." + name })
		model.Tied = new(true)
	}
}

func (c *checkpoint) rename(newName func(string) string) {
	renamed := map[string]storedTensor{}
	for name, tensor := range c.tensors {
		renamed[newName(name)] = tensor
	}
	c.tensors = renamed
}
