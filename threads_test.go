package prism_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"prism"
	"prism/gguf"
)

// These shapes make many threads cut panels into a relay, shrink their blocks of tokens, and round several
// blocks at once.
func TestManyThreadsGiveAProductTheBitsOfOne(t *testing.T) {
	const columns = 4096
	random := rand.New(rand.NewPCG(5, 6))
	input := randomRows(random, 150, columns)
	isas, err := prism.SupportedISAs()
	require.NoError(t, err)
	for _, kind := range []gguf.Type{gguf.PQ2_0, gguf.Q1_0, gguf.BF16} {
		rows := 700
		if kind == gguf.BF16 {
			rows = 100 // few enough to be summed in slices
		}
		spec, data := encode(kind, randomRows(random, rows, columns))
		for _, isa := range isas {
			if isa == prism.Scalar {
				continue // too slow, and its panels are small enough to share as they are
			}
			project := func(threads, tokens int) prism.Rows {
				pool := openPool(t, prism.PoolOptions{ISA: isa, Threads: threads})
				output := emptyRows(tokens, rows)
				runner := pool.NewRunner()
				runner.Project(
					input.Slice(0, tokens),
					prism.Target{Matrix: newMatrix(t, pool, spec, data), Output: output},
				)
				require.NoError(t, runner.Err())
				return output
			}
			want := project(1, input.Count())
			for _, threads := range []int{5, 9, 20} {
				for _, tokens := range []int{1, 4, 7, 150} {
					got := project(threads, tokens)
					for token := range tokens {
						require.Equal(
							t,
							want.Row(token),
							got.Row(token),
							"%v on %v, %d threads, token %d of %d",
							kind,
							isa,
							threads,
							token,
							tokens,
						)
					}
				}
			}
		}
	}
}
