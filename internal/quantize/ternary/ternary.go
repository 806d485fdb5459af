// Package ternary moves ternary weights from one packing to another without changing any of them.
package ternary

import (
	"errors"
	"fmt"
	"slices"

	"prism/gguf"
)

var (
	// ErrCode3 means that a block holds the weight +2, which only the 2-bit types can store.
	ErrCode3 = errors.New("a block uses code 3 (twice the scale), which only PQ2_0 and Q2_0 can store")
	// ErrScales means that weights with different scales would have to share one.
	ErrScales = errors.New("neighbouring groups of 64 weights have different scales, which only Q2_0 can store")
	// ErrNotTernary means that the weights take more than three values in a group.
	ErrNotTernary = errors.New("the weights are not ternary, and rounding them to three values would turn the model's " +
		"output into garbage: only models trained to be ternary survive that")
)

// Types lists the packings that Repack writes.
func Types() []gguf.Type { return []gguf.Type{gguf.Q2_0, gguf.PQ2_0, gguf.PTQ1_0} }

// Repack writes the weights in src to dst as another type, and checks that every one decodes to the value it had.
// They must be whole blocks of both types. Between PQ2_0 and the other two of Types, the stored scales and codes
// are carried over as they are, so that going back restores the bytes.
func Repack(to gguf.Type, dst []byte, from gguf.Type, src []byte) error {
	run := max(from.BlockWeights(), to.BlockWeights())
	want, got := make([]float32, run), make([]float32, run)
	size := to.RowBytes(run)
	for in := range slices.Chunk(src, from.RowBytes(run)) {
		out := dst[:size]
		dst = dst[size:]
		gguf.Decode(from, want, in)
		if !carry(to, out, from, in, got) {
			gguf.Encode(to, out, want)
		}
		gguf.Decode(to, got, out)
		if !slices.Equal(want, got) {
			return cause(from, in, want)
		}
	}
	return nil
}

// carry moves one group of 128 weights without going through their values, if it can.
func carry(to gguf.Type, out []byte, from gguf.Type, in []byte, scratch []float32) bool {
	switch [2]gguf.Type{from, to} {
	case [2]gguf.Type{to, to}:
		copy(out, in)
	case [2]gguf.Type{gguf.PQ2_0, gguf.Q2_0}:
		copy(out, in[:18])
		copy(out[18:], in[:2])
		copy(out[20:], in[18:])
	case [2]gguf.Type{gguf.Q2_0, gguf.PQ2_0}:
		copy(out, in[:18])
		copy(out[18:], in[20:])
		return [2]byte(in) == [2]byte(in[18:])
	case [2]gguf.Type{gguf.PQ2_0, gguf.PTQ1_0}, [2]gguf.Type{gguf.PTQ1_0, gguf.PQ2_0}:
		// With a scale of 1 the values are the codes, whatever the real scale's size or sign.
		var unscaled [34]byte
		copy(unscaled[:], in)
		copy(scaleOf(from, unscaled[:]), []byte{0x00, 0x3C})
		gguf.Decode(from, scratch, unscaled[:])
		gguf.Encode(to, out, scratch)
		copy(scaleOf(to, out), scaleOf(from, in))
	default:
		return false
	}
	return true
}

func scaleOf(t gguf.Type, block []byte) []byte {
	if t == gguf.PTQ1_0 {
		return block[26:28]
	}
	return block[:2]
}

// cause explains why a run of weights did not survive.
func cause(from gguf.Type, in []byte, weights []float32) error {
	if i := slices.IndexFunc(weights, func(w float32) bool { return w*0 != 0 }); i >= 0 {
		return fmt.Errorf("a weight is %v", weights[i])
	}
	if from == gguf.Q2_0 || from == gguf.PQ2_0 {
		for block := range slices.Chunk(in, from.BlockBytes()) {
			if slices.ContainsFunc(block[2:], func(codes byte) bool { return codes&(codes>>1)&0x55 != 0 }) {
				return ErrCode3
			}
		}
	}
	halves, decoded := make([]byte, gguf.Q2_0.RowBytes(len(weights))), make([]float32, len(weights))
	gguf.Encode(gguf.Q2_0, halves, weights)
	gguf.Decode(gguf.Q2_0, decoded, halves)
	if slices.Equal(weights, decoded) {
		return ErrScales
	}
	return ErrNotTernary
}
