// Package convert turns a Hugging Face model folder with safetensors weights into a GGUF file.
package convert

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"

	"prism/gguf"
	"prism/internal/arch"
	"prism/internal/atomicfile"
)

// Version goes up whenever the same folder would convert to other bytes, so that a cache of conversions can
// tell which of its files are out of date. Measurements of the earlier file must still fit the new one: see
// earlier.go in package quantize.
const Version = 2

// Names of files in a model folder.
const (
	ConfigFile          = "config.json"
	WeightsFile         = "model.safetensors"
	IndexFile           = "model.safetensors.index.json"
	TokenizerConfigFile = "tokenizer_config.json"

	generationFile   = "generation_config.json"
	tokenizerFile    = "tokenizer.json"
	preprocessorFile = "preprocessor_config.json"
	templateFile     = "chat_template.jinja"
)

// SettingsFiles lists the files besides the weights that a conversion reads if they exist.
func SettingsFiles() []string {
	return []string{
		ConfigFile, generationFile, tokenizerFile, TokenizerConfigFile, templateFile,
		preprocessorFile, IndexFile, modulesFile, poolingFile, sentenceFile,
	}
}

// Options adjusts a conversion.
type Options struct {
	// Name is the model's name in the file. The default is the folder's name.
	Name string
	// Progress, if set, is told how many bytes of tensor data have been written, on the caller's goroutine.
	Progress func(done, total int64)
}

// fileTypes has the types that matrices can be converted to, with their values of general.file_type.
var fileTypes = map[gguf.Type]uint32{gguf.F16: 1, gguf.Q8_0: 7}

// DefaultType stands for the type that suits a model: see [DefaultFor].
const DefaultType gguf.Type = math.MaxInt32

// DefaultFor returns Q8_0, or F16 for BERT. That is small, no slower so on x86, and compared by vectors that
// Q8_0 would move by a few hundredths.
func DefaultFor(architecture string) gguf.Type {
	if architecture == arch.Bert {
		return gguf.F16
	}
	return gguf.Q8_0
}

// TypeFor returns kind, or if that is [DefaultType] what it means for the model in dir.
func TypeFor(dir string, kind gguf.Type) gguf.Type {
	if kind != DefaultType {
		return kind
	}
	model, err := readConfig(dir)
	if err != nil { // the conversion will report it
		return gguf.Q8_0
	}
	return DefaultFor(model.architecture)
}

// ParseType reads the name of a type that Convert accepts. No name is [DefaultType].
func ParseType(name string) (gguf.Type, error) {
	if name == "" {
		return DefaultType, nil
	}
	kind, err := gguf.ParseType(name)
	if _, ok := fileTypes[kind]; err != nil || !ok {
		return 0, fmt.Errorf("cannot convert to %q: choose f16 or q8_0, "+
			"then use `prism quantize` for smaller types", name)
	}
	return kind, nil
}

// WeightFiles names the safetensors files that Convert will read. It needs only the settings files,
// so a model that cannot be converted is refused before its weights are downloaded.
func WeightFiles(dir string) ([]string, error) {
	if _, err := readConfig(dir); err != nil {
		return nil, err
	}
	if _, err := readTokenizer(dir); err != nil {
		return nil, err
	}
	return shardNames(dir)
}

// Convert writes the model in dir to the file out, with matrices of type kind, which is F16 or Q8_0.
// It holds a few megabytes of weights at a time. After an error or cancellation, out is as it was.
func Convert(ctx context.Context, dir, out string, kind gguf.Type, options Options) error {
	c, err := prepare(dir, kind, options, openIn(dir))
	if err != nil {
		return err
	}
	defer c.weights.close()
	if err := checkNotSource(out, dir, slices.Concat(SettingsFiles(), c.shards)); err != nil {
		return err
	}
	return atomicfile.Write(out, func(w io.Writer) error {
		return writeModel(ctx, w, c.metadata, c.plan, options.Progress)
	})
}

// Preview returns the header that [Convert] would write. It reads the settings from dir, and only the header
// of each file that [WeightFiles] names: through open, or from dir if that is nil.
func Preview(
	dir string, kind gguf.Type, options Options, open gguf.Opener,
) (gguf.Metadata, []gguf.Tensor, error) {
	if open == nil {
		open = openIn(dir)
	}
	c, err := prepare(dir, kind, options, open)
	if err != nil {
		return nil, nil, err
	}
	c.weights.close()
	return c.metadata, outputTensors(c.plan), nil
}

// A conversion is checked and ready to be written. Its weights must be closed.
type conversion struct {
	shards   []string
	weights  *checkpoint
	metadata gguf.Metadata
	plan     []step
}

func prepare(dir string, kind gguf.Type, options Options, open gguf.Opener) (*conversion, error) {
	kind = TypeFor(dir, kind)
	if _, err := ParseType(kind.String()); err != nil {
		return nil, err
	}
	model, err := readConfig(dir)
	if err != nil {
		return nil, err
	}
	metadata, err := readMetadata(dir, model)
	if err != nil {
		return nil, err
	}
	absolute, _ := filepath.Abs(dir)
	metadata["general.name"] = cmp.Or(options.Name, filepath.Base(absolute))
	metadata["general.file_type"] = fileTypes[kind]

	shards, err := shardNames(dir)
	if err != nil {
		return nil, err
	}
	weights, err := openCheckpoint(shards, open, isLanguage)
	if err != nil {
		return nil, err
	}
	settleMTP(model, weights)
	maps.Copy(metadata, model.metadata()) // which now counts any block
	plan, err := planTensors(model, weights, kind)
	if err != nil {
		weights.close()
		return nil, err
	}
	return &conversion{shards: shards, weights: weights, metadata: metadata, plan: plan}, nil
}

func readMetadata(dir string, model *config) (gguf.Metadata, error) {
	var generation generationConfig
	if err := optional(readJSON(dir, generationFile, &generation)); err != nil {
		return nil, err
	}
	vocabulary, err := readTokenizer(dir)
	if err != nil {
		return nil, err
	}
	metadata := model.metadata()
	generation.addSampling(metadata)
	return metadata, vocabulary.addMetadata(metadata, model, generation.EOS)
}

func checkNotSource(out, dir string, names []string) error {
	target, _ := os.Stat(out)
	for _, name := range names {
		if source, err := os.Stat(filepath.Join(dir, name)); err == nil && os.SameFile(source, target) {
			return fmt.Errorf("the output %s is one of the model's own files", out)
		}
	}
	return nil
}
