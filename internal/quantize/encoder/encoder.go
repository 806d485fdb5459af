// Package encoder rounds weights to GGUF block types so that a matrix's outputs change as little as possible.
//
// A row is encoded in three steps. A search fits each group's scale, weighing every column by its importance.
// The columns are then rounded one at a time, each making up for the errors of the earlier ones as far as
// their inputs are correlated (the error feedback of GPTQ, arXiv 2210.17323). Last, the codes are packed.
package encoder

import (
	"errors"

	"gonum.org/v1/gonum/blas/gonum"

	"prism/gguf"
)

// ErrRange is returned for weights that are not finite, or too large for half-precision scales.
var ErrRange = errors.New("a weight is not finite or is beyond ±65504")

const (
	maxWeight = 65504
	// tileRows rows are rounded side by side, so that a column's feedback is read from memory once for all of
	// them.
	tileRows = 8
)

var blas gonum.Implementation

// Encode writes the rows in src to dst as type t, and returns their squared error under the metric.
// The type must be one of Types, with blocks that divide the metric's width.
func Encode(t gguf.Type, dst []byte, src []float32, metric *Metric) (float64, error) {
	if !inRange(src) {
		return 0, ErrRange
	}
	f := formats[t]
	width := len(metric.importance)
	tile := make([]row, min(tileRows, len(src)/width))
	for i := range tile {
		tile[i] = row{
			blocks: make([]block, width/t.BlockWeights()),
			groups: make([]line, width/f.group),
			codes:  make([]byte, width),
			errors: make([]float32, panelWidth),
		}
	}
	var total float64
	for len(src) > 0 {
		tile = tile[:min(len(tile), len(src)/width)]
		for i := range tile {
			tile[i].weights = src[:width]
			src = src[width:]
			tile[i].fit(f, metric.importance)
		}
		for _, p := range metric.panels {
			total += f.round(tile, p, metric.importance)
		}
		for i := range tile {
			dst = tile[i].pack(t, dst)
		}
	}
	return total, nil
}

// row is one row on its way through the encoder.
type row struct {
	weights []float32
	blocks  []block
	groups  []line
	codes   []byte
	errors  []float32 // of the current panel, in the order of rounding
}

func (r *row) fit(f *format, importance []float32) {
	blockWeights := len(r.weights) / len(r.blocks)
	blockGroups := len(r.groups) / len(r.blocks)
	for i := range r.blocks {
		from, to := i*blockWeights, (i+1)*blockWeights
		r.blocks[i] = f.fit(r.groups[i*blockGroups:][:blockGroups], r.weights[from:to], importance[from:to])
	}
}

// pack writes the row at the start of dst and returns the rest.
func (r *row) pack(t gguf.Type, dst []byte) []byte {
	pack := formats[t].pack
	weights, size := t.BlockWeights(), t.BlockBytes()
	for i := range r.blocks {
		clear(dst[:size])
		pack(dst[:size], &r.blocks[i], r.codes[i*weights:][:weights])
		dst = dst[size:]
	}
	return dst
}

// round chooses the codes of a panel's columns and returns the error that remains.
func (f *format) round(tile []row, p panel, importance []float32) float64 {
	var total float64
	feedback := p.feedback
	for n, column := range p.order {
		group := column / f.group
		var squares float32
		for i := range tile {
			r := &tile[i]
			target := r.weights[column]
			if len(feedback) > 0 { // make up for the errors of the n earlier columns
				target += blas.Sdot(n, feedback, 1, r.errors, 1)
			}
			l := r.groups[group]
			cell := clampedCell((target - l.offset) * reciprocal(l.scale))
			rounded := l.scale*f.level[cell] + l.offset
			r.codes[column] = f.code[cell]
			r.errors[n] = r.weights[column] - rounded
			squares += (target - rounded) * (target - rounded)
		}
		total += float64(squares) * float64(importance[column])
		feedback = feedback[min(n, len(feedback)):]
	}
	return total
}
