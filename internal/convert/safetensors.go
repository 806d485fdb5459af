package convert

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"prism/gguf"
)

const (
	maxHeaderBytes = 32 << 20
	maxShards      = 1000
)

var dataTypes = map[string]gguf.Type{"F32": gguf.F32, "F16": gguf.F16, "BF16": gguf.BF16}

// A storedTensor is an entry of a safetensors file.
type storedTensor struct {
	DataType string   `json:"dtype"`
	Shape    []int    `json:"shape"`
	Offsets  [2]int64 `json:"data_offsets"`

	data *io.SectionReader
}

// A checkpoint holds the language model's tensors from all shards, under the names that a text-only model
// gives them.
type checkpoint struct {
	tensors map[string]storedTensor
	files   []io.Closer
}

// shardNames prefers a single file to an index, as transformers does.
func shardNames(dir string) ([]string, error) {
	exists := func(name string) bool {
		_, err := os.Stat(filepath.Join(dir, name))
		return err == nil
	}
	if exists(WeightsFile) || !exists(IndexFile) {
		return []string{WeightsFile}, nil
	}
	var index struct {
		Shards map[string]string `json:"weight_map"`
	}
	if err := readJSON(dir, IndexFile, &index); err != nil {
		return nil, err
	}
	names := slices.Compact(slices.Sorted(maps.Values(index.Shards)))
	if len(names) == 0 || len(names) > maxShards {
		return nil, fmt.Errorf("%s lists %d files, not 1 to %d", IndexFile, len(names), maxShards)
	}
	for _, name := range names {
		if !filepath.IsLocal(name) {
			return nil, fmt.Errorf("%s names %.80q, which is outside the folder", IndexFile, name)
		}
	}
	return names, nil
}

// openCheckpoint leaves out the tensors that are not wanted.
func openCheckpoint(shards []string, open gguf.Opener, wanted func(name string) bool) (*checkpoint, error) {
	c := &checkpoint{tensors: map[string]storedTensor{}}
	for _, name := range shards {
		if err := c.addShard(name, open, wanted); err != nil {
			c.close()
			return nil, err
		}
	}
	return c, nil
}

func (c *checkpoint) addShard(shard string, open gguf.Opener, wanted func(name string) bool) error {
	file, size, err := open(shard)
	if err != nil {
		return fmt.Errorf("cannot read the safetensors weights: %w", err)
	}
	if closer, ok := file.(io.Closer); ok {
		c.files = append(c.files, closer)
	}
	tensors, err := readShard(file, size)
	if err != nil {
		return fmt.Errorf("%s: %w", shard, err)
	}
	for name, tensor := range tensors {
		if !wanted(name) {
			continue
		}
		name = strings.Replace(name, "language_model.", "", 1)
		if c.has(name) {
			return fmt.Errorf("%s: tensor %.80q appears twice", shard, name)
		}
		c.tensors[name] = tensor
	}
	return nil
}

func isLanguage(name string) bool { return !isSkipped(name) }

// isSkipped picks out the vision encoder, and tables that the config implies.
func isSkipped(name string) bool {
	return isVisual(name) ||
		strings.HasSuffix(name, ".rotary_emb.inv_freq")
}

func (c *checkpoint) has(name string) bool {
	_, ok := c.tensors[name]
	return ok
}

func (c *checkpoint) close() {
	for _, file := range c.files {
		_ = file.Close()
	}
}

var errCutShort = errors.New("the file is cut short; download it again")

// readFull makes one read, since each may be a request to a server.
func readFull(file io.ReaderAt, p []byte, offset int64) error {
	n, err := file.ReadAt(p, offset)
	switch {
	case n == len(p):
		return nil
	case errors.Is(err, io.EOF):
		return errCutShort
	}
	return err
}

// readShard parses a header: its length in eight bytes, then that much JSON.
func readShard(file io.ReaderAt, size int64) (map[string]storedTensor, error) {
	var prefix [8]byte
	if err := readFull(file, prefix[:], 0); err != nil {
		return nil, err
	}
	length := binary.LittleEndian.Uint64(prefix[:])
	switch {
	case bytes.HasPrefix(prefix[:], []byte("version ")):
		return nil, errors.New("it is a Git LFS pointer; run `git lfs pull`")
	case length > maxHeaderBytes:
		return nil, fmt.Errorf("not a safetensors file, or its header is over the limit of %d MiB",
			maxHeaderBytes>>20)
	case int64(length) > size-8:
		return nil, errCutShort
	}
	header := make([]byte, length)
	if err := readFull(file, header, 8); err != nil {
		return nil, err
	}
	var tensors map[string]storedTensor
	if err := json.NewDecoder(bytes.NewReader(header)).Decode(&tensors); err != nil {
		return nil, fmt.Errorf("bad safetensors header: %w", err)
	}
	delete(tensors, "__metadata__")
	start := 8 + int64(length)
	unclaimed := size - start
	for name, t := range tensors {
		begin, end := t.Offsets[0], t.Offsets[1]
		if end > size-start {
			return nil, errCutShort
		}
		// Tensors that shared their data could make a small file convert to a huge one.
		unclaimed -= end - begin
		if begin < 0 || end < begin || unclaimed < 0 {
			return nil, fmt.Errorf("tensor %.80q has impossible or shared data offsets", name)
		}
		t.data = io.NewSectionReader(file, start+begin, end-begin)
		tensors[name] = t
	}
	return tensors, nil
}

// take removes a tensor from the checkpoint after checking it against the shape that the config implies.
func (c *checkpoint) take(name string, shape []int) (source, error) {
	t, ok := c.tensors[name]
	if !ok {
		return source{}, fmt.Errorf("the weights lack tensor %s", name)
	}
	delete(c.tensors, name)
	kind, ok := dataTypes[t.DataType]
	if !ok {
		return source{}, fmt.Errorf("tensor %s has type %.20q; only F32, F16 and BF16 can be converted",
			name, t.DataType)
	}
	if !slices.Equal(t.Shape, shape) {
		return source{}, fmt.Errorf("tensor %s has shape %v, but %s implies %v",
			name, t.Shape[:min(len(t.Shape), 8)], ConfigFile, shape)
	}
	s := source{name: name, kind: kind, rows: shape[0], columns: 1, data: t.data}
	if len(shape) > 1 {
		s.columns = shape[len(shape)-1]
		for _, size := range shape[1 : len(shape)-1] {
			s.rows *= size
		}
	}
	size := t.data.Size()
	rowBytes := int64(kind.RowBytes(s.columns))
	if size%rowBytes != 0 || size/rowBytes != int64(s.rows) {
		return source{}, fmt.Errorf("tensor %s has %d bytes, which does not suit its shape", name, size)
	}
	return s, nil
}
