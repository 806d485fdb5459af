package verify

import (
	"prism"
	"prism/gguf"
)

// projectKernels check what a projection does around its products.
func projectKernels() []kernel {
	return []kernel{
		{name: "project-large", generators: []generator{
			{name: "tall", cases: 2, make: tallProduct},
			{name: "wide", cases: 4, make: wideProduct},
		}},
		{name: "project-mixed", generators: []generator{{name: "layouts", cases: 6, make: mixedTargets}}},
		{name: "project-rotation", generators: []generator{
			{name: "gaussian", cases: 24, make: rotatedProduct(gaussian)},
			{name: "extreme", cases: 2, make: rotatedProduct(extreme)},
		}},
		{name: "project-adapter", generators: []generator{
			{name: "gaussian", cases: 12, make: adaptedProduct},
		}},
	}
}

// target is a matrix that reads a projection's input.
type target struct {
	weights      *weights
	output, bias *operand // an output that has values is accumulated into
	rotation     *rotation
	adapters     []adapter
	exactInputs  bool
}

type adapter struct {
	down, up *operand
	scale    float32
	rows     span
}

func newTarget(d *draw, w *weights, tokens int) *target {
	small := filler(gaussian).times(0.1)
	t := &target{weights: w, output: d.rows("output", tokens, 1, w.Rows, pick(d, nil, nil, nil, small))}
	if d.IntN(4) == 0 {
		t.bias = d.vector("bias", w.Rows, small)
	}
	return t
}

// largeProduct has one of the layouts that matter most, and enough work to keep several threads busy.
func largeProduct(d *draw, tokens, rows, blocks int) *problem {
	p := product{weights: inTurn(d, gguf.PQ2_0, gguf.Q1_0, gguf.Q4_0, gguf.F16), packings: []packing{ternary}}
	return exactProduct(d, p.matrix(d, rows, blocks*lowBitGroup, randomBytes, similarScale), tokens)
}

func tallProduct(d *draw) *problem {
	tokens := d.length("tokens", 1, 40)
	return largeProduct(d, tokens, d.length("rows", 2000, 160_000/tokens), 1)
}

func wideProduct(d *draw) *problem {
	tokens := d.length("tokens", 40, 136)
	rows := d.length("rows", 49, 110)
	return largeProduct(d, tokens, rows, d.length("blocks", 20, 40))
}

// mixedTargets has more targets than one pass takes, some of them alike, with every option.
func mixedTargets(d *draw) *problem {
	tokens := d.length("tokens", 1, 16)
	columns := 256 * d.length("blocks", 1, 2)
	all := products()
	kinds := []product{pick(d, all...), pick(d, all...), pick(d, all...), {weights: gguf.PTQ1_0}}
	rotations := []*rotation{nil, newRotation(d, columns, 64), newRotation(d, columns, 256)}[:inTurn(d, 1, 3)]
	targets := make([]*target, d.length("targets", 9, 20))
	for i := range targets {
		kind := pick(d, kinds...)
		w := kind.matrix(d, d.length("rows", 1, 130), columns, randomBytes, similarScale)
		targets[i] = newTarget(d, w, tokens)
		targets[i].rotation = pick(d, rotations...)
		targets[i].addAdapters(d, pick(d, 0, 0, 1, 2))
	}
	return projection(d.rows("input", tokens, 1, columns, probes), targets...)
}

// rotatedProduct has float weights, which add no rounding of the input to the bound.
func rotatedProduct(fill filler) func(*draw) *problem {
	return func(d *draw) *problem {
		tokens := d.length("tokens", 1, 12)
		block, columns := rotationShape(d)
		w := product{weights: gguf.F32}.matrix(d, 24, columns, randomBytes, similarScale)
		t := newTarget(d, w, tokens)
		t.rotation = newRotation(d, columns, block)
		t.addAdapters(d, d.IntN(2))
		return projection(d.rows("input", tokens, 1, columns, fill), t)
	}
}

func adaptedProduct(d *draw) *problem {
	tokens := d.length("tokens", 1, 16)
	columns := d.length("columns", 1, 200)
	input := d.rows("input", tokens, 1, columns, gaussian)
	if d.number%4 == 3 {
		d.poison(input, d.IntN(tokens))
	}
	targets := make([]*target, d.length("targets", 1, 3))
	for i := range targets {
		rows := d.length("rows", 1, 2200)
		w := product{weights: gguf.F16}.matrix(d, rows, columns, randomBytes, similarScale)
		targets[i] = newTarget(d, w, tokens)
		targets[i].addAdapters(d, 1+d.IntN(3))
	}
	return projection(input, targets...)
}

func (t *target) addAdapters(d *draw, count int) {
	for range count {
		rank := pick(d, 1, 1, 2, 5, 17)
		tokens := t.output.count
		from := pick(d, 0, d.IntN(tokens+1))
		t.adapters = append(t.adapters, adapter{
			down:  d.rows("adapter down", rank, 1, t.weights.Columns, gaussian),
			up:    d.rows("adapter up", rank, 1, t.weights.Rows, gaussian),
			scale: pick[float32](d, 1, -0.3, 0.05),
			rows:  span{from: from, to: pick(d, tokens, from+d.IntN(tokens-from+1))},
		})
	}
}

// projection is the problem of multiplying input by all targets in one call.
func projection(input *operand, targets ...*target) *problem {
	for _, target := range targets {
		target.expectProduct(input)
		target.expectAdditions(input)
	}
	return &problem{run: func(t *trial) error {
		calls, err := t.targets(targets)
		if err != nil {
			return err
		}
		for batch := range t.batches(input.count) {
			for i, target := range targets {
				calls[i].Output = t.slice(target.output, batch)
				calls[i].Adapters = target.lowRanks(t, batch)
			}
			t.Project(t.slice(input, batch), calls...)
		}
		return nil
	}}
}

// targets returns what the kernels are told of each target, but for what depends on the batch.
func (t *trial) targets(targets []*target) ([]prism.Target, error) {
	calls := make([]prism.Target, len(targets))
	// Targets that share a rotation get the same pointer, as they do in a model.
	rotations := map[*rotation]*prism.Rotation{nil: nil}
	for i, target := range targets {
		matrix, err := t.pack(target.weights)
		if err != nil {
			return nil, err
		}
		if _, ok := rotations[target.rotation]; !ok {
			rotations[target.rotation] = target.rotation.in(t)
		}
		calls[i] = prism.Target{
			Matrix:     matrix,
			Rotation:   rotations[target.rotation],
			Bias:       t.floats(target.bias),
			Accumulate: target.output.values != nil,
		}
	}
	return calls, nil
}

func (t *target) lowRanks(in *trial, batch span) (terms []prism.LowRank) {
	for _, a := range t.adapters {
		rows := batch.within(a.rows)
		terms = append(terms, prism.LowRank{
			Down:     in.rows(a.down),
			Up:       in.rows(a.up),
			Scale:    a.scale,
			FirstRow: rows.from - batch.from,
			RowCount: rows.count(),
		})
	}
	return terms
}
