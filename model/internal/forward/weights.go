// Package forward holds a model's weights and runs the forward pass. It knows no context of a call, lock or
// session: a [Pass] advances the sequences that it is handed by the rows that it is told.
//
// A new kind of layer is a mixer, as in attention.go, or a feedForward, as in experts.go, and a case where
// those are bound.
package forward

import (
	"errors"
	"fmt"

	"prism"
	"prism/gguf"
	"prism/internal/arch"
)

var (
	// ErrNonFinite is wrapped by errors about an infinite or NaN weight, activation or logit.
	ErrNonFinite = errors.New("a value is infinite or not a number")
	// ErrFileChanged is wrapped by errors about a model file that was rewritten while open.
	ErrFileChanged = errors.New("the model file changed after it was opened")
)

// Weights is a model's parameters. [Bind] describes them without reading any, and the Load methods fill them
// in. After that they are immutable.
type Weights struct {
	Config arch.Config

	file        *gguf.File
	rotated     bool
	embedding   *embedding
	layers      []layer
	outputNorm  *vector
	head        *linear
	divisors    *vector   // of RoPE's frequencies
	frequencies []float64 // of RoPE
	mtp         *mtpBlock // or nil

	encoder                    *textEncoder // BERT has this, and no layers, output norm or head
	classifier, classifierBias *vector      // of a reranker

	// These list the same again, by tensor name.
	linears map[string]*linear
	vectors map[string]*vector
}

// A linear is a matrix with whatever applies around it.
type linear struct {
	tensor   gguf.Tensor
	matrix   *prism.Matrix
	digest   digest
	bias     *vector
	rotation *prism.Rotation
	experts  int  // if not 0, the tensor has a matrix for each of so many
	words    bool // as in [prism.MatrixSpec]
}

// A vector is a small tensor that is kept as float32. One that the file lacks has no values.
type vector struct {
	tensor     gguf.Tensor
	values     []float32
	transposed bool
}

// Bind checks a file's keys and tensors against its architecture.
func Bind(file *gguf.File) (*Weights, error) {
	config, err := arch.ReadConfig(file)
	if err != nil {
		return nil, err
	}
	rotations, err := readRotations(file, &config)
	if err != nil {
		return nil, err
	}
	tensors, err := arch.Bind(file, &config)
	if err != nil {
		return nil, err
	}
	w := newWeights(config, file)
	w.rotated = rotations != nil
	b := binder{weights: w, tensors: tensors, rotations: rotations, layer: arch.NoLayer}
	w.classifier = b.vector(arch.Classifier)
	w.classifierBias = b.addVector(tensors.Bias(arch.NoLayer, arch.Classifier))
	if config.IsEncoder() {
		b.bindEncoder()
		return w, nil
	}
	b.bindEnds()
	for index := range config.Layers {
		b.layer = index
		w.layers = append(w.layers, b.bindLayer())
	}
	return w, nil
}

func newWeights(config arch.Config, file *gguf.File) *Weights {
	return &Weights{Config: config, file: file, linears: map[string]*linear{}, vectors: map[string]*vector{}}
}

// Rotated reports whether some matrices expect Hadamard-transformed inputs.
func (w *Weights) Rotated() bool { return w.rotated }

// Tied reports whether the embedding is also the output head.
func (w *Weights) Tied() bool { return w.head != nil && w.head.tensor.Name == arch.EmbeddingName }

// Bytes returns the memory that the weights take, or usually take if they are not loaded yet.
func (w *Weights) Bytes(isa prism.ISA, exact bool) (int64, error) {
	var total int64
	for _, v := range w.vectors {
		total += 4 * int64(v.tensor.Weights())
	}
	for _, l := range w.linears {
		size, err := l.bytes(isa, exact)
		if err != nil {
			return 0, tensorError(l.tensor, err)
		}
		total += int64(size)
	}
	return total, nil
}

// HeadBytes returns the memory of the loaded output head.
func (w *Weights) HeadBytes() int { return w.head.matrix.Bytes() }

// top returns the loaded matrix's first outputs alone.
func (l *linear) top(outputs int) *linear {
	if outputs == l.matrix.Rows() {
		return l
	}
	top := *l
	top.matrix = l.matrix.Top(outputs)
	if l.bias.values != nil {
		top.bias = &vector{values: l.bias.values[:outputs]}
	}
	return &top
}

func (l *linear) bytes(isa prism.ISA, exact bool) (int, error) {
	if l.matrix != nil {
		return l.matrix.Bytes(), nil
	}
	return l.spec(exact).Bytes(isa)
}

func (l *linear) spec(exact bool) prism.MatrixSpec {
	t := l.tensor
	return prism.MatrixSpec{
		Type:    t.Type,
		Rows:    t.Rows() / max(l.experts, 1),
		Experts: l.experts,
		Columns: t.Columns(),
		Exact:   exact,
		Words:   l.words,
	}
}

// A binder gives the tensors of one layer, or of none, their places in the weights.
type binder struct {
	weights   *Weights
	tensors   *arch.Binding
	rotations map[string]*prism.Rotation
	layer     int
}

// bindEnds binds what comes before and after the layers.
func (b *binder) bindEnds() {
	w := b.weights
	tensor, _ := b.tensors.Weight(arch.NoLayer, arch.Embedding)
	w.embedding = &embedding{tensor: tensor, rotation: b.rotations[tensor.Name]}
	w.outputNorm = b.vector(arch.OutputNorm)
	w.divisors = b.vector(arch.RoPEDivisors)
	if _, untied := b.tensors.Weight(arch.NoLayer, arch.Head); untied {
		w.head = b.linear(arch.Head)
	} else {
		w.head = b.linear(arch.Embedding)
	}
}

func (b *binder) linear(role arch.Role) *linear {
	tensor, _ := b.tensors.Weight(b.layer, role)
	l := &linear{
		tensor:   tensor,
		bias:     b.addVector(b.tensors.Bias(b.layer, role)),
		rotation: b.rotations[tensor.Name],
		words:    b.weights.Config.IsEncoder(),
	}
	b.weights.linears[tensor.Name] = l
	return l
}

func (b *binder) vector(role arch.Role) *vector { return b.addVector(b.tensors.Weight(b.layer, role)) }

func (b *binder) addVector(tensor gguf.Tensor, present bool) *vector {
	v := &vector{tensor: tensor}
	if present {
		b.weights.vectors[tensor.Name] = v
	}
	return v
}

// tensorError names the tensor that err, if any, is about.
func tensorError(t gguf.Tensor, err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, prism.ErrNonFinite) {
		err = ErrNonFinite
	}
	return fmt.Errorf("tensor %q: %w", t.Name, err)
}
