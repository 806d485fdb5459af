// Package prism is the checked Go interface of the C kernels. It knows matrices and buffers and nothing of
// models: to run a model, use package [prism/model].
//
// Open a [Pool], repack weights into a [Matrix], and call operations through a [Runner]. With one [ISA],
// every result is the same bit for bit whatever the number of threads and whichever other rows share the
// call.
package prism

import (
	"errors"
	"fmt"
	"runtime"
	"time"

	"prism/internal/abi"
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

var errNextVariant = errors.New("the weights need a more general layout")

func statusError(status abi.Status) error {
	switch status {
	case abi.OK:
		return nil
	case abi.Aborted:
		return ErrAborted
	case abi.NonFinite:
		return ErrNonFinite
	case abi.NextVariant:
		return errNextVariant
	default:
		return fmt.Errorf("the kernels refused the call with status %d", status)
	}
}

// Runner issues one goroutine's operations to a pool. Each returns when all workers have left it. The first
// error sticks and turns the operations after it into no-ops, so a forward pass checks [Runner.Err] once, at
// its end. After an error the outputs hold junk. In steady use a Runner allocates nothing.
type Runner struct {
	pool *Pool
	err  error
	call abi.Call
	lent abi.Loans

	began      time.Time     // the running operation
	untilYield time.Duration // of work

	// C reads arguments from here, because locals would escape to the heap.
	args struct {
		multiply  abi.Multiply
		experts   abi.Experts
		blend     abi.Blend
		list      abi.List
		hadamard  abi.Hadamard
		norm      abi.Norm
		layerNorm abi.LayerNorm
		gelu      abi.GELU
		rope      abi.RoPE
		gate      abi.Gate
		finite    abi.Finite
		store     abi.Store
		attend    abi.Attend
		within    abi.AttendWithin
		convolve  abi.Convolve
		delta     abi.Delta
	}
	targets     []abi.Target
	shares      []abi.Share
	lowRanks    []abi.LowRank
	sequences   []abi.Sequence
	pages       []uintptr
	recurrences []abi.Recurrence

	lastCache Cache
	pageBytes int // of lastCache
}

// NewRunner returns a Runner for one goroutine at a time. It needs no closing.
func (p *Pool) NewRunner() *Runner { return &Runner{pool: p, untilYield: timeSlice / 2} }

// Err returns the first error since the last [Runner.Reset].
func (k *Runner) Err() error { return k.err }

// Abort ends the running operation at its next tile and fails it, or the next one, with [ErrAborted].
// Any goroutine may call it.
func (k *Runner) Abort() { k.call.Abort.Store(1) }

// Reset clears the error and the abort flag.
func (k *Runner) Reset() {
	k.err = nil
	k.call.Abort.Store(0)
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
	k.began = time.Now()
	return k.err == nil
}

func (k *Runner) end() {
	k.pool.mu.Unlock()
	k.lent.End()
	k.yieldInTime(time.Since(k.began))
}

// Go preempts a goroutine that has run for this long. If it finds it in C, its monitor thread then wakes
// every 20 µs for a while, each time on a core that the kernels are using.
const timeSlice = 10 * time.Millisecond

// yieldInTime avoids that by yielding sooner. Among operations that outlast a slice, yielding only adds cost.
func (k *Runner) yieldInTime(took time.Duration) {
	k.untilYield -= took
	switch {
	case took > timeSlice:
		k.untilYield = 4 * timeSlice
	case k.untilYield < 0:
		k.untilYield = timeSlice / 2
		runtime.Gosched()
	}
}

// run calls a kernel between begin and end, growing the scratch space if it asks for more.
func (k *Runner) run(op abi.Op, args uintptr) {
	if profile := k.pool.profile; profile != nil {
		k.call.BusyPercent = unmeasured
		defer k.addTo(profile, op, time.Now())
	}
	scratch := &k.pool.scratch
	for k.err == nil {
		k.call.Scratch = abi.LendSlice(&k.lent, scratch.block)
		k.call.ScratchBytes = len(scratch.block)
		result := abi.Run(k.pool.handle, op, args, abi.Lend(&k.lent, &k.call))
		if result != abi.NeedsScratch {
			k.err = statusError(result)
			return
		}
		k.err = scratch.reserve(k.call.ScratchNeeded)
	}
}

// rows lends r to C until the operation ends.
func (k *Runner) rows(r Rows) abi.Rows {
	return abi.Rows{
		Data:       abi.LendSlice(&k.lent, r.data),
		Count:      r.count,
		Stride:     r.stride,
		Heads:      r.heads,
		HeadStride: r.headStride,
		Width:      r.width,
	}
}

// RMSNorm writes weight ⊙ x / √(mean(x²) + epsilon) for each head x of input. output may be input.
func (k *Runner) RMSNorm(output, input Rows, weight []float32, epsilon float32) {
	if output.shape() != input.shape() || len(weight) != input.width {
		k.refuse("RMSNorm of %s into %s with %d weights", input.shape(), output.shape(), len(weight))
	}
	if !k.begin() {
		return
	}
	defer k.end()
	k.args.norm = abi.Norm{
		Output:  k.rows(output),
		Input:   k.rows(input),
		Weight:  abi.LendSlice(&k.lent, weight),
		Epsilon: float64(epsilon),
	}
	k.run(abi.OpNorm, abi.Lend(&k.lent, &k.args.norm))
}

// LayerNorm writes weight ⊙ (x − mean(x)) / √(variance(x) + epsilon) + bias for each head x of input. output
// may be input.
func (k *Runner) LayerNorm(output, input Rows, weight, bias []float32, epsilon float32) {
	if output.shape() != input.shape() || len(weight) != input.width || len(bias) != input.width {
		k.refuse("LayerNorm of %s into %s with %d weights and %d biases",
			input.shape(), output.shape(), len(weight), len(bias))
	}
	if !k.begin() {
		return
	}
	defer k.end()
	k.args.layerNorm = abi.LayerNorm{
		Output:  k.rows(output),
		Input:   k.rows(input),
		Weight:  abi.LendSlice(&k.lent, weight),
		Bias:    abi.LendSlice(&k.lent, bias),
		Epsilon: float64(epsilon),
	}
	k.run(abi.OpLayerNorm, abi.Lend(&k.lent, &k.args.layerNorm))
}

// Pairing says which two values of a head RoPE turns together.
type Pairing int

// The pairings of n pairs.
const (
	SplitPairs    Pairing = iota // values i and i + n, as in Qwen
	AdjacentPairs                // values 2i and 2i + 1, as in Llama
)

// RoPE turns the first n pairs of each head of values in place. Each row of angles has the n cosines, then
// the n sines, for that row of values.
func (k *Runner) RoPE(values, angles Rows, pairing Pairing) {
	if !angles.hasShape(values.count, angles.width) || angles.width%2 != 0 || angles.width > values.width {
		k.refuse("RoPE of %s by angles %s", values.shape(), angles.shape())
	}
	if !k.begin() {
		return
	}
	defer k.end()
	k.args.rope = abi.RoPE{
		Values:   k.rows(values),
		Angles:   k.rows(angles),
		Adjacent: abi.Flag(pairing == AdjacentPairs),
	}
	k.run(abi.OpRoPE, abi.Lend(&k.lent, &k.args.rope))
}

// SiLUGate writes input ⊙ SiLU(gate). output may be either of them.
func (k *Runner) SiLUGate(output, input, gate Rows) { k.gate(output, input, gate, abi.SiLU) }

// SigmoidGate writes input ⊙ σ(gate). output may be either of them.
func (k *Runner) SigmoidGate(output, input, gate Rows) { k.gate(output, input, gate, abi.Sigmoid) }

// SquaredReLUGate writes input ⊙ max(0, gate)². output may be either of them.
func (k *Runner) SquaredReLUGate(output, input, gate Rows) {
	k.gate(output, input, gate, abi.SquaredReLU)
}

func (k *Runner) gate(output, input, gate Rows, activation abi.Activation) {
	if output.shape() != input.shape() || gate.shape() != input.shape() {
		k.refuse("gate %s of %s into %s", gate.shape(), input.shape(), output.shape())
	}
	if !k.begin() {
		return
	}
	defer k.end()
	k.args.gate = abi.Gate{
		Output:     k.rows(output),
		Input:      k.rows(input),
		Gate:       k.rows(gate),
		Activation: activation,
	}
	k.run(abi.OpGate, abi.Lend(&k.lent, &k.args.gate))
}

// GELUForm says which of the two formulas for GELU a model was trained with.
type GELUForm int

// The forms of GELU.
const (
	GELUErf  GELUForm = iota // ½x·(1 + erf(x/√2))
	GELUTanh                 // ½x·(1 + tanh(√(2/π)·(x + 0.044715x³)))
)

// GELU writes the activation of each value of input. output may be input.
func (k *Runner) GELU(output, input Rows, form GELUForm) {
	if output.shape() != input.shape() {
		k.refuse("GELU of %s into %s", input.shape(), output.shape())
	}
	if !k.begin() {
		return
	}
	defer k.end()
	k.args.gelu = abi.GELU{Output: k.rows(output), Input: k.rows(input), ByTanh: abi.Flag(form == GELUTanh)}
	k.run(abi.OpGELU, abi.Lend(&k.lent, &k.args.gelu))
}

// Finite reports whether rows hold no NaN or infinity; it is false after an error too. Every operation
// carries a non-finite input through to the outputs that depend on it, so checking the last rows of a pass is
// enough.
func (k *Runner) Finite(rows Rows) bool {
	if !k.begin() {
		return false
	}
	defer k.end()
	k.args.finite = abi.Finite{Input: k.rows(rows)}
	k.run(abi.OpFinite, abi.Lend(&k.lent, &k.args.finite))
	return k.err == nil && k.args.finite.Found == 0
}
