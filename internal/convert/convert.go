// Package convert turns a Hugging Face model folder with safetensors weights into a GGUF file.
package convert

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"unicode/utf8"

	"prism/gguf"
	"prism/internal/atomicfile"
)

// Version goes up whenever the same folder would convert to other bytes, so that a cache of conversions can
// tell which of its files are out of date.
const Version = 1

// Names of files in a model folder.
const (
	ConfigFile          = "config.json"
	WeightsFile         = "model.safetensors"
	IndexFile           = "model.safetensors.index.json"
	TokenizerConfigFile = "tokenizer_config.json"

	generationFile = "generation_config.json"
	tokenizerFile  = "tokenizer.json"
	templateFile   = "chat_template.jinja"
)

const maxTextBytes = 64 << 20

// SettingsFiles lists the files besides the weights that a conversion reads if they exist.
func SettingsFiles() []string {
	return []string{ConfigFile, generationFile, tokenizerFile, TokenizerConfigFile, templateFile, IndexFile}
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

// ParseType reads the name of a type that Convert accepts.
func ParseType(name string) (gguf.Type, error) {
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
	if _, err := ParseType(kind.String()); err != nil {
		return err
	}
	model, err := readConfig(dir)
	if err != nil {
		return err
	}
	shards, err := shardNames(dir)
	if err != nil {
		return err
	}
	if err := checkNotSource(out, dir, slices.Concat(SettingsFiles(), shards)); err != nil {
		return err
	}
	weights, err := openCheckpoint(dir, shards)
	if err != nil {
		return err
	}
	defer weights.close()
	plan, err := planTensors(model, weights, kind)
	if err != nil {
		return err
	}
	metadata, err := readMetadata(dir, model)
	if err != nil {
		return err
	}
	absolute, _ := filepath.Abs(dir)
	metadata["general.name"] = cmp.Or(options.Name, filepath.Base(absolute))
	metadata["general.file_type"] = fileTypes[kind]
	return atomicfile.Write(out, func(w io.Writer) error {
		return writeModel(ctx, w, metadata, plan, options.Progress)
	})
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

// regularSize refuses pipes and devices, which a link in a cloned folder could name, and which may never end.
func regularSize(path string) (int64, error) {
	info, err := os.Stat(path)
	if err != nil {
		return 0, err
	}
	if !info.Mode().IsRegular() {
		return 0, fmt.Errorf("%s is not a regular file", path)
	}
	return info.Size(), nil
}

func readText(dir, name string) ([]byte, error) {
	path := filepath.Join(dir, name)
	size, err := regularSize(path)
	if err != nil {
		return nil, err
	}
	if size > maxTextBytes {
		return nil, fmt.Errorf("%s is over the limit of %d MiB", path, maxTextBytes>>20)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	// Package json would replace the bad bytes, and so alter a token or the chat template.
	if !utf8.Valid(text) {
		return nil, fmt.Errorf("%s is not UTF-8 text; save it as UTF-8", path)
	}
	if len(text) == 0 {
		return nil, fmt.Errorf("%s is empty; download it again", path)
	}
	return bytes.TrimPrefix(text, []byte("\ufeff")), nil
}

func readJSON(dir, name string, into any) error {
	text, err := readText(dir, name)
	if err != nil {
		return err
	}
	err = json.Unmarshal(text, into)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(text[:syntax.Offset], []byte("\n"))
		err = fmt.Errorf("line %d: %w", line, err)
	}
	if err != nil {
		return fmt.Errorf("%s is not the expected JSON: %w", filepath.Join(dir, name), err)
	}
	return nil
}

// optional forgives a file's absence.
func optional(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
