package prism

import (
	"errors"
	"fmt"
)

var (
	// ErrAborted reports that [Runner.Abort] ended the work.
	ErrAborted = errors.New("aborted")
	// ErrClosed reports use of a closed pool.
	ErrClosed = errors.New("the thread pool is closed")
	// ErrNonFinite reports a NaN or an infinity among the weights or their scales.
	ErrNonFinite = errors.New("a weight or scale is not finite")
	// ErrShape reports arguments whose sizes do not fit each other. They never reach a kernel.
	ErrShape = errors.New("mismatched sizes")
)

// Runner issues one goroutine's operations to a pool. Each returns when all workers have left it. The first error
// sticks and turns the operations after it into no-ops, so a forward pass checks [Runner.Err] once, at its end.
// After an error the outputs hold junk. In steady use a Runner allocates nothing.
type Runner struct {
	pool *Pool
	err  error
	call cCall
	lent loans

	// C reads arguments from here, because locals would escape to the heap.
	args struct {
		multiply cMultiply
		list     cList
		hadamard cHadamard
		norm     cNorm
		rope     cRoPE
		gate     cGate
		finite   cFinite
		store    cStore
		attend   cAttend
		convolve cConvolve
		delta    cDelta
	}
	targets     []cTarget
	lowRanks    []cLowRank
	sequences   []cSequence
	pages       []uintptr
	recurrences []cRecurrence

	lastCache Cache
	pageBytes int // of lastCache
}

// NewRunner returns a Runner for one goroutine at a time. It needs no closing.
func (p *Pool) NewRunner() *Runner { return &Runner{pool: p} }

// Err returns the first error since the last [Runner.Reset].
func (k *Runner) Err() error { return k.err }

// Abort ends the running operation at its next tile and fails it, or the next one, with [ErrAborted].
// Any goroutine may call it.
func (k *Runner) Abort() { k.call.abort.Store(1) }

// Reset clears the error and the abort flag.
func (k *Runner) Reset() {
	k.err = nil
	k.call.abort.Store(0)
}

// refuse records arguments that must not reach a kernel.
func (k *Runner) refuse(format string, args ...any) {
	if k.err == nil {
		k.err = fmt.Errorf("%w: "+format, append([]any{ErrShape}, args...)...)
	}
}

// begin takes the pool for one operation, which must finish with end, unless an earlier one failed.
func (k *Runner) begin() bool {
	if k.err != nil {
		return false
	}
	k.pool.mu.Lock()
	if k.pool.handle == 0 {
		k.pool.mu.Unlock()
		k.err = ErrClosed
	}
	return k.err == nil
}

func (k *Runner) end() {
	k.pool.mu.Unlock()
	k.lent.end()
}

// run calls a kernel between begin and end, growing the scratch space if it asks for more.
func (k *Runner) run(op operation, args uintptr) {
	scratch := &k.pool.scratch
	for k.err == nil {
		k.call.scratch, k.call.scratchBytes = lendSlice(&k.lent, scratch.block), len(scratch.block)
		result := cRun(k.pool.handle, op, args, lend(&k.lent, &k.call))
		if result != statusNeedsScratch {
			k.err = result.err()
			return
		}
		k.err = scratch.reserve(k.call.scratchNeeded)
	}
}

func (k *Runner) rows(r Rows) cRows {
	return cRows{lendSlice(&k.lent, r.data), r.count, r.stride, r.heads, r.headStride, r.width}
}
