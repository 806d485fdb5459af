package verify

import (
	"errors"
	"fmt"
	"strings"

	"prism"
	"prism/gguf"
)

// caseWork is about the most multiplications in an ordinary case.
const caseWork = 1 << 20

// product is a kind of matrix.
type product struct {
	weights  gguf.Type
	exact    bool
	variant  string
	packings []packing
}

// products lists every type as published, each rarer layout of the two-bit types, and every type multiplied exactly.
func products() []product {
	var all []product
	for _, t := range gguf.Types() {
		all = append(all, product{t, false, "", []packing{ternary, sharedScales}})
		if formats[t].codes.count() > 0 {
			all = append(all,
				product{t, false, "-code3", []packing{sharedScales}},
				product{t, false, "-late-code3", []packing{ternary, sharedScales, lateCode3}})
		}
	}
	all = append(all,
		product{gguf.Q2_0, false, "-unequal", []packing{ternary}},
		product{gguf.Q2_0, false, "-unequal-code3", nil},
		product{gguf.Q2_0, false, "-late-unequal", []packing{ternary, sharedScales, lateScale}},
		product{gguf.Q2_0, false, "-zeros", []packing{ternary, zeroNeighbours}})
	for _, t := range gguf.Types() {
		all = append(all, product{weights: t, exact: true})
	}
	return all
}

func productKernels() []kernel {
	var kernels []kernel
	for _, p := range products() {
		family, shapes := "product-", 6
		if p.exact {
			family, shapes = "exact-", 2
		}
		kernels = append(kernels, kernel{name: family + strings.ToLower(p.weights.String()) + p.variant, generators: []generator{
			{"shapes", shapes, func(d *draw) *problem { return p.exactly(d, d.length("tokens", 1, 20)) }},
			{"many-tokens", 1, func(d *draw) *problem { return p.exactly(d, d.length("tokens", 129, 270)) }},
			{"every-byte", 1, p.everyByte},
			{"probes", 1, p.using(randomBytes, similarScale, probes)},
			{"outliers", 1, p.using(randomBytes, similarScale, outliers)},
			{"saturating", 1, p.using(oneByte, similarScale, saturating)},
			{"cancelling", 1, p.using(oneByte, similarScale, cancelling)},
			{"extreme-scales", 1, p.using(randomBytes, extremeScale, filler(probes).times(1, 1e15))},
			{"extreme-inputs", 1, p.using(randomBytes, extremeScale, extreme)},
			{"non-finite-input", 1, p.nonFiniteInput},
			{"non-finite-weight", 2, p.nonFiniteWeight},
		}})
	}
	return kernels
}

// matrix makes weights of this kind.
func (p product) matrix(d *draw, rows, columns int, bytes pattern, scale scaler) *weights {
	w := newWeights(prism.MatrixSpec{Type: p.weights, Rows: rows, Columns: columns, Exact: p.exact})
	bytes(d, w)
	w.setScales(d, scale)
	for _, edit := range p.packings {
		edit(d, w)
	}
	return w
}

// shape draws a matrix that the tokens multiply in a case's time.
func (p product) shape(d *draw, tokens, leastRows int) (rows, columns int) {
	block, work := p.weights.BlockWeights(), caseWork/max(tokens, 4)
	columns = block * d.length("blocks", 1, min(work/32, 2304)/block)
	if p.weights == gguf.Q2_0 && d.number%3 != 2 {
		columns += columns % lowBitGroup // only whole pairs of blocks can share scales
	}
	return d.length("rows", leastRows, min(work/columns, 600)), columns
}

func (p product) exactly(d *draw, tokens int) *problem {
	rows, columns := p.shape(d, tokens, 1)
	return exactProduct(d, p.matrix(d, rows, columns, randomBytes, similarScale), tokens)
}

func exactProduct(d *draw, w *weights, tokens int) *problem {
	target := newTarget(d, w, tokens)
	target.exactInputs = true
	return projection(d.rows("input", tokens, 1, w.Columns, exactInputs(d, w)), target)
}

func (p product) everyByte(d *draw) *problem {
	columns, tokens := p.weights.BlockWeights(), 2
	if formats[p.weights].lowBit {
		columns, tokens = max(columns, lowBitGroup), windowRows
	}
	return exactProduct(d, p.matrix(d, 256*maxLanes, columns, everyByte, similarScale), tokens)
}

func (p product) using(bytes pattern, scale scaler, fill filler) func(*draw) *problem {
	return func(d *draw) *problem {
		tokens := d.length("tokens", 6, 24)
		rows, columns := p.shape(d, 2*tokens, 24)
		return projection(d.rows("input", tokens, 1, columns, fill), newTarget(d, p.matrix(d, rows, columns, bytes, scale), tokens))
	}
}

// nonFiniteInput spoils every other token. The rest must not notice.
func (p product) nonFiniteInput(d *draw) *problem {
	const tokens = 12
	rows, columns := p.shape(d, 4*tokens, 1)
	input := d.rows("input", tokens, 1, columns, probes)
	for row := 0; row < tokens; row += 2 {
		d.poison(input, row)
	}
	return projection(input, newTarget(d, p.matrix(d, rows, columns, randomBytes, extremeScale), tokens))
}

func (p product) nonFiniteWeight(d *draw) *problem {
	rows, columns := p.shape(d, 1, 1)
	w := p.matrix(d, rows, columns, randomBytes, similarScale)
	w.spoil(d)
	return &problem{schedules: []schedule{{1, whole}, {3, whole}}, run: func(t *trial) error {
		_, err := t.pack(w)
		switch {
		case err == nil:
			return fmt.Errorf("a matrix of %s with a non-finite scale or weight was accepted", w.Type)
		case errors.Is(err, prism.ErrNonFinite):
			return nil
		}
		return err
	}}
}
