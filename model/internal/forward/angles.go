package forward

import (
	"math/cmplx"

	"prism"
	"prism/internal/arch"
	"prism/model/internal/state"
)

// angleBlock is how many positions share one evaluation of sines. It is a power of two.
const angleBlock = 64

// An angleTable gives RoPE's cosines and sines. A position's turn is that of its block's start times that of
// the rest, so the threads do not wait for a sine for every token and pair.
type angleTable struct {
	magnitude float64
	pairs     []pairTurns
}

type pairTurns struct {
	axis       int
	frequency  float64
	blockStart int        // of the last position that was asked for
	ofStart    complex128 // with RoPE's magnitude
	ofRest     [angleBlock]complex128
}

func newAngleTable(rope *arch.RoPE, frequencies []float64) *angleTable {
	t := &angleTable{magnitude: rope.Magnitude, pairs: make([]pairTurns, len(frequencies))}
	for pair, frequency := range frequencies {
		turns := &t.pairs[pair]
		turns.axis = rope.Axis(pair)
		turns.frequency = frequency
		turns.ofStart = cmplx.Rect(rope.Magnitude, 0)
		for rest := range turns.ofRest {
			turns.ofRest[rest] = cmplx.Rect(1, float64(rest)*frequency)
		}
	}
	return t
}

// fill writes the cosines, then the sines, for rows at consecutive positions of a history.
func (t *angleTable) fill(angles prism.Rows, h state.History, position int) {
	for i := range angles.Count() {
		row := angles.Row(i)
		place := h.Place(position + i)
		for pair := range t.pairs {
			turn := t.turn(pair, place[t.pairs[pair].axis])
			row[pair] = float32(real(turn))
			row[len(t.pairs)+pair] = float32(imag(turn))
		}
	}
}

func (t *angleTable) turn(pair, position int) complex128 {
	turns := &t.pairs[pair]
	rest := position & (angleBlock - 1)
	if start := position - rest; start != turns.blockStart {
		turns.blockStart = start
		turns.ofStart = cmplx.Rect(t.magnitude, float64(start)*turns.frequency)
	}
	return turns.ofStart * turns.ofRest[rest]
}
