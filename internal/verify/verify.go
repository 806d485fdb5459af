// Package verify checks every kernel, on every instruction set that this CPU can run, against plain float64 references.
//
// A kernel has generators, and a generator makes a problem from a [Case]: operands, the values that they should end
// with, and the error that rounding can explain. Each problem runs under several schedules, which must agree bit for bit.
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

// Options selects what to check. The zero value checks every kernel on every path that the CPU and PRISM_ISA allow.
type Options struct {
	// Model is the path of a GGUF file to check as well.
	Model string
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

func run(ctx context.Context, options Options, kernels []kernel) (_ *Report, err error) {
	c := checker{options: options}
	if kernels, err = selectKernels(kernels, options); err != nil {
		return nil, err
	}
	if c.paths, err = findPaths(options); err != nil {
		return nil, err
	}
	if c.journal, err = openJournal(); err != nil {
		return nil, err
	}
	defer c.journal.close()
	defer c.memory.close()
	defer c.packed.memory.close()

	start, budget := time.Now(), ctx
	if options.Budget > 0 {
		var cancel context.CancelFunc
		budget, cancel = context.WithTimeout(ctx, options.Budget)
		defer cancel()
	}
	report := &Report{Seed: options.Seed, Missing: c.paths.missing}
	for i, k := range kernels {
		if options.Progress != nil {
			options.Progress(i, len(kernels))
		}
		results, err := c.checkKernel(budget, k)
		if err = cmp.Or(ctx.Err(), err); err != nil {
			return nil, err
		}
		report.Results = append(report.Results, results...)
	}
	report.Seconds, report.Passed = time.Since(start).Seconds(), report.Err() == nil
	return report, nil
}

func selectKernels(kernels []kernel, options Options) ([]kernel, error) {
	glob := strings.ToLower(cmp.Or(options.Kernel, "*"))
	if _, err := path.Match(glob, ""); err != nil {
		return nil, fmt.Errorf("kernel pattern %q: %w", glob, err)
	}
	match := path.Match
	if options.Replay != nil {
		glob, match = options.Replay.Kernel, func(want, name string) (bool, error) { return name == want, nil }
	}
	kernels = slices.DeleteFunc(kernels, func(k kernel) bool {
		matches, _ := match(glob, k.name)
		return !matches
	})
	if len(kernels) == 0 {
		return nil, fmt.Errorf("no kernel matches %q; they have names such as product-q4_0, attention-f16 and delta-chunkwise", glob)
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

// checkCase runs a problem under each of its schedules. Its error is about the machine, not about the kernel.
func (c *checker) checkCase(ctx context.Context, p *problem, result *Result) error {
	if !result.unfinished() {
		return nil
	}
	defer c.packed.clear()
	var first *trial
	for i, s := range p.schedules {
		failure := &Failure{Case: p.origin, Model: p.model, Path: result.Path, Threads: s.threads, Batches: s.batching}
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
			result.Status, result.Failure = Fail, failure
			return c.journal.save(failure)
		}
		first, result.Note = cmp.Or(first, t), t.note
	}
	result.Cases++
	return nil
}

// setupError says that a case could not be run, which is no verdict on the kernel.
type setupError struct{ error }

func (e setupError) Unwrap() error { return e.error }
