// Package prism is the checked Go interface of the C kernels. It knows matrices and buffers and nothing of models:
// to run a model, use package [prism/model].
//
// Open a [Pool], repack weights into a [Matrix], and call operations through a [Runner]. With one [ISA], every result
// is the same bit for bit whatever the number of threads and whichever other rows share the call.
package prism

// RMSNorm writes weight ⊙ x / √(mean(x²) + epsilon) for each head x of input. output may be input.
func (k *Runner) RMSNorm(output, input Rows, weight []float32, epsilon float32) {
	if output.shape() != input.shape() || len(weight) != input.width {
		k.refuse("RMSNorm of %s into %s with %d weights", input.shape(), output.shape(), len(weight))
	}
	if !k.begin() {
		return
	}
	defer k.end()
	k.args.norm = cNorm{k.rows(output), k.rows(input), lendSlice(&k.lent, weight), float64(epsilon)}
	k.run(opNorm, lend(&k.lent, &k.args.norm))
}

// Pairing says which two values of a head RoPE turns together.
type Pairing int

// The pairings of n pairs.
const (
	SplitPairs    Pairing = iota // values i and i + n, as in Qwen
	AdjacentPairs                // values 2i and 2i + 1, as in Llama
)

// RoPE turns the first n pairs of each head of values in place. Each row of angles has the n cosines, then the n
// sines, for that row of values.
func (k *Runner) RoPE(values, angles Rows, pairing Pairing) {
	if angles.count != values.count || angles.heads != 1 || angles.width%2 != 0 || angles.width > values.width {
		k.refuse("RoPE of %s by angles %s", values.shape(), angles.shape())
	}
	if !k.begin() {
		return
	}
	defer k.end()
	k.args.rope = cRoPE{k.rows(values), k.rows(angles), flag(pairing == AdjacentPairs)}
	k.run(opRoPE, lend(&k.lent, &k.args.rope))
}

// SiLUGate writes input ⊙ SiLU(gate). output may be either of them.
func (k *Runner) SiLUGate(output, input, gate Rows) { k.gate(output, input, gate, true) }

// SigmoidGate writes input ⊙ σ(gate). output may be either of them.
func (k *Runner) SigmoidGate(output, input, gate Rows) { k.gate(output, input, gate, false) }

func (k *Runner) gate(output, input, gate Rows, silu bool) {
	if output.shape() != input.shape() || gate.shape() != input.shape() {
		k.refuse("gate %s of %s into %s", gate.shape(), input.shape(), output.shape())
	}
	if !k.begin() {
		return
	}
	defer k.end()
	k.args.gate = cGate{k.rows(output), k.rows(input), k.rows(gate), flag(silu)}
	k.run(opGate, lend(&k.lent, &k.args.gate))
}

// Finite reports whether rows hold no NaN or infinity; it is false after an error too. Every operation carries a
// non-finite input through to the outputs that depend on it, so checking the last rows of a pass is enough.
func (k *Runner) Finite(rows Rows) bool {
	if !k.begin() {
		return false
	}
	defer k.end()
	k.args.finite = cFinite{input: k.rows(rows)}
	k.run(opFinite, lend(&k.lent, &k.args.finite))
	return k.err == nil && k.args.finite.found == 0
}
