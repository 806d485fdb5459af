package verify

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"prism"
)

// Status is the outcome of one kernel on one path.
type Status string

// The outcomes.
const (
	Pass        Status = "pass"
	Fail        Status = "fail"
	Unsupported Status = "unsupported" // the CPU or PRISM_ISA rules the path out
	Incomplete  Status = "incomplete"  // the budget ran out
)

// Report is the outcome of a run.
type Report struct {
	// Passed says that Err is nil.
	Passed  bool    `json:"passed"`
	Seed    uint64  `json:"seed"`
	Seconds float64 `json:"seconds"`
	// Missing lists the required paths that could not run.
	Missing []string `json:"missing,omitempty"`
	Results []Result `json:"results"`
}

// Result is the outcome of one kernel on one path.
type Result struct {
	Kernel string `json:"kernel"`
	Path   string `json:"path"`
	Status Status `json:"status"`
	// Cases counts those that passed.
	Cases int `json:"cases"`
	// Note is a measurement, or why the path is unsupported.
	Note    string   `json:"note,omitempty"`
	Failure *Failure `json:"failure,omitempty"`

	isa prism.ISA
}

func (r Result) unfinished() bool { return r.Status == Incomplete }

// Err says why the run is not a pass.
func (r *Report) Err() error {
	count := map[Status]int{}
	for _, result := range r.Results {
		count[result.Status]++
	}
	tried := len(r.Results) - count[Unsupported]
	switch {
	case count[Fail] > 0:
		return fmt.Errorf("%d of %d checks failed", count[Fail], tried)
	case len(r.Missing) > 0:
		return fmt.Errorf("a required path did not run: %s", strings.Join(r.Missing, ", "))
	case count[Incomplete] > 0:
		return fmt.Errorf("the budget ran out with %d of %d checks incomplete", count[Incomplete], tried)
	case count[Pass] == 0:
		return errors.New("no case ran")
	}
	return nil
}

// Failure is a case that went wrong. As JSON it is a replay file.
type Failure struct {
	Case
	Model string `json:"model,omitempty"`
	Path  string `json:"path"`
	// Threads is 0 for the machine's default.
	Threads int      `json:"threads"`
	Batches batching `json:"batches"`
	// Problem names the first value that differs.
	Problem string `json:"problem,omitempty"`
	// File is where the failure was saved.
	File string `json:"file,omitempty"`
}

// ParseFailure reads a replay file.
func ParseFailure(text string) (*Failure, error) {
	var f Failure
	if err := json.Unmarshal([]byte(text), &f); err != nil {
		return nil, fmt.Errorf("not a replay file: %w", err)
	}
	if f.Kernel == "" || f.Generator == "" || f.Path == "" {
		return nil, errors.New("not a replay file: it must name a kernel, a generator and a path")
	}
	return &f, nil
}

// String says where the failure happened, and what it was.
func (f *Failure) String() string {
	var sizes []string
	for _, name := range slices.Sorted(maps.Keys(f.Sizes)) {
		sizes = append(sizes, fmt.Sprintf("%s=%d", name, f.Sizes[name]))
	}
	return fmt.Sprintf("%s on %s, generator %s, case %d, seed %d (%s), threads %d, batches %s: %s",
		f.Kernel, f.Path, f.Generator, f.Number, f.Seed, strings.Join(sizes, " "),
		f.Threads, f.Batches, f.Problem)
}

// Path sums up the results on one path.
type Path struct {
	Name string
	// Status is the worst of its kernels'.
	Status                 Status
	Kernels, Passed, Cases int
	// Obstacle says why it is unsupported.
	Obstacle string
}

// Paths sums up the results by path.
func (r *Report) Paths() []Path {
	var paths []Path
	for _, result := range r.Results {
		i := slices.IndexFunc(paths, func(p Path) bool { return p.Name == result.Path })
		if i < 0 {
			i = len(paths)
			paths = append(paths, Path{Name: result.Path, Status: Pass})
		}
		p := &paths[i]
		p.Kernels++
		p.Cases += result.Cases
		switch {
		case result.Status == Pass:
			p.Passed++
		case result.Status == Unsupported:
			p.Status = Unsupported
			p.Obstacle = result.Note
		case p.Status != Fail:
			p.Status = result.Status
		}
	}
	return paths
}
