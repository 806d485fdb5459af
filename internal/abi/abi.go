// Package abi mirrors csrc/prism.h and calls the kernels behind it: through cgo, or, without cgo, from a
// shared library. It checks nothing; package prism does.
//
// Each struct here has the fields of its C namesake, in order. Go's int stands for int64_t, and uintptr for a
// pointer, which comes from [Lend]. prism.h says what the fields mean.
package abi

import (
	"fmt"
	"sync"
	"sync/atomic"
	"unsafe"
)

// The mirror holds only where int is 64 bits wide.
var _ [unsafe.Sizeof(int(0)) - 8]struct{}

// The constants of prism.h.
const (
	Version      = 2
	PackRows     = 192
	ShareRows    = 64
	ExactVariant = -1
	WordsVariant = -2
)

// Ready loads the kernels once and checks that they are the ones this package mirrors. No other function may
// be called until it has returned nil.
var Ready = sync.OnceValue(func() error {
	if err := loadKernels(); err != nil {
		return err
	}
	if found := libraryVersion(); found != Version {
		return fmt.Errorf("the kernel library has interface version %d, but this program needs %d: "+
			"build both from the same source", found, Version)
	}
	return nil
})

// Status is enum prism_status.
type Status int

// The statuses.
const (
	OK Status = iota
	Aborted
	NeedsScratch
	NonFinite
	NextVariant
)

// Op is enum prism_op.
type Op int

// The operations. Each takes the struct of the same name.
const (
	OpMultiply Op = iota
	OpLowRank     // takes a List of LowRank
	OpHadamard
	OpNorm
	OpRoPE
	OpGate
	OpFinite
	OpStore
	OpAttend
	OpConvolve
	OpDelta
	OpLayerNorm
	OpGELU
	OpAttendWithin
	OpExperts
	OpBlend
	OpRead // takes a List of bytes
)

var opNames = map[Op]string{
	OpMultiply:     "multiply",
	OpLowRank:      "low rank",
	OpHadamard:     "hadamard",
	OpNorm:         "norm",
	OpRoPE:         "rope",
	OpGate:         "gate",
	OpFinite:       "check finite",
	OpStore:        "store in cache",
	OpAttend:       "attend",
	OpConvolve:     "convolve",
	OpDelta:        "delta rule",
	OpLayerNorm:    "layer norm",
	OpGELU:         "gelu",
	OpAttendWithin: "attend within texts",
	OpExperts:      "multiply experts",
	OpBlend:        "blend experts",
	OpRead:         "read",
}

// String returns the name that a profile shows.
func (op Op) String() string { return opNames[op] }

// List stands for a pointer followed by a count.
type List struct {
	Items uintptr
	Count int
}

// Rows is prism_rows.
type Rows struct {
	Data                                    uintptr
	Count, Stride, Heads, HeadStride, Width int
}

// Matrix is prism_matrix.
type Matrix struct {
	Data                         uintptr
	Type, Variant, Rows, Columns int
}

// Target is prism_target.
type Target struct {
	Matrix     Matrix
	Output     Rows
	Bias       uintptr
	Accumulate int
}

// Multiply is prism_multiply_args.
type Multiply struct {
	Input   Rows
	Targets List
}

// Share is prism_share.
type Share struct {
	Expert, FirstRow, RowCount int
}

// Experts is prism_experts_args.
type Experts struct {
	Product Multiply
	Sources uintptr
	Shares  List
}

// Blend is prism_blend_args.
type Blend struct {
	Output, Input, Weights Rows
	Sources                uintptr
}

// LowRank is prism_low_rank.
type LowRank struct {
	Output, Input, Down, Up Rows
	Scale                   float64
}

// Hadamard is prism_hadamard_args.
type Hadamard struct {
	Output, Input  Rows
	Signs          uintptr
	Order          List
	Block, Inverse int
}

// Norm is prism_norm_args.
type Norm struct {
	Output, Input Rows
	Weight        uintptr
	Epsilon       float64
}

// LayerNorm is prism_layer_norm_args.
type LayerNorm struct {
	Output, Input Rows
	Weight, Bias  uintptr
	Epsilon       float64
}

// GELU is prism_gelu_args.
type GELU struct {
	Output, Input Rows
	ByTanh        int
}

// RoPE is prism_rope_args.
type RoPE struct {
	Values, Angles Rows
	Adjacent       int
}

// Activation is enum prism_activation.
type Activation int

// The activations.
const (
	Sigmoid Activation = iota
	SiLU
	SquaredReLU
)

// Gate is prism_gate_args.
type Gate struct {
	Output, Input, Gate Rows
	Activation          Activation
}

// Finite is prism_finite_args.
type Finite struct {
	Input Rows
	Found int
}

// Sequence is prism_sequence.
type Sequence struct {
	Pages                                 uintptr
	Position, FirstRow, RowCount, Visible int
}

// Cache is prism_cache.
type Cache struct {
	Sequences                    List
	Type, Heads, HeadSize, Layer int
}

// Store is prism_store_args.
type Store struct {
	Cache        Cache
	Keys, Values Rows
}

// Attend is prism_attend_args.
type Attend struct {
	Cache           Cache
	Output, Queries Rows
}

// AttendWithin is prism_attend_within_args.
type AttendWithin struct {
	Queries, Keys, Values Rows
	Lengths               List
}

// Recurrence is prism_recurrence.
type Recurrence struct {
	Before, After      uintptr
	FirstRow, RowCount int
}

// Convolve is prism_convolve_args.
type Convolve struct {
	Output, Input, Taps Rows
	Sequences           List
}

// Delta is prism_delta_args.
type Delta struct {
	Output, Queries, Keys, Values, Alpha, Beta Rows
	DecayRate, DecayBias                       uintptr
	Sequences                                  List
	Chunkwise                                  int
	Epsilon                                    float64
}

// Call is prism_call.
type Call struct {
	Scratch                     uintptr
	ScratchBytes, ScratchNeeded int
	Abort                       atomic.Int64
	BusyPercent                 int
}

// Flag is a bool as the kernels take it.
func Flag(set bool) int {
	if set {
		return 1
	}
	return 0
}
