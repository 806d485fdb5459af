package verify

import (
	"math"

	"prism"
)

func expertKernels() []kernel {
	return []kernel{
		{
			name:       "project-experts",
			generators: []generator{{name: "layouts", cases: 16, make: expertProducts}},
		},
		{name: "blend", generators: []generator{{name: "gaussian", cases: 12, make: blend}}},
	}
}

// expertProducts sends every token to every expert, last token first.
func expertProducts(d *draw) *problem {
	tokens := d.length("tokens", 1, inTurn(d, 5, 5, 5, 70))
	columns := 256 * d.length("blocks", 1, 2)
	rows := d.length("rows", 1, 100)
	kind := pick(d, products()...)
	input := d.rows("input", tokens, 1, columns, probes)
	experts := make([]*target, d.length("experts", 1, 3))
	all := &weights{}
	for i := range experts {
		w := kind.matrix(d, rows, columns, randomBytes, similarScale)
		experts[i] = &target{weights: w, output: d.rows("output", tokens, 1, rows, nil)}
		experts[i].expectProduct(input)
		all.MatrixSpec = w.MatrixSpec
		all.data = append(all.data, w.data...)
	}
	all.Experts = len(experts)
	return &problem{run: func(t *trial) error {
		matrix, err := t.pack(all)
		if err != nil {
			return err
		}
		for batch := range t.batches(tokens) {
			runExperts(t, matrix, t.slice(input, batch), experts, batch)
		}
		return nil
	}}
}

// runExperts multiplies one batch, and moves each row of the result to its expert's output.
func runExperts(t *trial, matrix *prism.Matrix, input prism.Rows, experts []*target, batch span) {
	var routing prism.Routing
	for range experts {
		routing.Counts = append(routing.Counts, int32(batch.count()))
		for token := batch.count() - 1; token >= 0; token-- {
			routing.Sources = append(routing.Sources, int32(token))
		}
	}
	count := len(routing.Sources)
	output := prism.NewRows(make([]float32, count*matrix.Rows()), count, matrix.Rows())
	t.ProjectExperts(input, routing, prism.Target{Matrix: matrix, Output: output})
	for row, token := range routing.Sources {
		expert := experts[row/batch.count()]
		copy(t.slice(expert.output, batch).Row(int(token)), output.Row(row))
	}
}

func blend(d *draw) *problem {
	tokens := d.length("tokens", 1, 12)
	terms := d.length("terms", 1, 9)
	width := d.length("width", 1, inTurn(d, 70, 2500))
	input := d.rows("input", d.length("rows", 1, 10), 1, width, gaussian)
	weights := d.rows("weights", tokens, 1, terms, gaussian)
	output := d.rows("output", tokens, 1, width, gaussian)
	var sources []int32
	for token := range tokens {
		want, bound := output.expect(token, 0)
		copy(want, output.at(token, 0))
		for _, weight := range weights.at(token, 0) {
			source := d.IntN(input.count)
			sources = append(sources, int32(source))
			for i, x := range input.at(source, 0) {
				// The sum so far carries its error along, and the product and the new sum may each round.
				want[i] += weight * x
				bound[i] += 2*unit*(math.Abs(weight*x)+math.Abs(want[i])) + flushed
			}
		}
	}
	return inBatches(tokens, func(t *trial, batch span) {
		own := sources[batch.from*terms : batch.to*terms]
		t.Blend(t.slice(output, batch), t.rows(input), t.slice(weights, batch), own)
	})
}
