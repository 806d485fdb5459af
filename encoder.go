package prism

import "prism/internal/abi"

// LayerNorm writes weight ⊙ (x − mean(x)) / √(variance(x) + epsilon) + bias for each head x of input. output
// may be input.
func (k *Runner) LayerNorm(output, input Rows, weight, bias []float32, epsilon float32) {
	if output.shape() != input.shape() || len(weight) != input.width || len(bias) != input.width {
		k.refuse("LayerNorm of %s into %s with %d weights and %d biases",
			input.shape(), output.shape(), len(weight), len(bias))
	}
	if !k.begin() {
		return
	}
	defer k.end()
	k.args.layerNorm = abi.LayerNorm{
		Output:  k.rows(output),
		Input:   k.rows(input),
		Weight:  abi.LendSlice(&k.lent, weight),
		Bias:    abi.LendSlice(&k.lent, bias),
		Epsilon: float64(epsilon),
	}
	k.run(abi.OpLayerNorm, abi.Lend(&k.lent, &k.args.layerNorm))
}

// GELUForm says which of the two formulas for GELU a model was trained with.
type GELUForm int

// The forms of GELU.
const (
	GELUErf  GELUForm = iota // ½x·(1 + erf(x/√2))
	GELUTanh                 // ½x·(1 + tanh(√(2/π)·(x + 0.044715x³)))
)

// GELU writes the activation of each value of input. output may be input.
func (k *Runner) GELU(output, input Rows, form GELUForm) {
	if output.shape() != input.shape() {
		k.refuse("GELU of %s into %s", input.shape(), output.shape())
	}
	if !k.begin() {
		return
	}
	defer k.end()
	k.args.gelu = abi.GELU{Output: k.rows(output), Input: k.rows(input), ByTanh: abi.Flag(form == GELUTanh)}
	k.run(abi.OpGELU, abi.Lend(&k.lent, &k.args.gelu))
}

// AttendWithin replaces each head of queries by softmax(q·k/√size)·v over all the rows of its own text. The
// texts lie end to end and have the given lengths. It needs no cache, and computes in float32.
func (k *Runner) AttendWithin(queries, keys, values Rows, lengths []int) {
	if keys.shape() != queries.shape() || values.shape() != queries.shape() {
		k.refuse("AttendWithin of %s to keys %s and values %s", queries.shape(), keys.shape(), values.shape())
	}
	first := 0
	for _, length := range lengths {
		if !holds(queries, first, length) {
			k.refuse("AttendWithin of %d rows from %d of %s", length, first, queries.shape())
		}
		first += length
	}
	if !k.begin() {
		return
	}
	defer k.end()
	k.args.within = abi.AttendWithin{
		Queries: k.rows(queries),
		Keys:    k.rows(keys),
		Values:  k.rows(values),
		Lengths: abi.LendList(&k.lent, lengths),
	}
	k.run(abi.OpAttendWithin, abi.Lend(&k.lent, &k.args.within))
}
