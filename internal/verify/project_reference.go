package verify

import "math"

// expectProduct multiplies in float64.
func (t *target) expectProduct(input *operand) {
	w := t.weights
	r := rounding{weights: w, exact: t.exactInputs, code3: w.hasCode3()}
	inputs := make([][]float64, input.count)
	slacks := make([][]float64, input.count)
	for token := range input.count {
		x, noise := t.rotation.apply(input.at(token, 0))
		inputs[token] = x
		slacks[token] = r.slack(x, noise)
	}
	// A product of two scales may be flushed before it meets a sum of levels.
	underflow := float64(w.Columns) * flushed * topLevel * topLevel
	decoder := w.decoder()
	values := make([]float64, w.Columns)
	sizes := make([]float64, w.Columns)
	for row := range w.Rows {
		decoder.row(row, values, sizes)
		for token := range input.count {
			want, bound := t.output.expect(token, 0)
			want[row] = dot(values, inputs[token])
			bound[row] = dot(sizes, slacks[token]) + underflow
			if w.Words {
				bound[row] += wordError(values, inputs[token])
			}
		}
	}
}

// expectAdditions adds the bias, what the output held, and the adapters' terms.
func (t *target) expectAdditions(input *operand) {
	for token := range input.count {
		want, bound := t.output.expect(token, 0)
		add := func(values []float64, factor, factorError float64) {
			for i, value := range values {
				want[i] += factor * value
				size := math.Abs(want[i]) + math.Abs(factor*value) + bound[i]
				bound[i] += factorError*math.Abs(value) + 2*unit*size
			}
		}
		if t.bias != nil {
			add(t.bias.at(0, 0), 1, 0)
		}
		if t.output.values != nil {
			add(t.output.at(token, 0), 1, 0)
		}
		for _, a := range t.adapters {
			if token < a.rows.from || token >= a.rows.to {
				continue
			}
			x := input.at(token, 0)
			scale := float64(a.scale)
			for rank := range a.down.count {
				down := a.down.at(rank, 0)
				add(a.up.at(rank, 0), scale*dot(down, x), math.Abs(scale)*dotError(down, x))
			}
		}
	}
}

// dot keeps two sums, so that one addition need not wait for the last.
func dot(a, b []float64) float64 {
	var even, odd float64
	b = b[:len(a)]
	for i := 1; i < len(a); i += 2 {
		even += a[i-1] * b[i-1]
		odd += a[i] * b[i]
	}
	if last := len(a) - 1; last%2 == 0 {
		even += a[last] * b[last]
	}
	return even + odd
}

// dotError bounds the error of a float32 dot product, summed in any order and then scaled.
func dotError(a, b []float64) float64 {
	var size float64
	for i := range a {
		size += math.Abs(a[i] * b[i])
	}
	return float64(len(a)+4) * (unit*size + flushed)
}
