package model

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"math"
	"slices"

	"prism"
	"prism/gguf"
)

const (
	embeddingName = "token_embd.weight"
	headName      = "output.weight"
)

// weights is a model's parameters. bind describes them without reading any, and the load methods fill them in.
type weights struct {
	embedding  embedding
	layers     []layer
	outputNorm *vector
	head       *linear
	divisors   *vector // of RoPE's frequencies

	linears map[string]*linear
	vectors []*vector
}

// A linear is a matrix with whatever applies around it.
type linear struct {
	matrix   *prism.Matrix
	bias     *vector
	rotation *prism.Rotation
	tensor   gguf.Tensor
	digest   [sha256.Size]byte
}

// A vector is a small tensor that is kept as float32.
type vector struct {
	tensor     gguf.Tensor
	values     []float32
	transposed bool
}

// absent stands for every optional vector that the file lacks.
var absent = &vector{}

// A binder matches a file's tensors with the ones its configuration calls for, and remembers the first fault.
type binder struct {
	*Config
	architecture
	file      *gguf.File
	rotations map[string]*prism.Rotation
	weights   *weights
	bound     map[string]bool
	err       error
}

func bind(file *gguf.File, c *Config, rotations map[string]*prism.Rotation) (*weights, error) {
	w := &weights{linears: map[string]*linear{}}
	b := &binder{Config: c, architecture: architectures[c.Architecture], file: file, rotations: rotations, weights: w, bound: map[string]bool{}}
	w.embedding = embedding{tensor: b.tensor(embeddingName, c.Width, c.Vocabulary), rotation: rotations[embeddingName]}
	for i := 0; i < c.Layers && b.err == nil; i++ {
		w.layers = append(w.layers, b.layer(i))
	}
	w.outputNorm = b.vector("output_norm.weight", c.Width)
	w.divisors = b.optionalVector("rope_freqs.weight", c.RoPE.Dimensions/2)
	if _, untied := file.Tensor(headName); untied {
		w.head = b.linear("output", c.Width, c.Vocabulary)
	} else {
		w.head = b.linear("token_embd", c.Width, c.Vocabulary)
	}
	// A tensor that nothing reads means arithmetic that this package would silently leave out.
	for _, t := range file.Tensors {
		if b.err == nil && !b.bound[t.Name] && !isDraftTensor(t.Name, c) {
			b.err = unsupported("it has a tensor %q that is no part of the %s architecture", t.Name, c.Architecture)
		}
	}
	return w, b.err
}

func (b *binder) tensor(name string, shape ...int) gguf.Tensor {
	t, ok := b.file.Tensor(name)
	b.bound[name] = true
	if !ok {
		b.err = cmp.Or(b.err, fmt.Errorf("tensor %q is missing", name))
	} else if !hasShape(t, shape...) {
		b.err = cmp.Or(b.err, fmt.Errorf("tensor %q has shape %v where the metadata calls for %v", name, t.Shape, shape))
	}
	return t
}

// hasShape ignores trailing dimensions of 1, which writers may drop or add.
func hasShape(t gguf.Tensor, shape ...int) bool {
	padded := func(shape []int) []int { return slices.Concat(shape, []int{1, 1, 1, 1})[:4] }
	return slices.Equal(padded(t.Shape), padded(shape))
}

func (b *binder) linear(name string, inputs, outputs int) *linear {
	l := &linear{
		tensor:   b.tensor(name+".weight", inputs, outputs),
		bias:     b.optionalVector(name+".bias", outputs),
		rotation: b.rotations[name+".weight"],
	}
	b.weights.linears[l.tensor.Name] = l
	return l
}

func (b *binder) vector(name string, shape ...int) *vector {
	v := &vector{tensor: b.tensor(name, shape...)}
	b.weights.vectors = append(b.weights.vectors, v)
	return v
}

func (b *binder) optionalVector(name string, length int) *vector {
	if _, ok := b.file.Tensor(name); !ok {
		return absent
	}
	return b.vector(name, length)
}

func (l *linear) spec(exact bool) prism.MatrixSpec {
	return prism.MatrixSpec{Type: l.tensor.Type, Rows: l.tensor.Rows(), Columns: l.tensor.Columns(), Exact: exact}
}

// bytes returns the memory that the weights take, or usually take if they are not loaded yet.
func (w *weights) bytes(isa prism.ISA, exact bool) (total int64, err error) {
	for _, v := range w.vectors {
		total += 4 * int64(v.tensor.Weights())
	}
	for _, l := range w.linears {
		var size int
		if l.matrix != nil {
			size = l.matrix.Bytes()
		} else if size, err = l.spec(exact).Bytes(isa); err != nil {
			return 0, tensorError(l.tensor, err)
		}
		total += int64(size)
	}
	return total, nil
}

func (m *Model) loadMatrix(ctx context.Context, l *linear, data io.ReaderAt) (err error) {
	rows := sumRows(l.tensor, data)
	l.matrix, err = m.pool.NewMatrix(ctx, &m.arena, l.spec(m.options.Exact), rows)
	l.digest = digestOf(rows.checksums)
	return tensorError(l.tensor, err)
}

func (w *weights) loadVectors(file *gguf.File) (err error) {
	for _, v := range w.vectors {
		if v.values, err = readFloats(file, v.tensor); err != nil {
			return err
		}
		if v.transposed {
			v.values = transpose(v.values, v.tensor.Columns())
		}
	}
	return nil
}

func readFloats(file *gguf.File, t gguf.Tensor) ([]float32, error) {
	values, err := file.Floats(t)
	if err == nil && !finite(values...) {
		err = tensorError(t, ErrNonFinite)
	}
	return values, err
}

func finite(values ...float32) bool {
	return !slices.ContainsFunc(values, func(v float32) bool { return math.IsNaN(float64(v)) || math.IsInf(float64(v), 0) })
}

func transpose(values []float32, columns int) []float32 {
	rows, result := len(values)/columns, make([]float32, len(values))
	for i, value := range values {
		result[i%columns*rows+i/columns] = value
	}
	return result
}
