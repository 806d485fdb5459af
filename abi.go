package prism

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"unsafe"
)

// This file mirrors csrc/prism.h. Go's int and uintptr stand for int64_t and pointers.

const (
	abiVersion = 1
	packRows   = 192
)

// The mirror holds only where int is 64 bits wide.
var _ [unsafe.Sizeof(int(0)) - 8]struct{}

// kernelsReady loads the kernels once and checks that they are the ones this package mirrors.
var kernelsReady = sync.OnceValue(func() error {
	if err := loadKernels(); err != nil {
		return err
	}
	if found := cABIVersion(); found != abiVersion {
		return fmt.Errorf("the kernel library has interface version %d, but this program needs %d: build both from the same source", found, abiVersion)
	}
	return nil
})

type status int

const (
	statusOK status = iota
	statusAborted
	statusNeedsScratch
	statusNonFinite
	statusNextVariant
)

var errNextVariant = errors.New("the weights need a more general layout")

func (s status) err() error {
	switch s {
	case statusOK:
		return nil
	case statusAborted:
		return ErrAborted
	case statusNonFinite:
		return ErrNonFinite
	case statusNextVariant:
		return errNextVariant
	default:
		return fmt.Errorf("the kernels refused the call with status %d", s)
	}
}

type operation int

const (
	opMultiply operation = iota
	opLowRank
	opHadamard
	opNorm
	opRoPE
	opGate
	opFinite
	opStore
	opAttend
	opConvolve
	opDelta
	opRead
)

type (
	cRows struct {
		data                                    uintptr
		count, stride, heads, headStride, width int
	}
	cMatrix struct {
		data                         uintptr
		kind, variant, rows, columns int
	}
	cTarget struct {
		matrix     cMatrix
		output     cRows
		bias       uintptr
		accumulate int
	}
	cList struct {
		items uintptr
		count int
	}
	cMultiply struct {
		input   cRows
		targets cList
	}
	cLowRank struct {
		output, input, down, up cRows
		scale                   float64
	}
	cHadamard struct {
		output, input  cRows
		signs          uintptr
		order          cList
		block, inverse int
	}
	cNorm struct {
		output, input cRows
		weight        uintptr
		epsilon       float64
	}
	cRoPE struct {
		values, angles cRows
		adjacent       int
	}
	cGate struct {
		output, input, gate cRows
		silu                int
	}
	cFinite struct {
		input cRows
		found int
	}
	cSequence struct {
		pages                        uintptr
		position, firstRow, rowCount int
	}
	cCache struct {
		sequences                    cList
		kind, heads, headSize, layer int
	}
	cStore struct {
		cache        cCache
		keys, values cRows
	}
	cAttend struct {
		cache           cCache
		output, queries cRows
	}
	cRecurrence struct {
		before, after      uintptr
		firstRow, rowCount int
	}
	cConvolve struct {
		output, input, taps cRows
		sequences           cList
	}
	cDelta struct {
		output, queries, keys, values, alpha, beta cRows
		decayRate, decayBias                       uintptr
		sequences                                  cList
		chunkwise                                  int
		epsilon                                    float64
	}
	cCall struct {
		scratch                     uintptr
		scratchBytes, scratchNeeded int
		abort                       atomic.Int64
	}
)

// loans holds the Go memory whose addresses C has been given as integers. Holding it makes it escape to the heap, where
// it does not move, and keeps it alive. runtime.Pinner would do, but it allocates for more than five objects.
type loans struct{ held []unsafe.Pointer }

func (l *loans) end() {
	clear(l.held)
	l.held = l.held[:0]
}

// lend returns an address that C may use until the loans end.
func lend[T any](l *loans, value *T) uintptr {
	l.held = append(l.held, unsafe.Pointer(value))
	return uintptr(unsafe.Pointer(value))
}

// lendSlice is lend for a slice's elements. An empty slice is a null pointer.
func lendSlice[T any](l *loans, values []T) uintptr {
	if len(values) == 0 {
		return 0
	}
	return lend(l, &values[0])
}

func lendList[T any](l *loans, values []T) cList {
	return cList{lendSlice(l, values), len(values)}
}

func flag(set bool) int {
	if set {
		return 1
	}
	return 0
}
