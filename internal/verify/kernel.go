package verify

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"sync"
)

// kernel is one operation, in one of its formats, and the ways to make problems for it.
type kernel struct {
	name        string
	generators  []generator
	model       string // the file that it reads, if any
	fastestOnly bool   // too slow to repeat on paths that this machine will not use
}

// A generator makes problems of one sort, such as those with extreme values.
type generator struct {
	name  string
	cases int
	make  func(d *draw) *problem
}

// problem is a case made concrete. Its expectations are in the operands that run uses.
type problem struct {
	run func(t *trial) error
	// schedules is everySchedule unless set.
	schedules []schedule
	// batchesRound says that bits may depend on where calls begin.
	batchesRound bool

	origin Case
	model  string
}

func allKernels() []kernel {
	return slices.Concat(
		productKernels(),
		projectKernels(),
		expertKernels(),
		rowKernels(),
		attentionKernels(),
		recurrentKernels(),
	)
}

// Case determines a problem.
type Case struct {
	Kernel    string `json:"kernel"`
	Generator string `json:"generator"`
	Number    int    `json:"case"`
	Seed      uint64 `json:"seed"`
	// Sizes fixes lengths that the generator would otherwise draw.
	Sizes map[string]int `json:"sizes,omitempty"`
}

//go:embed regressions.json
var regressionFile []byte

var regressions = sync.OnceValue(func() (cases []Case) {
	if err := json.Unmarshal(regressionFile, &cases); err != nil {
		panic(err)
	}
	return cases
})

// cases lists the saved cases, then the generated ones.
func (k kernel) cases(seed uint64) []Case {
	cases := slices.DeleteFunc(slices.Clone(regressions()), func(c Case) bool { return c.Kernel != k.name })
	for _, g := range k.generators {
		for number := range g.cases {
			cases = append(cases, Case{Kernel: k.name, Generator: g.name, Number: number, Seed: seed})
		}
	}
	return cases
}

func (k kernel) build(c Case) (*problem, error) {
	index := slices.IndexFunc(k.generators, func(g generator) bool { return g.name == c.Generator })
	if index < 0 || c.Number < 0 || c.Number > math.MaxInt32 {
		return nil, fmt.Errorf("%s has no case %d of a generator %q", k.name, c.Number, c.Generator)
	}
	d := newDraw(c)
	p := k.generators[index].make(d)
	if d.err != nil {
		return nil, fmt.Errorf("%s, generator %s: %w", k.name, c.Generator, d.err)
	}
	if p.schedules == nil {
		p.schedules = everySchedule
	}
	p.model = k.model
	p.origin = c
	p.origin.Sizes = d.sizes
	return p, nil
}
