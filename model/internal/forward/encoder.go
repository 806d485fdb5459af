package forward

import (
	"fmt"
	"math"
	"slices"

	"prism"
	"prism/gguf"
	"prism/internal/arch"
)

// textEncoder is the weights that only BERT has.
type textEncoder struct {
	positions, types *vector
	norm             biasedNorm
	layers           []encoderLayer
	pooler           *linear // only in a reranker
}

type encoderLayer struct {
	query, key, value, output      *linear
	up, down                       *linear
	attentionNorm, feedForwardNorm biasedNorm
}

type biasedNorm struct{ weight, bias *vector }

func (b *binder) bindEncoder() {
	w := b.weights
	tensor, _ := b.tensors.Weight(arch.NoLayer, arch.Embedding)
	w.embedding = &embedding{tensor: tensor}
	w.divisors = &vector{}
	w.encoder = &textEncoder{
		positions: b.vector(arch.Positions),
		types:     b.vector(arch.TokenTypes),
		norm:      b.biasedNorm(arch.EmbeddingNorm),
	}
	if _, present := b.tensors.Weight(arch.NoLayer, arch.Pooler); present {
		w.encoder.pooler = b.linear(arch.Pooler)
	}
	for index := range w.Config.Layers {
		b.layer = index
		w.encoder.layers = append(w.encoder.layers, encoderLayer{
			query:           b.linear(arch.Query),
			key:             b.linear(arch.Key),
			value:           b.linear(arch.Value),
			output:          b.linear(arch.AttentionOutput),
			attentionNorm:   b.biasedNorm(arch.MixerNorm),
			up:              b.linear(arch.FeedForwardUp),
			down:            b.linear(arch.FeedForwardDown),
			feedForwardNorm: b.biasedNorm(arch.FeedForwardNorm),
		})
	}
}

func (b *binder) biasedNorm(role arch.Role) biasedNorm {
	return biasedNorm{weight: b.vector(role), bias: b.addVector(b.tensors.Bias(b.layer, role))}
}

// Text is one input of an embedding or reranking model.
type Text struct {
	Tokens []int32
	// Second, if not 0, is where the second text of a pair begins.
	Second int
}

// Encoder runs BERT over whole texts, one step at a time. The texts of a step lie end to end, unpadded.
type Encoder struct {
	weights *Weights
	config  *arch.Config
	runner  *prism.Runner

	scratch
	lengths    []int // of the step's texts
	encodedRow []byte
}

// NewEncoder returns an encoder over loaded weights. It has the runner to itself.
func (w *Weights) NewEncoder(runner *prism.Runner) *Encoder {
	return &Encoder{
		weights:    w,
		config:     &w.Config,
		runner:     runner,
		encodedRow: make([]byte, w.embedding.tensor.RowBytes()),
	}
}

// Close frees the scratch space.
func (e *Encoder) Close() { e.release() }

// Run returns the pooled row of each text. The texts must fit the model's context and vocabulary.
func (e *Encoder) Run(texts []Text) ([][]float32, error) {
	e.runner.Reset()
	if err := e.embed(texts); err != nil {
		return nil, err
	}
	for i := range e.weights.encoder.layers {
		layer := &e.weights.encoder.layers[i]
		e.attend(layer)
		e.feedForward(layer)
	}
	pooled := e.pool()
	if err := e.runner.Err(); err != nil {
		return nil, err
	}
	if !Finite(pooled...) {
		return nil, fmt.Errorf("an activation: %w", ErrNonFinite)
	}
	return slices.Collect(slices.Chunk(pooled, e.config.Width)), nil
}

// embed begins a step: it fills the residual stream with the texts' tokens.
func (e *Encoder) embed(texts []Text) error {
	rows := 0
	e.lengths = e.lengths[:0]
	for _, text := range texts {
		e.lengths = append(e.lengths, len(text.Tokens))
		rows += len(text.Tokens)
	}
	if err := e.reserve(rows * encoderRowBytes(e.config)); err != nil {
		return err
	}
	e.residual = e.take(rows, e.config.Width)
	e.branch = e.free

	row := 0
	for _, text := range texts {
		for position := range text.Tokens {
			if err := e.embedToken(e.residual.Row(row), text, position); err != nil {
				return err
			}
			row++
		}
	}
	e.normalize(e.weights.encoder.norm)
	return nil
}

// encoderRowBytes is [RowBytes] for an encoder.
func encoderRowBytes(c *arch.Config) int {
	width := alignFloats(c.Width)
	return 4 * (width + max(3*width, alignFloats(c.FeedForward)))
}

func (e *Encoder) embedToken(row []float32, text Text, position int) error {
	table := e.weights.embedding
	if err := table.read(e.encodedRow, text.Tokens[position]); err != nil {
		return err
	}
	gguf.Decode(table.tensor.Type, row, e.encodedRow)
	tokenType := 0
	if text.Second > 0 && position >= text.Second && e.config.Retrieval.TokenTypes > 1 {
		tokenType = 1
	}
	ofPosition := e.weights.encoder.positions.values[position*len(row):][:len(row)]
	ofType := e.weights.encoder.types.values[tokenType*len(row):][:len(row)]
	for i := range row {
		row[i] += ofType[i] + ofPosition[i]
	}
	return nil
}

func (e *Encoder) attend(layer *encoderLayer) {
	e.free = e.branch
	queries := e.rows(e.config.Width)
	keys := e.rows(e.config.Width)
	values := e.rows(e.config.Width)
	e.runner.Project(e.residual, layer.query.into(queries), layer.key.into(keys), layer.value.into(values))
	size := e.config.HeadSize
	e.runner.AttendWithin(queries.Heads(size), keys.Heads(size), values.Heads(size), e.lengths)
	e.endBranch(queries, layer.output, layer.attentionNorm)
}

func (e *Encoder) feedForward(layer *encoderLayer) {
	e.free = e.branch
	hidden := e.rows(e.config.FeedForward)
	e.runner.Project(e.residual, layer.up.into(hidden))
	e.runner.GELU(hidden, hidden, prism.GELUErf)
	e.endBranch(hidden, layer.down, layer.feedForwardNorm)
}

// endBranch adds a product to the residual stream, and normalises the sum.
func (e *Encoder) endBranch(input prism.Rows, matrix *linear, norm biasedNorm) {
	target := matrix.into(e.residual)
	target.Accumulate = true
	e.runner.Project(input, target)
	e.normalize(norm)
}

func (e *Encoder) normalize(norm biasedNorm) {
	e.runner.LayerNorm(e.residual, e.residual, norm.weight.values, norm.bias.values, e.config.Epsilon)
}

func (l *linear) into(output prism.Rows) prism.Target {
	return prism.Target{Matrix: l.matrix, Bias: l.bias.values, Output: output}
}

// pool returns a row for each text.
func (e *Encoder) pool() []float32 {
	width := e.config.Width
	count := len(e.lengths)
	pooled := make([]float32, count*width)
	first := 0
	for i, length := range e.lengths {
		for position := range length {
			e.weights.Pool(pooled[i*width:][:width], e.residual.Row(first+position), position, length)
		}
		first += length
	}
	pooler := e.weights.encoder.pooler
	if pooler == nil {
		return pooled
	}
	result := make([]float32, len(pooled))
	e.runner.Project(prism.NewRows(pooled, count, width), pooler.into(prism.NewRows(result, count, width)))
	for i, value := range result {
		result[i] = float32(math.Tanh(float64(value)))
	}
	return result
}
