package verify

import (
	"math"

	"prism/gguf"
)

// wordProduct is the problem for float matrices that may be multiplied in 16-bit integers.
func wordProduct(d *draw, s style) *problem {
	tokens := d.length("tokens", 1, inTurn(d, 20, 20, 20, 150))
	columns := 32 * d.length("blocks", 1, 400/max(tokens, 8))
	rows := d.length("rows", 1, 140)
	kind := product{weights: inTurn(d, gguf.F16, gguf.F32, gguf.BF16)}
	// Equal weights and equal inputs make the largest sum that there can be.
	w := kind.matrix(d, rows, columns, pick(d, randomBytes, oneByte), similarScale)
	w.Words = true
	input := d.rows("input", tokens, 1, columns, pick(d, s.fill, s.fill, saturating, outliers))
	s.spoil(d, input)
	return projection(input, newTarget(d, w, tokens))
}

// wordError bounds what rounding both operands to 16 bits adds to the error of their product.
func wordError(a, b []float64) float64 {
	const halfStep = 0.51 / 32000 // of a row's length
	const vanishing = 1e-30       // a row with no larger value counts as zeros
	errorA := halfStep*math.Sqrt(dot(a, a)) + vanishing
	errorB := halfStep*math.Sqrt(dot(b, b)) + vanishing
	var bound float64
	for i := range a {
		bound += errorA*math.Abs(b[i]) + errorB*math.Abs(a[i]) + errorA*errorB
	}
	return bound
}
