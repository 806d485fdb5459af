package forward

import (
	"context"
	"hash/crc32"
	"io"
	"math"
	"slices"

	"prism"
	"prism/gguf"
	"prism/internal/arch"
)

// Packer says how matrices are repacked, and where to.
type Packer struct {
	Pool   *prism.Pool
	Memory prism.Memory
	Exact  bool
}

// Load reads everything but an MTP block, one part after another.
func (w *Weights) Load(ctx context.Context, packer Packer) error {
	if err := w.LoadVectors(); err != nil {
		return err
	}
	if err := w.LoadEmbedding(ctx); err != nil {
		return err
	}
	return w.LoadMatrices(ctx, packer)
}

// LoadVectors reads the small tensors.
func (w *Weights) LoadVectors() error {
	for _, t := range w.file.Tensors {
		v := w.vectors[t.Name]
		if v == nil {
			continue
		}
		values, err := readFloats(w.file, t)
		if err != nil {
			return err
		}
		if v.transposed {
			values = transpose(values, t.Columns())
		}
		v.values = values
	}
	w.frequencies = w.Config.RoPE.Frequencies(w.divisors.values)
	return nil
}

// LoadEmbedding reads through the embedding, which stays in the file. It may run beside LoadMatrices.
func (w *Weights) LoadEmbedding(ctx context.Context) error {
	return w.embedding.load(ctx, w.file.Data(w.embedding.tensor))
}

// LoadMatrices reads and repacks the matrices, in the order of the file.
func (w *Weights) LoadMatrices(ctx context.Context, packer Packer) error {
	for _, t := range w.file.Tensors {
		if l := w.linears[t.Name]; l != nil {
			if err := l.load(ctx, packer, w.file.Data(t)); err != nil {
				return err
			}
		}
	}
	return nil
}

// Borrow takes the matrices and the embedding from loaded weights of the same file, instead of loading them.
func (w *Weights) Borrow(from *Weights) {
	w.embedding = from.embedding
	for name, l := range w.linears {
		*l = *from.linears[name]
	}
}

// Matrix returns the tensor of the named matrix, the embedding being one, if the model has it.
func (w *Weights) Matrix(name string) (gguf.Tensor, bool) {
	if l := w.linears[name]; l != nil {
		return l.tensor, true
	}
	return w.embedding.tensor, name == arch.EmbeddingName
}

// Replace loads one of the matrices from other data. tensor is its [Weights.Matrix], with the data's type.
func (w *Weights) Replace(ctx context.Context, packer Packer, tensor gguf.Tensor, data io.ReaderAt) error {
	if tensor.Name == arch.EmbeddingName {
		w.embedding = &embedding{tensor: tensor, rotation: w.embedding.rotation}
		if err := w.embedding.load(ctx, data); err != nil {
			return err
		}
	}
	l := w.linears[tensor.Name]
	if l == nil { // an embedding that is not the head
		return nil
	}
	l.tensor = tensor
	return l.load(ctx, packer, data)
}

func (l *linear) load(ctx context.Context, packer Packer, data io.ReaderAt) error {
	rows := sumRows(l.tensor, data)
	matrix, err := packer.Pool.NewMatrix(ctx, packer.Memory, l.spec(packer.Exact), rows)
	if err != nil {
		return tensorError(l.tensor, err)
	}
	l.matrix = matrix
	l.digest = digestOf(rows.checksums)
	return nil
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A rowSummer notes the checksum of each row of a tensor that is read through it, while the bytes are in the
// CPU's cache anyway. Reads must be of whole rows.
type rowSummer struct {
	data      io.ReaderAt
	rowBytes  int
	checksums []uint32
}

func sumRows(t gguf.Tensor, data io.ReaderAt) rowSummer {
	return rowSummer{data: data, rowBytes: t.RowBytes(), checksums: make([]uint32, t.Rows())}
}

func (r rowSummer) ReadAt(p []byte, offset int64) (int, error) {
	n, err := r.data.ReadAt(p, offset)
	checksums := r.checksums[offset/int64(r.rowBytes):]
	for i := range n / r.rowBytes {
		checksums[i] = crc32.Checksum(p[i*r.rowBytes:][:r.rowBytes], castagnoli)
	}
	return n, err
}

func readFloats(file *gguf.File, t gguf.Tensor) ([]float32, error) {
	values, err := file.Floats(t)
	if err == nil && !Finite(values...) {
		err = tensorError(t, ErrNonFinite)
	}
	return values, err
}

// Finite reports whether none of the values is infinite or NaN.
func Finite(values ...float32) bool {
	return !slices.ContainsFunc(values, func(v float32) bool {
		return math.IsNaN(float64(v)) || math.IsInf(float64(v), 0)
	})
}

func transpose(values []float32, columns int) []float32 {
	rows := len(values) / columns
	result := make([]float32, len(values))
	for i, value := range values {
		row, column := i/columns, i%columns
		result[column*rows+row] = value
	}
	return result
}
