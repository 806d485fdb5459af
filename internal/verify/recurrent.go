package verify

import (
	"math"

	"prism"
)

func recurrentKernels() []kernel {
	return []kernel{
		styled("convolve", 14, convolve),
		deltaKernel("delta-recurrent", false),
		deltaKernel("delta-chunkwise", true),
		agreementKernel(),
	}
}

// carried is a sequence of a recurrent operation. before is nil for the zero state, and may be the same
// operand as after.
type carried struct {
	rows          span
	before, after *operand
}

// carry gives successive sequences a state that is kept, one that is overwritten, and none.
func carry(d *draw, sequences []span, size int, fill filler) (all []carried) {
	for i, rows := range sequences {
		s := carried{rows: rows}
		s.before = d.vector("state", size, fill)
		s.after = d.vector("new state", size, nil)
		switch (d.number + i) % 3 {
		case 1:
			s.after = s.before
		case 2:
			s.before = nil
		}
		all = append(all, s)
	}
	return all
}

func (s carried) start() []float64 {
	if s.before == nil {
		return make([]float64, s.after.width)
	}
	return s.before.at(0, 0)
}

// recurrences has every sequence take part in every batch, with no rows if need be.
func (t *trial) recurrences(sequences []carried, batch span) (calls []prism.Recurrence) {
	for _, s := range sequences {
		rows := s.rows.within(batch)
		before := s.after // as the last batch left it
		if batch.from == 0 {
			before = s.before
		}
		calls = append(calls, prism.Recurrence{
			Before: t.floats(before), After: t.floats(s.after), FirstRow: rows.from, RowCount: rows.count(),
		})
	}
	return calls
}

func convolve(d *draw, s style) *problem {
	width := d.length("width", 1, inTurn(d, 70, 1600))
	taps := d.rows("taps", d.length("taps", 1, 6), 1, width, gaussian)
	spans, rows := sequenceRows(d, 1, 12)
	input := d.rows("input", rows, 1, width, s.fill)
	output := d.rows("output", rows, 1, width, nil)
	s.spoil(d, input)
	sequences := carry(d, spans, (taps.count-1)*width, s.fill)
	for _, sequence := range sequences {
		expectConvolution(output, input, taps, sequence)
	}
	return inBatches(rows, func(t *trial, batch span) {
		t.Convolve(t.rows(output), t.rows(input), t.rows(taps), t.recurrences(sequences, batch))
	})
}

func expectConvolution(output, input, taps *operand, s carried) {
	window := s.start() // the rows that the taps reach
	width := input.width
	for row := s.rows.from; row < s.rows.to; row++ {
		window = append(window, input.at(row, 0)...)
		want, bound := output.expect(row, 0)
		for column := range width {
			var sum, size float64
			for tap := range taps.count {
				term := float64(taps.values[tap*width+column]) * window[tap*width+column]
				sum += term
				size += math.Abs(term)
			}
			const steepest = 1.1 // slope of SiLU
			want[column] = silu(sum)
			bound[column] = steepest*float64(taps.count+1)*unit*size + activationError(sum, want[column])
		}
		window = window[width:]
	}
	want, _ := s.after.expect(0, 0)
	copy(want, window)
}
