package prism_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"prism"
	"prism/gguf"
)

// The shapes are those of the 27B's layers. Operands stay in the cache, so these time the arithmetic.

func timeOperation(b *testing.B, pool *prism.Pool, multiplications int, operation func(*prism.Runner)) {
	k := pool.NewRunner()
	for b.Loop() {
		operation(k)
	}
	require.NoError(b, k.Err())
	b.ReportMetric(float64(multiplications)*float64(b.N)/float64(b.Elapsed().Nanoseconds()), "G/s")
}

func BenchmarkProject(b *testing.B) {
	const rows, columns = 6144, 5120
	for _, kind := range []gguf.Type{gguf.Q1_0, gguf.PQ2_0, gguf.Q8_0, gguf.F16} {
		for _, threads := range []int{0, 8} {
			pool := openPool(b, prism.PoolOptions{Threads: threads})
			matrix := randomMatrix(b, pool, kind, rows, columns)
			for _, tokens := range []int{1, 4, 128} {
				input := randomRows(rand.New(rand.NewPCG(1, 1)), tokens, columns)
				output := emptyRows(tokens, rows)
				name := fmt.Sprintf("%s/threads=%d/tokens=%d", kind, pool.Threads(), tokens)
				b.Run(name, func(b *testing.B) {
					timeOperation(b, pool, tokens*rows*columns, func(k *prism.Runner) {
						k.Project(input, prism.Target{Matrix: matrix, Output: output})
					})
				})
			}
		}
	}
}

func BenchmarkAttend(b *testing.B) {
	const depth, heads, size = 4096, 24, 256
	pool := openPool(b, prism.PoolOptions{})
	for _, kind := range prism.CacheTypes() {
		cache := prism.Cache{Type: kind, Layers: 1, Heads: 4, HeadSize: size}
		sequence := prism.Sequence{RowCount: depth}
		for range depth / prism.PageTokens {
			sequence.Pages = append(sequence.Pages, make([]byte, cache.PageBytes()))
		}
		stored := randomRows(rand.New(rand.NewPCG(1, 1)), depth, cache.Heads*size).Heads(size)
		pool.NewRunner().StoreKV(cache, 0, []prism.Sequence{sequence}, stored, stored)
		for _, tokens := range []int{1, 128} {
			queries := randomRows(rand.New(rand.NewPCG(2, 2)), tokens, heads*size).Heads(size)
			output := emptyRows(tokens, heads*size).Heads(size)
			sequences := []prism.Sequence{{Pages: sequence.Pages, Position: depth - tokens, RowCount: tokens}}
			b.Run(fmt.Sprintf("%s/tokens=%d", kind, tokens), func(b *testing.B) {
				timeOperation(b, pool, 2*tokens*heads*depth*size, func(k *prism.Runner) {
					k.Attend(cache, 0, sequences, output, queries)
				})
			})
		}
	}
}

func BenchmarkDeltaRule(b *testing.B) {
	const tokens, keyHeads, valueHeads, size = 128, 16, 48, 128
	pool := openPool(b, prism.PoolOptions{})
	random := rand.New(rand.NewPCG(1, 1))
	delta := prism.Delta{
		Queries:   randomRows(random, tokens, keyHeads*size).Heads(size),
		Keys:      randomRows(random, tokens, keyHeads*size).Heads(size),
		Values:    randomRows(random, tokens, valueHeads*size).Heads(size),
		Alpha:     randomRows(random, tokens, valueHeads),
		Beta:      randomRows(random, tokens, valueHeads),
		DecayRate: make([]float32, valueHeads),
		DecayBias: make([]float32, valueHeads),
	}
	output := emptyRows(tokens, valueHeads*size).Heads(size)
	state := make([]float32, prism.DeltaStateLen(valueHeads, size, size))
	sequences := []prism.Recurrence{{Before: state, After: state, RowCount: tokens}}
	for _, delta.Chunkwise = range []bool{false, true} {
		b.Run(fmt.Sprint("chunkwise=", delta.Chunkwise), func(b *testing.B) {
			timeOperation(b, pool, 4*tokens*len(state), func(k *prism.Runner) {
				k.DeltaRule(output, delta, sequences)
			})
		})
	}
}
