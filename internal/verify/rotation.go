package verify

import (
	"math"
	"math/bits"
	"slices"

	"prism"
)

// rotation reorders the parts of a row, flips signs, and then takes the Hadamard transform of each block.
type rotation struct {
	block int
	signs *operand
	order []int32
}

// rotationShape gives successive cases every block size up to 2048.
func rotationShape(d *draw) (block, width int) {
	block = 1 << (d.number % 12)
	return block, block * d.length("blocks", 1, max(256/block, 3))
}

func newRotation(d *draw, width, block int) *rotation {
	r := &rotation{block: block}
	if d.IntN(4) > 0 {
		r.signs = d.vector("signs", width, func(d *draw, _ int, signs []float32) {
			for i := range signs {
				signs[i] = d.sign()
			}
		})
	}
	if d.flip() {
		parts := 1 + d.IntN(min(width, 48))
		for width%parts != 0 {
			parts--
		}
		for _, part := range d.Perm(parts) {
			r.order = append(r.order, int32(part))
		}
	}
	return r
}

func (r *rotation) in(t *trial) *prism.Rotation {
	return &prism.Rotation{Block: r.block, Signs: t.floats(r.signs), Order: t.guardedInts(r.order)}
}

// apply returns the rotated row and bounds on its float32 error. A nil rotation changes nothing.
func (r *rotation) apply(x []float64) (rotated, noise []float64) {
	if r == nil {
		return x, make([]float64, len(x))
	}
	rotated = slices.Clone(x)
	for to, from := range r.order {
		part := len(x) / len(r.order)
		copy(rotated[to*part:][:part], x[int(from)*part:])
	}
	r.applySigns(rotated)
	return rotated, r.transform(rotated)
}

func (r *rotation) applySigns(x []float64) {
	if r.signs == nil {
		return
	}
	for i := range x {
		x[i] *= float64(r.signs.values[i])
	}
}

// transform works in place, and returns bounds on the error.
func (r *rotation) transform(x []float64) (noise []float64) {
	root := math.Sqrt(float64(r.block))
	stages := float64(bits.Len(uint(r.block)))
	for block := range slices.Chunk(x, r.block) {
		var size float64
		for i := range block {
			block[i] /= root
			size += math.Abs(block[i])
		}
		sylvester(block)
		bound := (stages+3)*unit*size + stages*root*flushed
		noise = append(noise, slices.Repeat([]float64{bound}, r.block)...)
	}
	return noise
}

// sylvester multiplies by the Hadamard matrix as defined: [[H, H], [H, -H]] for the H of half the size.
func sylvester(x []float64) {
	if len(x) == 1 {
		return
	}
	top, bottom := x[:len(x)/2], x[len(x)/2:]
	sylvester(top)
	sylvester(bottom)
	for i := range top {
		top[i], bottom[i] = top[i]+bottom[i], top[i]-bottom[i]
	}
}

func unrotate(d *draw, s style) *problem {
	block, width := rotationShape(d)
	r := newRotation(d, width, block)
	r.order = nil
	rows := d.rows("rows", d.length("rows", 1, 20), 1, width, s.fill)
	s.spoil(d, rows)
	for row := range rows.count {
		want, bound := rows.expect(row, 0)
		copy(want, rows.at(row, 0))
		copy(bound, r.transform(want))
		r.applySigns(want)
	}
	return inBatches(rows.count, func(t *trial, batch span) { t.Unrotate(t.slice(rows, batch), r.in(t)) })
}
