package prism

import "prism/internal/abi"

// Recurrence says that RowCount rows of a step, from FirstRow on, carry one sequence from state Before to
// state After. A nil Before is the zero state. After may be Before; if it is other memory, Before survives as
// a snapshot that cost no copy. With no rows, After becomes a copy of Before.
type Recurrence struct {
	Before, After      []float32
	FirstRow, RowCount int
}

// Convolve writes SiLU of a causal convolution of each column of input. taps has a row for each tap, the one
// that meets the current row last. A state is the latest taps.Count() - 1 input rows. output must not overlap
// input.
func (k *Runner) Convolve(output, input, taps Rows, sequences []Recurrence) {
	tapsFit := taps.count >= 1 && taps.hasShape(taps.count, input.width)
	if output.shape() != input.shape() || input.heads != 1 || !tapsFit {
		k.refuse("Convolve of %s into %s with taps %s", input.shape(), output.shape(), taps.shape())
	}
	k.checkRecurrences(sequences, input, (taps.count-1)*taps.width)
	if !k.begin() {
		return
	}
	defer k.end()
	k.args.convolve = abi.Convolve{
		Output:    k.rows(output),
		Input:     k.rows(input),
		Taps:      k.rows(taps),
		Sequences: k.recurrenceList(sequences),
	}
	k.run(abi.OpConvolve, abi.Lend(&k.lent, &k.args.convolve))
}

// Delta holds the inputs of the gated delta rule.
type Delta struct {
	// Queries, Keys and Values are split into heads. Value head h uses query and key head h mod their number;
	// the kernel normalises those to unit length and divides queries by √size.
	Queries, Keys, Values Rows
	// Alpha and Beta are the raw projections, a column for each value head. The state decays by
	// exp(DecayRate·softplus(Alpha + DecayBias)) and learns at the rate σ(Beta).
	Alpha, Beta          Rows
	DecayRate, DecayBias []float32
	Epsilon              float32
	// Chunkwise solves 64 rows at a time. It agrees with the recurrence to rounding, but its bits depend on
	// where calls begin.
	Chunkwise bool
}

// DeltaStateLen returns the number of floats in a state of [Runner.DeltaRule]. The layout is the same for
// every [ISA]: for each value head and each 64 of its values, keySize rows of 64.
func DeltaStateLen(valueHeads, keySize, valueSize int) int {
	return valueHeads * keySize * roundUp(valueSize, 64)
}

// DeltaRule runs the gated delta rule over each sequence's rows. output has the shape of d.Values.
func (k *Runner) DeltaRule(output Rows, d Delta, sequences []Recurrence) {
	count, heads := d.Values.count, d.Values.heads
	keysFit := d.Queries.shape() == d.Keys.shape() && d.Keys.count == count && d.Keys.heads >= 1
	gatesFit := d.Alpha.hasShape(count, heads) && d.Beta.hasShape(count, heads)
	decayFits := len(d.DecayRate) == heads && len(d.DecayBias) == heads
	if output.shape() != d.Values.shape() || !keysFit || !gatesFit || !decayFits {
		k.refuse("DeltaRule of queries %s, keys %s, values %s, alpha %s and beta %s into %s "+
			"with %d rates and %d biases", d.Queries.shape(), d.Keys.shape(), d.Values.shape(),
			d.Alpha.shape(), d.Beta.shape(), output.shape(), len(d.DecayRate), len(d.DecayBias))
	}
	k.checkRecurrences(sequences, output, DeltaStateLen(heads, d.Keys.width, d.Values.width))
	if !k.begin() {
		return
	}
	defer k.end()
	k.args.delta = abi.Delta{
		Output:    k.rows(output),
		Queries:   k.rows(d.Queries),
		Keys:      k.rows(d.Keys),
		Values:    k.rows(d.Values),
		Alpha:     k.rows(d.Alpha),
		Beta:      k.rows(d.Beta),
		DecayRate: abi.LendSlice(&k.lent, d.DecayRate),
		DecayBias: abi.LendSlice(&k.lent, d.DecayBias),
		Sequences: k.recurrenceList(sequences),
		Chunkwise: abi.Flag(d.Chunkwise),
		Epsilon:   float64(d.Epsilon),
	}
	k.run(abi.OpDelta, abi.Lend(&k.lent, &k.args.delta))
}

func (k *Runner) checkRecurrences(sequences []Recurrence, rows Rows, stateLen int) {
	for _, s := range sequences {
		statesFit := len(s.After) == stateLen && (s.Before == nil || len(s.Before) == stateLen)
		if !holds(rows, s.FirstRow, s.RowCount) || !statesFit {
			k.refuse("%d rows from %d of %s with states of %d and %d, not %d",
				s.RowCount, s.FirstRow, rows.shape(), len(s.Before), len(s.After), stateLen)
		}
	}
}

func (k *Runner) recurrenceList(sequences []Recurrence) abi.List {
	k.recurrences = k.recurrences[:0]
	for _, s := range sequences {
		k.recurrences = append(k.recurrences, abi.Recurrence{
			Before:   abi.LendSlice(&k.lent, s.Before),
			After:    abi.LendSlice(&k.lent, s.After),
			FirstRow: s.FirstRow,
			RowCount: s.RowCount,
		})
	}
	return abi.LendList(&k.lent, k.recurrences)
}
