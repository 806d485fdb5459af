package verify

import "math"

// expectProduct multiplies in float64.
func (t *target) expectProduct(input *operand) {
	w := t.weights
	r := rounding{w, t.exactInputs, w.hasCode3()}
	inputs, slacks := make([][]float64, input.count), make([][]float64, input.count)
	for token := range input.count {
		x, noise := t.rotation.apply(input.at(token, 0))
		inputs[token], slacks[token] = x, r.slack(x, noise)
	}
	// A product of two scales may be flushed before it meets a sum of levels.
	underflow := float64(w.Columns) * flushed * topLevel * topLevel
	decoder, values, sizes := w.decoder(), make([]float64, w.Columns), make([]float64, w.Columns)
	for row := range w.Rows {
		decoder.row(row, values, sizes)
		for token := range input.count {
			want, bound := t.output.expect(token, 0)
			want[row], bound[row] = dot(values, inputs[token]), dot(sizes, slacks[token])+underflow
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
				bound[i] += factorError*math.Abs(value) + 2*unit*(math.Abs(want[i])+math.Abs(factor*value)+bound[i])
			}
		}
		if t.bias != nil {
			add(t.bias.at(0, 0), 1, 0)
		}
		if t.output.values != nil {
			add(t.output.at(token, 0), 1, 0)
		}
		for _, a := range t.adapters {
			for rank := 0; rank < a.down.count && token >= a.rows.from && token < a.rows.to; rank++ {
				x, down, scale := input.at(token, 0), a.down.at(rank, 0), float64(a.scale)
				add(a.up.at(rank, 0), scale*dot(down, x), math.Abs(scale)*dotError(down, x))
			}
		}
	}
}

func dot(a, b []float64) float64 {
	var even, odd float64
	b = b[:len(a)]
	for i := 1; i < len(a); i += 2 {
		even, odd = even+a[i-1]*b[i-1], odd+a[i]*b[i]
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
