package forward

import (
	"bytes"
	"context"
	"crypto/sha256"
	"io"

	"prism"
	"prism/gguf"
	"prism/internal/arch"
)

// Projector is the loaded weights of a vision encoder. It is immutable; an [Encoding] runs it.
type Projector struct {
	Config arch.Projector
	// Fingerprint tells projectors apart by their shape and every weight. Saved sessions depend on it.
	Fingerprint [sha256.Size]byte

	cache              prism.Cache // for the keys and values of one layer
	patches            affine
	positions          prism.Rows
	layers             []visionLayer
	postNorm           layerNorm
	mergeUp, mergeDown affine
}

type visionLayer struct {
	attentionNorm, feedForwardNorm layerNorm
	query, key, value, output      affine
	up, down                       affine
}

// An affine is a matrix with a bias.
type affine struct {
	matrix *prism.Matrix
	bias   []float32
}

func (a affine) into(output prism.Rows) prism.Target {
	return prism.Target{Matrix: a.matrix, Bias: a.bias, Output: output}
}

func (a affine) addedTo(output prism.Rows) prism.Target {
	return prism.Target{Matrix: a.matrix, Bias: a.bias, Output: output, Accumulate: true}
}

type layerNorm struct{ weight, bias []float32 }

// LoadProjector reads the weights of a file that [arch.ReadProjector] has checked.
func LoadProjector(
	ctx context.Context,
	file *gguf.File,
	c arch.Projector,
	packer Packer,
) (*Projector, error) {
	l := projectorLoader{ctx: ctx, file: file, packer: packer, digests: map[string]digest{}}
	p := &Projector{
		Config:    c,
		cache:     visionCache(&c, packer.Exact),
		patches:   l.patches(&c),
		postNorm:  l.norm(arch.VisionPostNorm),
		mergeUp:   l.affine(arch.VisionMergeUp),
		mergeDown: l.affine(arch.VisionMergeDown),
	}
	positions := l.floats(arch.VisionPositions + ".weight")
	for index := range c.Layers {
		p.layers = append(p.layers, l.layer(arch.ProjectorLayer(index)))
	}
	if l.err != nil {
		return nil, l.err
	}
	p.positions = prism.NewRows(positions, c.PositionSide*c.PositionSide, c.Width)
	p.Fingerprint = l.fingerprint(&c)
	return p, nil
}

func visionCache(c *arch.Projector, exact bool) prism.Cache {
	cache := prism.Cache{Type: prism.CacheInt8, Layers: 1, Heads: c.Heads, HeadSize: c.HeadSize()}
	if exact {
		cache.Type = prism.CacheF32
	}
	return cache
}

// A projectorLoader does nothing after its first error, so that its caller checks once.
type projectorLoader struct {
	ctx     context.Context
	file    *gguf.File
	packer  Packer
	digests map[string]digest // of the tensors that have been read
	err     error
}

func (l *projectorLoader) fingerprint(c *arch.Projector) digest {
	hash := sha256.New()
	write(hash, "%d %v %v %v\n", c.Heads, c.Epsilon, c.Mean, c.Deviation)
	for _, t := range l.file.Tensors {
		write(hash, "%s %s %d %d\n", t.Name, t.Type, t.Shape, l.digests[t.Name])
	}
	return digest(hash.Sum(nil))
}

func (l *projectorLoader) tensor(name string) gguf.Tensor {
	t, _ := l.file.Tensor(name)
	return t
}

func (l *projectorLoader) floats(name string) (values []float32) {
	if l.err == nil {
		values, l.err = readFloats(l.file, l.tensor(name))
		l.digests[name] = digestOf(values)
	}
	return values
}

func (l *projectorLoader) norm(name string) layerNorm {
	return layerNorm{weight: l.floats(name + ".weight"), bias: l.floats(name + ".bias")}
}

