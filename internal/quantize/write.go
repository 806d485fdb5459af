package quantize

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"

	"prism/gguf"
	"prism/internal/atomicfile"
	"prism/internal/quantize/ternary"
)

const (
	planKey      = "prism.quantize.plan_sha256"
	budgetKey    = "prism.quantize.budget"
	minDecodeKey = "prism.quantize.min_decode"
)

// fileTypes holds the values of general.file_type, a label that tools show. A mix goes by its commonest type.
var fileTypes = map[gguf.Type]uint32{
	gguf.F32:    0,
	gguf.F16:    1,
	gguf.Q4_0:   2,
	gguf.Q8_0:   7,
	gguf.Q5_0:   8,
	gguf.Q5_1:   9,
	gguf.Q3_K:   12,
	gguf.Q4_K:   15,
	gguf.Q5_K:   17,
	gguf.Q6_K:   18,
	gguf.IQ4_NL: 25,
	gguf.BF16:   32,
	gguf.Q2_0:   41,
	gguf.PQ2_0:  141,
	gguf.PTQ1_0: 143,
}

// metadata returns the output's keys. Their size depends on neither the plan nor the goal.
func (s *Source) metadata(plan Plan, goal Goal) gguf.Metadata {
	m := maps.Clone(s.file.Metadata)
	m["general.file_type"] = fileTypes[s.commonestType(plan)]
	m["general.quantization_version"] = uint32(2)
	m[planKey] = plan.Hash()
	m[budgetKey] = uint64(goal.Budget)
	m[minDecodeKey] = goal.MinDecode
	return m
}

func (s *Source) commonestType(plan Plan) gguf.Type {
	weights := map[gguf.Type]int{}
	for _, t := range s.file.Tensors {
		weights[plan[t.Name]] += t.Weights()
	}
	byWeights := func(a, b gguf.Type) int { return cmp.Compare(weights[a], weights[b]) }
	return slices.MaxFunc(gguf.Types(), byWeights)
}

// Size returns the exact length of the file that Write makes of a plan.
func (s *Source) Size(plan Plan) (int64, error) {
	return gguf.Size(s.metadata(plan, Goal{}), plan.apply(s.file.Tensors))
}

// Write saves the model with the plan's types, whole or not at all, and records the goal that the plan came
// from. Without measurements, all columns count alike.
func (s *Source) Write(ctx context.Context, path string, plan Plan, goal Goal, m *Measurements) error {
	done := 0
	writeNext := func(w io.Writer, out gguf.Tensor) error {
		s.progress("writing", done, len(plan))
		done++
		t, _ := s.file.Tensor(out.Name)
		return s.writeTensor(ctx, w, t, out.Type, m)
	}
	return atomicfile.Write(path, func(w io.Writer) error {
		return gguf.Write(w, s.metadata(plan, goal), plan.apply(s.file.Tensors), writeNext)
	})
}

func (s *Source) writeTensor(
	ctx context.Context, w io.Writer, t gguf.Tensor, to gguf.Type, m *Measurements,
) (err error) {
	var data []byte
	switch {
	case Repacks(to):
		data, err = s.convert(ctx, t, to, func(dst, src []byte) error {
			return ternary.Repack(to, dst, t.Type, src)
		})
	case to == t.Type:
		return copyAll(ctx, w, s.file.Data(t))
	default:
		data, err = s.encode(ctx, t, to, m.metric(t.Name))
	}
	if err == nil {
		_, err = w.Write(data)
	}
	return err
}

// Recorded returns the plan of a file that Write made, and its goal. It fails if the stored hash is not the
// plan's.
func Recorded(path string) (Plan, Goal, error) {
	file, err := gguf.Open(path)
	if err != nil {
		return nil, Goal{}, err
	}
	defer func() { _ = file.Close() }()
	hash, _ := file.Metadata[planKey].(string)
	budget, _ := file.Metadata[budgetKey].(uint64)
	minDecode, _ := file.Metadata[minDecodeKey].(float64)
	plan := planOf(file)
	switch {
	case hash == "" || int64(budget) <= 0:
		return nil, Goal{}, fmt.Errorf("%s was not quantized to a budget by prism", path)
	case hash != plan.Hash():
		return nil, Goal{}, fmt.Errorf("the tensors of %s do not match the plan recorded in it", path)
	}
	return plan, Goal{Budget: int64(budget), MinDecode: minDecode}, nil
}
