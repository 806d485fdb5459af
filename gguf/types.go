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

// A codec describes one type. Its functions convert one block, or any number of weights when a block is one
// weight. Types whose scales take a search have no encode.
type codec struct {
	name           string
	weights, bytes int // of a block
	decode         func(w []float32, b []byte)
	encode         func(b []byte, w []float32)
}

// A type that is listed here must also be one that the kernels read: see docs/architecture.md.
var codecs = map[Type]codec{
	F32:    {name: "F32", weights: 1, bytes: 4, decode: decodeF32, encode: encodeF32},
	F16:    {name: "F16", weights: 1, bytes: 2, decode: decodeF16, encode: encodeF16},
	BF16:   {name: "BF16", weights: 1, bytes: 2, decode: decodeBF16, encode: encodeBF16},
	Q8_0:   {name: "Q8_0", weights: 32, bytes: 34, decode: decodeQ80, encode: encodeQ80},
	Q4_0:   {name: "Q4_0", weights: 32, bytes: 18, decode: decodeQ40},
	Q4_1:   {name: "Q4_1", weights: 32, bytes: 20, decode: decodeQ41},
	Q5_0:   {name: "Q5_0", weights: 32, bytes: 22, decode: decodeQ50},
	Q5_1:   {name: "Q5_1", weights: 32, bytes: 24, decode: decodeQ51},
	IQ4_NL: {name: "IQ4_NL", weights: 32, bytes: 18, decode: decodeIQ4NL},
	IQ4_XS: {name: "IQ4_XS", weights: 256, bytes: 136, decode: decodeIQ4XS},
	Q2_K:   {name: "Q2_K", weights: 256, bytes: 84, decode: decodeQ2K},
	Q3_K:   {name: "Q3_K", weights: 256, bytes: 110, decode: decodeQ3K},
	Q4_K:   {name: "Q4_K", weights: 256, bytes: 144, decode: decodeQ4K},
	Q5_K:   {name: "Q5_K", weights: 256, bytes: 176, decode: decodeQ5K},
	Q6_K:   {name: "Q6_K", weights: 256, bytes: 210, decode: decodeQ6K},
	TQ1_0:  {name: "TQ1_0", weights: 256, bytes: 54, decode: tq1Layout.decode, encode: tq1Layout.encode},
	TQ2_0:  {name: "TQ2_0", weights: 256, bytes: 66, decode: decodeTQ2, encode: encodeTQ2},
	Q1_0:   {name: "Q1_0", weights: 128, bytes: 18, decode: decodeQ1, encode: encodeQ1},
	Q2_0:   {name: "Q2_0", weights: 64, bytes: 18, decode: decodeQ2, encode: encodeQ2},
	PQ2_0:  {name: "PQ2_0", weights: 128, bytes: 34, decode: decodeQ2, encode: encodeQ2},
	PTQ1_0: {name: "PTQ1_0", weights: 128, bytes: 28, decode: ptq1Layout.decode, encode: ptq1Layout.encode},
}

// unsupportedNames lets errors name the ggml types that have no codec here.
var unsupportedNames = map[Type]string{
	9: "Q8_1", 15: "Q8_K", 16: "IQ2_XXS", 17: "IQ2_XS", 18: "IQ3_XXS", 19: "IQ1_S", 21: "IQ3_S",
	22: "IQ2_S", 24: "I8", 25: "I16", 26: "I32", 27: "I64", 28: "F64", 29: "IQ1_M",
	39: "MXFP4", 40: "NVFP4",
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

// RowBytes returns the size of n weights, n being a multiple of BlockWeights. It is 0 for an unsupported
// type.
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
	for len(dst) > 0 {
		c.decode(dst[:c.weights], src[:c.bytes])
		dst = dst[c.weights:]
		src = src[c.bytes:]
	}
}

// Encode rounds src to the nearest values of type t and writes them to the start of dst. It does not
// allocate. It handles the types that need no search for their scales: F32, F16, BF16, Q8_0, Q1_0 and the
// ternary ones. It panics on others, or unless src is a whole number of blocks and dst has room for them.
func Encode(t Type, dst []byte, src []float32) {
	c := codecs[t]
	if c.encode == nil || len(src)%c.weights != 0 || len(dst) < t.RowBytes(len(src)) {
		panic(fmt.Sprintf("gguf: cannot encode %d weights as %v into %d bytes", len(src), t, len(dst)))
	}
	if c.weights == 1 {
		c.encode(dst, src)
		return
	}
	for len(src) > 0 {
		c.encode(dst[:c.bytes], src[:c.weights])
		dst = dst[c.bytes:]
		src = src[c.weights:]
	}
}
