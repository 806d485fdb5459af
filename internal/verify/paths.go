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

func findPaths(options Options) (paths, error) {
	supported, err := prism.SupportedISAs()
	if err != nil {
		return paths{}, err
	}
	fastest, err := prism.DefaultISA()
	if err != nil {
		return paths{}, err
	}
	p := paths{listed: prism.ISAs(), supported: supported, fastest: fastest}
	required := slices.Clone(options.Require)
	if options.Replay != nil {
		isa, err := prism.ParseISA(options.Replay.Path)
		if err != nil {
			return paths{}, err
		}
		p.listed = []prism.ISA{isa}
		required = append(required, isa)
	}
	for _, isa := range required {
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

// obstacle says why a path cannot run, or is empty.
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
		result := Result{Kernel: k.name, Path: isa.String(), Status: Incomplete, isa: isa}
		result.Note = p.obstacle(isa)
		if result.Note != "" {
			result.Status = Unsupported
		}
		results = append(results, result)
	}
	return results
}
