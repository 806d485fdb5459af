// Package randommodel makes GGUF models with random weights. Their text is noise, but a token costs what it
// does in a real model of the same shape. The same arguments always give the same bytes.
package randommodel

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"sort"

	"prism/gguf"
	"prism/internal/arch"
	"prism/internal/atomicfile"
)

// Open returns a model whose matrices have the given type. Its data is made up as it is read, and takes no
// disk or memory.
func Open(shape Shape, weights gguf.Type) (*gguf.File, error) {
	file, err := newImage(shape, weights)
	if err != nil {
		return nil, err
	}
	return gguf.Read(file, file.size)
}

// WriteFile saves the model that Open returns.
func WriteFile(path string, shape Shape, weights gguf.Type) error {
	file, err := newImage(shape, weights)
	if err != nil {
		return err
	}
	return file.save(path)
}

func (m *image) save(path string) error {
	return atomicfile.Write(path, func(w io.Writer) error {
		_, err := io.Copy(w, io.NewSectionReader(m, 0, m.size))
		return err
	})
}

// image is a GGUF file as a series of extents: the header, then one for each tensor.
type image struct {
	extents []extent
	size    int64
}

// extent repeats a pattern, beginning at phase, from its start to that of the next extent.
type extent struct {
	start, phase int64
	pattern      []byte
}

func newImage(shape Shape, weights gguf.Type) (*image, error) {
	random := rand.New(rand.NewPCG(1, 2))
	table := slices.Concat(shape.tensors(), shape.mtpTensors())
	tensors := make([]gguf.Tensor, len(table))
	stocks := make([]stock, len(table))
	for i, t := range table {
		tensors[i] = gguf.Tensor{Name: t.Name, Type: shape.storedType(t, weights), Shape: t.Shape}
		if t.Layer == shape.Layers && t.Kind == arch.Matrix && !t.IsRouter() {
			tensors[i].Type = gguf.Q4_0 // as in Bonsai 2.5's block for multi-token prediction
		}
		stocks[i] = stock{values: valuesFor(t), weights: tensors[i].Type, columns: tensors[i].Columns()}
	}
	return fillImage(shape.metadata(random), tensors, stocks, random)
}

// fillImage fills each tensor from its stock.
func fillImage(
	metadata gguf.Metadata,
	tensors []gguf.Tensor,
	stocks []stock,
	random *rand.Rand,
) (*image, error) {
	header, err := writeHeader(metadata, tensors)
	if err != nil {
		return nil, err
	}
	file := &image{extents: []extent{{pattern: header}}, size: int64(len(header))}
	patterns := map[stock][]byte{}
	for i, tensor := range tensors {
		s := stocks[i]
		if patterns[s] == nil {
			patterns[s] = s.generate(random)
		}
		// Tensors that share a pattern begin at different blocks of it.
		phase := random.IntN(s.blocks()) * tensor.Type.BlockBytes()
		file.extents = append(file.extents,
			extent{start: file.size, phase: int64(phase), pattern: patterns[s]})
		const alignment = 32
		file.size += (tensor.Size() + alignment - 1) &^ (alignment - 1)
	}
	return file, nil
}

// storedType follows the Bonsai files.
func (s Shape) storedType(t arch.Tensor, weights gguf.Type) gguf.Type {
	switch values := valuesFor(t); {
	case values == gateValues:
		return gguf.BF16
	case values != matrixValues, t.IsRouter():
		return gguf.F32
	case s.FloatEmbedding && t.Role == arch.Embedding:
		return gguf.F16
	case s.MixesTypes && s.getsMoreBits(t):
		return gguf.Q6_K
	}
	return weights
}

// getsMoreBits follows llama-quantize's Q4_K_M. It picks the head, and the value and down matrices in the
// outer eighths of the layers and in every third between them.
func (s Shape) getsMoreBits(t arch.Tensor) bool {
	switch t.Role {
	case arch.Head:
		return true
	case arch.Embedding:
		return s.Tied
	case arch.Value, arch.FeedForwardDown, arch.ExpertDown:
		eighth := s.Layers / 8
		return t.Layer < eighth || t.Layer >= 7*s.Layers/8 || (t.Layer-eighth)%3 == 2
	}
	return false
}

// writeHeader returns all of a file that precedes the first tensor's data.
func writeHeader(metadata gguf.Metadata, tensors []gguf.Tensor) ([]byte, error) {
	var header bytes.Buffer
	stop := errors.New("the header is complete")
	err := gguf.Write(&header, metadata, tensors, func(io.Writer, gguf.Tensor) error { return stop })
	if !errors.Is(err, stop) {
		return nil, err
	}
	return header.Bytes(), nil
}

// ReadAt implements io.ReaderAt.
func (m *image) ReadAt(p []byte, offset int64) (int, error) {
	for done := 0; done < len(p); {
		at := offset + int64(done)
		if at >= m.size {
			return done, io.EOF
		}
		next := sort.Search(len(m.extents), func(i int) bool { return m.extents[i].start > at })
		e := m.extents[next-1]
		end := m.size
		if next < len(m.extents) {
			end = m.extents[next].start
		}
		rest := e.pattern[(at-e.start+e.phase)%int64(len(e.pattern)):]
		done += copy(p[done:], rest[:min(int64(len(rest)), end-at)])
	}
	return len(p), nil
}
