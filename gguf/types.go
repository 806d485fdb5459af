package gguf

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Type is the encoding of a tensor's weights. Its values are the ids used in files.
type Type uint32

// The types that this package decodes.
const (
	F32    Type = 0
	F16    Type = 1
	Q4_0   Type = 2
	Q4_1   Type = 3
	Q5_0   Type = 6
	Q5_1   Type = 7
	Q8_0   Type = 8
	Q2_K   Type = 10
	Q3_K   Type = 11
	Q4_K   Type = 12
	Q5_K   Type = 13
	Q6_K   Type = 14
	IQ4_NL Type = 20
	IQ4_XS Type = 23
	BF16   Type = 30
	TQ1_0  Type = 34
	TQ2_0  Type = 35
	Q1_0   Type = 41
	Q2_0   Type = 42
	PQ2_0  Type = 142
	PTQ1_0 Type = 143
)

// A codec describes one type. Its functions convert one block, or any number of weights when a block is one weight.
type codec struct {
	name           string
	weights, bytes int
	decode         func(w []float32, b []byte)
	encode         func(b []byte, w []float32)
}

var codecs = map[Type]codec{
	F32:    {"F32", 1, 4, decodeF32, encodeF32},
	F16:    {"F16", 1, 2, decodeF16, encodeF16},
	BF16:   {"BF16", 1, 2, decodeBF16, encodeBF16},
	Q8_0:   {"Q8_0", 32, 34, decodeQ80, encodeQ80},
	Q4_0:   {"Q4_0", 32, 18, decodeQ40, nil},
	Q4_1:   {"Q4_1", 32, 20, decodeQ41, nil},
	Q5_0:   {"Q5_0", 32, 22, decodeQ50, nil},
	Q5_1:   {"Q5_1", 32, 24, decodeQ51, nil},
	IQ4_NL: {"IQ4_NL", 32, 18, decodeIQ4NL, nil},
	IQ4_XS: {"IQ4_XS", 256, 136, decodeIQ4XS, nil},
	Q2_K:   {"Q2_K", 256, 84, decodeQ2K, nil},
	Q3_K:   {"Q3_K", 256, 110, decodeQ3K, nil},
	Q4_K:   {"Q4_K", 256, 144, decodeQ4K, nil},
	Q5_K:   {"Q5_K", 256, 176, decodeQ5K, nil},
	Q6_K:   {"Q6_K", 256, 210, decodeQ6K, nil},
	TQ1_0:  {"TQ1_0", 256, 54, tq1Layout.decode, tq1Layout.encode},
	TQ2_0:  {"TQ2_0", 256, 66, decodeTQ2, encodeTQ2},
	Q1_0:   {"Q1_0", 128, 18, decodeQ1, encodeQ1},
	Q2_0:   {"Q2_0", 64, 18, decodeQ2, encodeQ2},
	PQ2_0:  {"PQ2_0", 128, 34, decodeQ2, encodeQ2},
	PTQ1_0: {"PTQ1_0", 128, 28, ptq1Layout.decode, ptq1Layout.encode},
}

// unsupportedNames lets errors name the ggml types that have no codec here.
var unsupportedNames = map[Type]string{
	9: "Q8_1", 15: "Q8_K", 16: "IQ2_XXS", 17: "IQ2_XS", 18: "IQ3_XXS", 19: "IQ1_S", 21: "IQ3_S", 22: "IQ2_S",
	24: "I8", 25: "I16", 26: "I32", 27: "I64", 28: "F64", 29: "IQ1_M", 39: "MXFP4", 40: "NVFP4",
}

// Types lists the supported types in order of id.
func Types() []Type { return slices.Sorted(maps.Keys(codecs)) }

// ParseType finds a supported type by its name, in any letter case.
func ParseType(name string) (Type, error) {
	for t, c := range codecs {
		if strings.EqualFold(c.name, name) {
			return t, nil
		}
	}
	return 0, fmt.Errorf("unknown tensor type %q", name)
}

// String returns the type's usual name, such as "Q4_K".
func (t Type) String() string {
	if c, ok := codecs[t]; ok {
		return c.name
	}
	if name, ok := unsupportedNames[t]; ok {
		return name
	}
	return fmt.Sprintf("type %d", uint32(t))
}

// BlockWeights returns the number of weights in a block, or 0 for an unsupported type.
func (t Type) BlockWeights() int { return codecs[t].weights }

// BlockBytes returns the size of a block, or 0 for an unsupported type.
func (t Type) BlockBytes() int { return codecs[t].bytes }

// RowBytes returns the size of n weights, n being a multiple of BlockWeights. It is 0 for an unsupported type.
func (t Type) RowBytes(n int) int {
	c := codecs[t]
	return n / max(c.weights, 1) * c.bytes
}

// Decode fills dst with the weights that src holds. It does not allocate.
// It panics unless t is supported, dst is a whole number of blocks and src has at least that many.
func Decode(t Type, dst []float32, src []byte) {
	c := codecs[t]
	if c.decode == nil || len(dst)%c.weights != 0 || len(src) < t.RowBytes(len(dst)) {
		panic(fmt.Sprintf("gguf: cannot decode %d weights of %v from %d bytes", len(dst), t, len(src)))
	}
	if c.weights == 1 {
		c.decode(dst, src)
		return
	}
	for ; len(dst) > 0; dst, src = dst[c.weights:], src[c.bytes:] {
		c.decode(dst[:c.weights], src[:c.bytes])
	}
}

// Encode rounds src to the nearest values of type t and writes them to the start of dst. It does not allocate.
// It handles the types that need no search for their scales: F32, F16, BF16, Q8_0, Q1_0 and the ternary ones.
// It panics on other types, or unless src is a whole number of blocks and dst has room for them.
func Encode(t Type, dst []byte, src []float32) {
	c := codecs[t]
	if c.encode == nil || len(src)%c.weights != 0 || len(dst) < t.RowBytes(len(src)) {
		panic(fmt.Sprintf("gguf: cannot encode %d weights as %v into %d bytes", len(src), t, len(dst)))
	}
	if c.weights == 1 {
		c.encode(dst, src)
		return
	}
	for ; len(src) > 0; dst, src = dst[c.bytes:], src[c.weights:] {
		c.encode(dst[:c.bytes], src[:c.weights])
	}
}
