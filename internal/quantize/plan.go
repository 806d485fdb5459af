package quantize

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"prism/gguf"
	"prism/internal/quantize/encoder"
	"prism/internal/quantize/ternary"
)

// Plan gives the type of every tensor, by name.
type Plan map[string]gguf.Type

func planOf(file *gguf.File) Plan {
	plan := Plan{}
	for _, t := range file.Tensors {
		plan[t.Name] = t.Type
	}
	return plan
}

// Hash returns the SHA-256 of the plan's canonical form: a line for each tensor, in the byte order of the
// names, with the name in double quotes, a space and the type.
func (p Plan) Hash() string {
	sum := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(p)) {
		_, _ = fmt.Fprintf(sum, "%+q %v\n", name, p[name])
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}

// apply returns the tensors with the plan's types.
func (p Plan) apply(tensors []gguf.Tensor) []gguf.Tensor {
	tensors = slices.Clone(tensors)
	for i := range tensors {
		tensors[i].Type = p[tensors[i].Name]
	}
	return tensors
}

// Types lists the types that can be asked for throughout a file.
func Types() []gguf.Type { return append(encoder.Types(), ternary.Types()...) }

// Repacks reports whether t is a packing for ternary weights, which is reached without rounding or
// calibration.
func Repacks(t gguf.Type) bool { return slices.Contains(ternary.Types(), t) }

// Uniform plans one type throughout. A matrix whose rows are not whole blocks of it gets the smallest type
// that fits and has at least as many bits.
func (s *Source) Uniform(typ gguf.Type) (Plan, error) {
	if !slices.Contains(Types(), typ) {
		return nil, fmt.Errorf("cannot write %v; choose from %v", typ, Types())
	}
	if Repacks(typ) {
		return s.repackPlan(typ)
	}
	if err := s.checkPrecision(); err != nil {
		return nil, err
	}
	plan := planOf(s.file)
	for _, t := range s.file.Tensors {
		switch {
		case !s.isMatrix(t): // keeps its type
		case fits(typ, t):
			plan[t.Name] = typ
		default:
			types := s.choices(t)
			asPrecise := func(other gguf.Type) bool { return bits(other) >= bits(typ) }
			plan[t.Name] = types[slices.IndexFunc(types, asPrecise)]
		}
	}
	return plan, nil
}

// repackPlan picks the low-bit matrices, and any others whose first row is ternary, as in a Bonsai model's
// F16 file. Every block is checked when it is written.
func (s *Source) repackPlan(typ gguf.Type) (Plan, error) {
	plan := planOf(s.file)
	repacked, kept := 0, 0
	for _, t := range s.file.Tensors {
		isTernary, err := s.looksTernary(t)
		switch {
		case err != nil:
			return nil, err
		case !isTernary:
			kept += t.Weights()
		case !fits(typ, t):
			return nil, fmt.Errorf("tensor %q has rows of %d weights, and %v needs a multiple of %d",
				t.Name, t.Columns(), typ, typ.BlockWeights())
		default:
			plan[t.Name] = typ
			repacked += t.Weights()
		}
	}
	if repacked <= kept {
		return nil, fmt.Errorf("cannot write %v: %w; for a small file, give a budget", typ,
			ternary.ErrNotTernary)
	}
	return plan, nil
}

func (s *Source) looksTernary(t gguf.Tensor) (bool, error) {
	if t.Type.IsLowBit() {
		return true, nil
	}
	if len(t.Shape) != 2 || !fits(gguf.Q2_0, t) {
		return false, nil
	}
	row := make([]byte, t.RowBytes())
	if _, err := s.file.Data(t).ReadAt(row, 0); err != nil {
		return false, err
	}
	discarded := make([]byte, gguf.Q2_0.RowBytes(t.Columns()))
	return ternary.Repack(gguf.Q2_0, discarded, t.Type, row) == nil, nil
}
