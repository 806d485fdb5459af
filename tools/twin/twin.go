package main

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"

	"prism/gguf"
	"prism/internal/arch"
	"prism/internal/atomicfile"
)

type twin struct {
	encoding
	source       *gguf.File
	sourceConfig arch.Config
	config       arch.Config
	descriptions map[string]arch.Tensor
}

func writeTwin(sourcePath, path string, kind gguf.Type, rotate bool) error {
	if placesOf[kind] == nil {
		return fmt.Errorf("a twin is PQ2_0 or Q1_0, not %v", kind)
	}
	source, err := gguf.Open(sourcePath)
	if err != nil {
		return err
	}
	defer source.Close()
	config, err := arch.ReadConfig(source)
	if err != nil {
		return err
	}
	if config.Architecture != arch.Llama || config.Heads*config.HeadSize != config.Width {
		return fmt.Errorf("%s is not a llama model whose heads fill its width", sourcePath)
	}
	t := &twin{
		encoding:     encoding{kind: kind, places: placesOf[kind], rotate: rotate},
		source:       source,
		sourceConfig: config,
		descriptions: map[string]arch.Tensor{},
	}
	t.config = t.widen(config)
	tensors := t.listTensors()
	return atomicfile.Write(path, func(w io.Writer) error {
		return gguf.Write(w, t.metadata(tensors), tensors, t.writeTensor)
	})
}

func (t *twin) widen(c arch.Config) arch.Config {
	// A norm's mean now includes the padding.
	c.Epsilon *= float32(c.Width) / float32(roundUp(c.Width))
	c.Width = t.planes() * roundUp(c.Width)
	c.FeedForward = t.planes() * roundUp(c.FeedForward)
	// Every query head gets its own keys and values, so that the copies line up.
	c.Heads = c.Width / c.HeadSize
	c.KVHeads = c.Heads
	return c
}

func (t *twin) listTensors() []gguf.Tensor {
	var tensors []gguf.Tensor
	for _, description := range arch.Tensors(&t.config) {
		if description.Presence != arch.Always && description.Name != arch.HeadName {
			continue
		}
		kind := t.kind
		if description.Role == arch.Embedding {
			kind = gguf.Q8_0
		} else if len(description.Shape) == 1 {
			kind = gguf.F32
		}
		t.descriptions[description.Name] = description
		tensors = append(tensors, gguf.Tensor{Name: description.Name, Type: kind, Shape: description.Shape})
	}
	return tensors
}

func (t *twin) metadata(tensors []gguf.Tensor) gguf.Metadata {
	metadata := maps.Clone(t.source.Metadata)
	delete(metadata, "general.file_type")
	maps.Copy(metadata, arch.Metadata(&t.config))
	if !t.rotate {
		return metadata
	}
	var names []string
	for _, tensor := range tensors {
		if tensor.Type == t.kind {
			names = append(names, tensor.Name)
		}
	}
	maps.Copy(metadata, gguf.Metadata{
		"prism.hadamard.version":      uint32(1),
		"prism.hadamard.block_size":   uint32(group),
		"prism.hadamard.transform":    "normalized-sylvester-walsh-hadamard",
		"prism.hadamard.axis":         "input-last-dimension",
		"prism.hadamard.sign_mode":    "identity",
		"prism.hadamard.weight_names": names,
	})
	return metadata
}

// sourceRows returns the rows that a tensor of the twin is made from.
func (t *twin) sourceRows(description arch.Tensor) ([][]float32, error) {
	tensor, found := t.source.Tensor(description.Name)
	if !found && description.Role == arch.Head {
		tensor, found = t.source.Tensor(arch.EmbeddingName)
	}
	if !found {
		return nil, fmt.Errorf("the source has no %s", description.Name)
	}
	values, err := t.source.Floats(tensor)
	rows := slices.Collect(slices.Chunk(values, tensor.Columns()))
	if description.Role != arch.Key && description.Role != arch.Value {
		return rows, err
	}
	var forEachQuery [][]float32
	for head := range slices.Chunk(rows, t.sourceConfig.HeadSize) {
		sharers := t.sourceConfig.Heads / t.sourceConfig.KVHeads
		forEachQuery = append(forEachQuery, slices.Repeat(head, sharers)...)
	}
	return forEachQuery, err
}

func (t *twin) writeTensor(w io.Writer, tensor gguf.Tensor) error {
	description := t.descriptions[tensor.Name]
	rows, err := t.sourceRows(description)
	if err != nil {
		return err
	}
	// A matrix writes its output once for each plane of the matrices that will read it.
	copies := 1
	if tensor.Type == t.kind && description.Role != arch.Head {
		copies = t.planes()
	}
	// Rows of padding stay all zeros, scales included.
	data := make([]byte, tensor.Rows()/copies*tensor.RowBytes())
	for i, row := range rows {
		gguf.Encode(tensor.Type, data[i*tensor.RowBytes():][:tensor.RowBytes()], t.twinRow(tensor.Type, row))
	}
	_, err = w.Write(bytes.Repeat(data, copies))
	return err
}

func (t *twin) twinRow(kind gguf.Type, row []float32) []float32 {
	if kind == t.kind {
		return t.split(row)
	}
	values := t.repeated(row)
	if isNorm := kind == gguf.F32; isNorm {
		// The padding lowers the mean square, which would otherwise enlarge the result.
		correction := float32(math.Sqrt(float64(len(row)) / float64(roundUp(len(row)))))
		for i := range values {
			values[i] *= correction
		}
	}
	return values
}
