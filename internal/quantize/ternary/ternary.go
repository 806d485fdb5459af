// Package ternary moves ternary weights from one packing to another without changing any of them.
package ternary

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"prism/gguf"
)

var (
	// ErrCode3 means that a block holds the weight +2, which only the 2-bit types can store.
	ErrCode3 = errors.New("a block uses code 3 (twice the scale), which only PQ2_0 and Q2_0 can store")
	// ErrScales means that weights with different scales would have to share one.
	ErrScales = errors.New("neighbouring groups of 64 weights have different scales, " +
		"which only Q2_0 can store")
	// ErrNotTernary means that the weights take more than three values in a group.
	ErrNotTernary = errors.New("the weights are not ternary, and rounding them to three values would turn " +
		"the model's output into garbage: only models trained to be ternary survive that")
)

// Types lists the packings that Repack writes.
func Types() []gguf.Type { return []gguf.Type{gguf.Q2_0, gguf.PQ2_0, gguf.PTQ1_0} }

// Repack writes the weights in src to dst as one of Types, and checks that every block reads back as it was.
// They must be whole blocks of both types. Among Types, the stored scales and codes are carried over as they
// are, so that going back restores the bytes.
func Repack(to gguf.Type, dst []byte, from gguf.Type, src []byte) error {
	run := max(from.BlockWeights(), to.BlockWeights())
	want, got := make([]float32, run), make([]float32, run)
	size := to.RowBytes(run)
	for in := range slices.Chunk(src, from.RowBytes(run)) {
		out := dst[:size]
		dst = dst[size:]
		if run == groupWeights && carry(to, out, from, in) {
			continue
		}
		gguf.Decode(from, want, in)
		if from == to {
			copy(out, in)
		} else {
			gguf.Encode(to, out, want)
		}
		gguf.Decode(to, got, out)
		if !slices.Equal(want, got) {
			return cause(from, in, want)
		}
	}
	return nil
}

// carry moves a group without going through its values, and reports whether that worked.
func carry(to gguf.Type, out []byte, from gguf.Type, in []byte) bool {
	var g, back group
	if !g.read(from, in) {
		return false
	}
	g.write(to, out)
	return back.read(to, out) && back == g
}

// cause explains why a run of weights did not survive.
func cause(from gguf.Type, in []byte, weights []float32) error {
	for _, w := range weights {
		if math.IsNaN(float64(w)) || math.IsInf(float64(w), 0) {
			return fmt.Errorf("a weight is %v", w)
		}
	}
	hasCode3 := func(codes byte) bool { return codes&(codes>>1)&0x55 != 0 } // both bits of a pair
	if from == gguf.Q2_0 || from == gguf.PQ2_0 {
		for block := range slices.Chunk(in, from.BlockBytes()) {
			if slices.ContainsFunc(block[2:], hasCode3) {
				return ErrCode3
			}
		}
	}
	// If the smaller groups of Q2_0 hold the weights, only the scales were in the way.
	halves := make([]byte, gguf.Q2_0.RowBytes(len(weights)))
	decoded := make([]float32, len(weights))
	gguf.Encode(gguf.Q2_0, halves, weights)
	gguf.Decode(gguf.Q2_0, decoded, halves)
	if slices.Equal(weights, decoded) {
		return ErrScales
	}
	return ErrNotTernary
}