func (l *projectorLoader) layer(prefix string) visionLayer {
	qkv := l.split(prefix+arch.VisionQKV, 3, false)
	return visionLayer{
		attentionNorm:   l.norm(prefix + arch.VisionAttentionNorm),
		query:           qkv[0],
		key:             qkv[1],
		value:           qkv[2],
		output:          l.affine(prefix + arch.VisionAttentionOutput),
		feedForwardNorm: l.norm(prefix + arch.VisionFeedForwardNorm),
		up:              l.affine(prefix + arch.VisionUp),
		down:            l.split(prefix+arch.VisionDown, 1, true)[0],
	}
}

func (l *projectorLoader) affine(name string) affine { return l.split(name, 1, false)[0] }

// split reads a matrix as equal runs of its rows. padded adds columns of zeros up to [paddedWidth].
func (l *projectorLoader) split(name string, count int, padded bool) []affine {
	tensor := l.tensor(name + ".weight")
	bias := l.floats(name + ".bias")
	summed := sumRows(tensor, l.file.Data(tensor))
	spec := prism.MatrixSpec{
		Type:    tensor.Type,
		Rows:    tensor.Rows() / count,
		Columns: tensor.Columns(),
		Words:   true,
	}
	var data io.ReaderAt = summed
	if padded {
		spec.Columns = paddedWidth(spec.Columns)
		data = paddedRows{
			data:        summed,
			rowBytes:    tensor.RowBytes(),
			paddedBytes: spec.Type.RowBytes(spec.Columns),
		}
	}
	partBytes := int64(spec.Rows) * int64(spec.Type.RowBytes(spec.Columns))
	parts := make([]affine, count)
	for i := 0; i < count && l.err == nil; i++ {
		parts[i].matrix = l.pack(tensor, spec, io.NewSectionReader(data, int64(i)*partBytes, partBytes))
		parts[i].bias = bias[i*spec.Rows:][:spec.Rows]
	}
	l.digests[tensor.Name] = digestOf(summed.checksums)
	return parts
}

// patches adds up the weights for the two frames of a video, since a still image fills both.
func (l *projectorLoader) patches(c *arch.Projector) affine {
	weights := l.floats(arch.VisionPatches + ".weight")
	second := l.floats(arch.VisionSecondFrame)
	bias := l.floats(arch.VisionPatches + ".bias")
	if l.err != nil {
		return affine{}
	}
	for i := range weights {
		weights[i] += second[i]
	}
	data := make([]byte, gguf.F32.RowBytes(len(weights)))
	gguf.Encode(gguf.F32, data, weights)
	spec := prism.MatrixSpec{Type: gguf.F32, Rows: c.Width, Columns: c.PatchValues()}
	return affine{matrix: l.pack(l.tensor(arch.VisionSecondFrame), spec, bytes.NewReader(data)), bias: bias}
}

func (l *projectorLoader) pack(tensor gguf.Tensor, spec prism.MatrixSpec, data io.ReaderAt) *prism.Matrix {
	spec.Exact = l.packer.Exact
	matrix, err := l.packer.Pool.NewMatrix(l.ctx, l.packer.Memory, spec, data)
	l.err = tensorError(tensor, err)
	return matrix
}

// paddedWidth rounds a number of columns up to what integer products take. The 27B's 4,304 fall short.
func paddedWidth(columns int) int {
	const block = 32
	return (columns + block - 1) / block * block
}

// paddedRows reads rows with zeros added to each. Reads must be of whole rows.
type paddedRows struct {
	data                  io.ReaderAt
	rowBytes, paddedBytes int
}

func (r paddedRows) ReadAt(p []byte, offset int64) (int, error) {
	count := len(p) / r.paddedBytes
	stored := make([]byte, count*r.rowBytes)
	if n, err := r.data.ReadAt(stored, offset/int64(r.paddedBytes)*int64(r.rowBytes)); n < len(stored) {
		return 0, err
	}
	clear(p)
	for i := range count {
		copy(p[i*r.paddedBytes:], stored[i*r.rowBytes:][:r.rowBytes])
	}
	return len(p), nil
}
