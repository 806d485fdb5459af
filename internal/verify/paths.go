package verify

import (
	"slices"

	"prism"
)

// paths says which instruction sets a run reports on, and which of them can run.
type paths struct {
	listed, supported []prism.ISA
	fastest           prism.ISA // that PRISM_ISA allows
	missing           []string  // required, but unable to run
}

func findPaths(options Options) (p paths, err error) {
	if p.supported, err = prism.SupportedISAs(); err != nil {
		return p, err
	}
	if p.fastest, err = prism.DefaultISA(); err != nil {
		return p, err
	}
	p.listed = prism.ISAs()
	if options.Replay != nil {
		isa, err := prism.ParseISA(options.Replay.Path)
		if err != nil {
			return p, err
		}
		p.listed, options.Require = []prism.ISA{isa}, append(slices.Clip(options.Require), isa)
	}
	for _, isa := range options.Require {
		if !p.covers(isa) {
			p.missing = append(p.missing, isa.String())
		}
	}
	return p, nil
}

// covers lets 512-bit VNNI stand in on a CPU that has no other.
func (p paths) covers(isa prism.ISA) bool {
	if isa == prism.AVXVNNI && !slices.Contains(p.supported, isa) {
		isa = prism.AVX512VNNI
	}
	return slices.Contains(p.listed, isa) && p.obstacle(isa) == ""
}

func (p paths) obstacle(isa prism.ISA) string {
	switch {
	case !slices.Contains(p.supported, isa):
		return "this CPU cannot run it"
	case isa > p.fastest:
		return "PRISM_ISA rules it out"
	}
	return ""
}

// results starts a kernel's result on each path.
func (p paths) results(k kernel) []Result {
	var results []Result
	for _, isa := range p.listed {
		if k.fastestOnly && isa != p.fastest && len(p.listed) > 1 {
			continue
		}
		result := Result{Kernel: k.name, Path: isa.String(), Status: Incomplete, Note: p.obstacle(isa), isa: isa}
		if result.Note != "" {
			result.Status = Unsupported
		}
		results = append(results, result)
	}
	return results
}
