// Package verify checks every kernel, on every instruction set that this CPU can run, against plain float64
// references.
//
// A kernel has generators, and a generator makes a problem from a [Case]: operands, the values that they
// should end with, and the error that rounding can explain. A trial runs a problem on one path (an
// instruction set) under one schedule (threads and batches). All trials on a path must agree bit for bit.
package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"prism"
)

// Options selects what to check. The zero value checks every kernel on every path that the CPU and PRISM_ISA
// allow.
type Options struct {
	// Model is the path of a GGUF file to check as well.
	Model string
	// MemoryBytes is the memory with which to load it, or 0 for what is available.
	MemoryBytes int64
	// Kernel is a glob that kernel names must match.
	Kernel string
	Seed   uint64
	// Budget, if set, ends the run early. What is left is [Incomplete].
	Budget time.Duration
	// Require lists paths that must run.
	Require []prism.ISA
	// Replay, if set, is the only case to run, on the path on which it failed.
	Replay *Failure
	// Progress, if set, is told of each kernel before it runs.
	Progress func(done, total int)
	// Watch, if set, is told of the replay file that always holds the case in progress. A fault at a guard
	// page ends the process from C, where Go cannot recover, and leaves that file behind. Otherwise Run
	// removes it, and then calls stop.
	Watch func(file string) (stop func())
}

// Run checks the kernels. An error means that it could not: wrong results are in the report.
func Run(ctx context.Context, options Options) (*Report, error) {
	if options.Replay != nil {
		options.Model = cmp.Or(options.Model, options.Replay.Model)
	}
	kernels := allKernels()
	if options.Model != "" {
		file, err := openModel(options.Model)
		if err != nil {
			return nil, err
		}
		defer file.close()
		file.memoryBytes = options.MemoryBytes
		kernels = append(kernels, file.kernels()...)
	}
	return run(ctx, options, kernels)
}

// checker holds what the cases of a run share.
type checker struct {
	options Options
	paths   paths
	memory  guardedMemory
	packed  matrices
	journal *journal
}

func run(ctx context.Context, options Options, kernels []kernel) (*Report, error) {
	kernels, err := selectKernels(kernels, options)
	if err != nil {
		return nil, err
	}
	paths, err := findPaths(options)
	if err != nil {
		return nil, err
	}
	journal, err := openJournal(options.Watch)
	if err != nil {
		return nil, err
	}
	defer journal.close()
	c := checker{options: options, paths: paths, journal: journal}
	defer c.memory.close()
	defer c.packed.memory.close()
	return c.checkAll(ctx, kernels)
}

func (c *checker) checkAll(ctx context.Context, kernels []kernel) (*Report, error) {
	start := time.Now()
	budget := ctx // Its end leaves results incomplete, whereas the end of ctx is an error.
	if c.options.Budget > 0 {
		var cancel context.CancelFunc
		budget, cancel = context.WithTimeout(ctx, c.options.Budget)
		defer cancel()
	}
	report := &Report{Seed: c.options.Seed, Missing: c.paths.missing}
	for i, k := range kernels {
		if c.options.Progress != nil {
			c.options.Progress(i, len(kernels))
		}
		results, err := c.checkKernel(budget, k)
		if err := cmp.Or(ctx.Err(), err); err != nil {
			return nil, err
		}
		report.Results = append(report.Results, results...)
	}
	report.Seconds = time.Since(start).Seconds()
	report.Passed = report.Err() == nil
	return report, nil
}

func selectKernels(kernels []kernel, options Options) ([]kernel, error) {
	pattern := strings.ToLower(cmp.Or(options.Kernel, "*"))
	if _, err := path.Match(pattern, ""); err != nil {
		return nil, fmt.Errorf("kernel pattern %q: %w", pattern, err)
	}
	isWanted := func(name string) bool {
		matches, _ := path.Match(pattern, name)
		return matches
	}
	if options.Replay != nil {
		pattern = options.Replay.Kernel
		isWanted = func(name string) bool { return name == pattern }
	}
	kernels = slices.DeleteFunc(kernels, func(k kernel) bool { return !isWanted(k.name) })
	if len(kernels) == 0 {
		const examples = "product-q4_0, attention-f16 and delta-chunkwise"
		return nil, fmt.Errorf("no kernel matches %q; they have names such as %s", pattern, examples)
	}
	return kernels, nil
}

// checkKernel gives a result for each path. A path stops at its first failure.
func (c *checker) checkKernel(ctx context.Context, k kernel) ([]Result, error) {
	results := c.paths.results(k)
	cases := k.cases(c.options.Seed)
	if c.options.Replay != nil {
		cases = []Case{c.options.Replay.Case}
	}
	for _, next := range cases {
		if ctx.Err() != nil || !slices.ContainsFunc(results, Result.unfinished) {
			break
		}
		p, err := k.build(next)
		if err != nil {
			return nil, err
		}
		for i := range results {
			if err := c.checkCase(ctx, p, &results[i]); err != nil {
				return nil, err
			}
			if results[i].unfinished() && results[i].Cases == len(cases) {
				results[i].Status = Pass
			}
		}
	}
	return results, nil
}

// checkCase runs a problem under each of its schedules. Its error is about the machine, not the kernel.
func (c *checker) checkCase(ctx context.Context, p *problem, result *Result) error {
	if !result.unfinished() {
		return nil
	}
	defer c.packed.clear()
	var first *trial
	for i, s := range p.schedules {
		failure := &Failure{
			Case: p.origin, Model: p.model, Path: result.Path, Threads: s.threads, Batches: s.batching,
		}
		if err := c.journal.begin(failure); err != nil {
			return err
		}
		t := &trial{ctx: ctx, schedule: s, isa: result.isa, memory: &c.memory, packed: &c.packed}
		err := t.run(p, junkBytes[i%len(junkBytes)], first)
		if ctx.Err() != nil {
			return nil
		}
		if errors.As(err, new(setupError)) {
			return err
		}
		if err != nil {
			failure.Problem = err.Error()
			result.Status = Fail
			result.Failure = failure
			return c.journal.save(failure)
		}
		first = cmp.Or(first, t)
		result.Note = t.note
	}
	result.Cases++
	return nil
}

// setupError says that a case could not be run, which is no verdict on the kernel.
type setupError struct{ error }

func (e setupError) Unwrap() error { return e.error }
