package prism

import (
	"slices"

	"prism/internal/abi"
)

// Routing says which expert multiplies each row of an output. The rows are sorted by expert.
type Routing struct {
	// Counts has the number of rows for each expert.
	Counts []int32
	// Sources has the row of the input that each row of the output is made from. If it is nil, that is the
	// row with the same number.
	Sources []int32
}

// ProjectExperts is [Runner.Project] for matrices that have [MatrixSpec.Experts], as one parallel job. The
// targets have the same rotation, and no bias or adapters.
func (k *Runner) ProjectExperts(input Rows, routing Routing, targets ...Target) {
	outputRows := k.shareOut(routing.Counts)
	if routing.Sources == nil && outputRows != input.count {
		k.refuse("ProjectExperts of %s into %d rows", input.shape(), outputRows)
	}
	if routing.Sources != nil {
		k.checkSources(routing.Sources, outputRows, input)
	}
	for i := range targets {
		t := &targets[i]
		k.checkTarget(input, outputRows, len(routing.Counts), t)
		if t.Rotation != targets[0].Rotation || t.Bias != nil || len(t.Adapters) > 0 {
			k.refuse("experts with a bias, an adapter or rotations that differ")
		}
	}
	if outputRows == 0 || len(targets) == 0 || !k.begin() {
		return
	}
	defer k.end()
	k.args.experts = abi.Experts{
		Product: k.describeProduct(input, targets[0].Rotation, targets),
		Sources: abi.LendSlice(&k.lent, routing.Sources),
		Shares:  abi.LendList(&k.lent, k.shares),
	}
	k.run(abi.OpExperts, abi.Lend(&k.lent, &k.args.experts))
}

// shareOut cuts each expert's rows into shares that the kernels can take, and returns the number of all rows.
func (k *Runner) shareOut(counts []int32) (rows int) {
	k.shares = k.shares[:0]
	for expert, count := range counts {
		if count < 0 || int(count) > maxDimension-rows {
			k.refuse("%d rows for expert %d", count, expert)
			return 0
		}
		for end := rows + int(count); rows < end; {
			share := abi.Share{Expert: expert, FirstRow: rows, RowCount: min(end-rows, abi.ShareRows)}
			k.shares = append(k.shares, share)
			rows += share.RowCount
		}
	}
	return rows
}

func (k *Runner) checkSources(sources []int32, count int, input Rows) {
	outside := func(row int32) bool { return !holds(input, int(row), 1) }
	if len(sources) != count || slices.ContainsFunc(sources, outside) {
		k.refuse("%d sources where %d must name rows of %s", len(sources), count, input.shape())
	}
}

// Blend adds weighted rows of input to each row of output, in order. weights has a row for each row of
// output, and sources names a row of input for each weight. output may not overlap the others.
func (k *Runner) Blend(output, input, weights Rows, sources []int32) {
	plain := output.heads == 1 && input.hasShape(input.count, output.width)
	if !plain || !weights.hasShape(output.count, weights.width) {
		k.refuse("Blend of %s into %s by %s", input.shape(), output.shape(), weights.shape())
	}
	k.checkSources(sources, weights.count*weights.width, input)
	if !k.begin() {
		return
	}
	defer k.end()
	k.args.blend = abi.Blend{
		Output:  k.rows(output),
		Input:   k.rows(input),
		Weights: k.rows(weights),
		Sources: abi.LendSlice(&k.lent, sources),
	}
	k.run(abi.OpBlend, abi.Lend(&k.lent, &k.args.blend))
}
