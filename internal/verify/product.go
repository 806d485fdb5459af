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

// products lists every type as published, each rarer layout of the two-bit types, and every type
// multiplied exactly.
func products() []product {
	var all []product
	add := func(t gguf.Type, variant string, packings ...packing) {
		all = append(all, product{weights: t, variant: variant, packings: packings})
	}
	for _, t := range gguf.Types() {
		add(t, "", ternary, sharedScales)
		if codeBytes[t].count() > 0 {
			add(t, "-code3", sharedScales)
			add(t, "-late-code3", ternary, sharedScales, lateCode3)
		}
	}
	add(gguf.Q2_0, "-unequal", ternary)
	add(gguf.Q2_0, "-unequal-code3")
	add(gguf.Q2_0, "-late-unequal", ternary, sharedScales, lateScale)
	add(gguf.Q2_0, "-zeros", ternary, zeroNeighbours)
	for _, t := range gguf.Types() {
		all = append(all, product{weights: t, exact: true})
	}
	return all
}

func productKernels() []kernel {
	var kernels []kernel
	for _, p := range products() {
		kernels = append(kernels, p.kernel())
	}
	return append(kernels, styled("product-words", 16, wordProduct))
}

func (p product) kernel() kernel {
	family := "product-"
	shapes := 6
	if p.exact {
		family = "exact-"
		shapes = 2
	}
	hugeProbes := filler(probes).times(1, 1e15)
	return kernel{name: family + strings.ToLower(p.weights.String()) + p.variant, generators: []generator{
		{name: "shapes", cases: shapes, make: p.exactly(1, 20)},
		{name: "many-tokens", cases: 1, make: p.exactly(129, 270)},
		{name: "every-byte", cases: 1, make: p.everyByte},
		{name: "probes", cases: 1, make: p.using(randomBytes, similarScale, probes)},
		{name: "outliers", cases: 1, make: p.using(randomBytes, similarScale, outliers)},
		{name: "saturating", cases: 1, make: p.using(oneByte, similarScale, saturating)},
		{name: "cancelling", cases: 1, make: p.using(oneByte, similarScale, cancelling)},
		{name: "extreme-scales", cases: 1, make: p.using(randomBytes, extremeScale, hugeProbes)},
		{name: "extreme-inputs", cases: 1, make: p.using(randomBytes, extremeScale, extreme)},
		{name: "non-finite-input", cases: 1, make: p.nonFiniteInput},
		{name: "non-finite-weight", cases: 2, make: p.nonFiniteWeight},
	}}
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
func (p product) shape(d *draw, tokens, minRows int) (rows, columns int) {
	block := p.weights.BlockWeights()
	work := caseWork / max(tokens, 4)
	columns = block * d.length("blocks", 1, min(work/32, 2304)/block)
	if p.weights == gguf.Q2_0 && d.number%3 != 2 {
		columns += columns % lowBitGroup // only whole pairs of blocks can share scales
	}
	return d.length("rows", minRows, min(work/columns, 600)), columns
}

// exactly makes problems whose inputs round to themselves, which leaves the tightest bounds.
func (p product) exactly(minTokens, maxTokens int) func(*draw) *problem {
	return func(d *draw) *problem {
		tokens := d.length("tokens", minTokens, maxTokens)
		rows, columns := p.shape(d, tokens, 1)
		return exactProduct(d, p.matrix(d, rows, columns, randomBytes, similarScale), tokens)
	}
}

func exactProduct(d *draw, w *weights, tokens int) *problem {
	target := newTarget(d, w, tokens)
	target.exactInputs = true
	return projection(d.rows("input", tokens, 1, w.Columns, exactInputs(d, w)), target)
}

func (p product) everyByte(d *draw) *problem {
	columns := p.weights.BlockWeights()
	tokens := 2
	if p.weights.IsLowBit() {
		columns = max(columns, lowBitGroup)
		tokens = windowRows
	}
	return exactProduct(d, p.matrix(d, 256*maxLanes, columns, everyByte, similarScale), tokens)
}

func (p product) using(bytes pattern, scale scaler, fill filler) func(*draw) *problem {
	return func(d *draw) *problem {
		tokens := d.length("tokens", 6, 24)
		rows, columns := p.shape(d, 2*tokens, 24)
		input := d.rows("input", tokens, 1, columns, fill)
		return projection(input, newTarget(d, p.matrix(d, rows, columns, bytes, scale), tokens))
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
	schedules := []schedule{{threads: 1, batching: whole}, {threads: 3, batching: whole}}
	return &problem{schedules: schedules, run: func(t *trial) error {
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
