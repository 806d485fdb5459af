package quantize

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"runtime"
	"time"

	"prism"
	"prism/gguf"
	"prism/internal/quantize/encoder"
)

const (
	// decodeBytes is larger than most caches, since decoding reads a model's weights from memory.
	decodeBytes = 96 << 20
	// Prefill is bound by arithmetic, and reaches its full speed with this many tokens and weights for each thread.
	prefillTokens, prefillWeights = 64, 2 << 20
	// timedRuns are short and many, so that one of them escapes other programs.
	timedRuns = 15
)

// rate is the seconds that one weight adds to a token.
type rate struct{ prefill, decode float64 }

// machine names what the times depend on, as far as it can be told.
func (s *Source) machine() string {
	return fmt.Sprintf("%s, %v, %d threads", runtime.GOARCH, s.info.ISA, s.info.Threads)
}

// measureTimes fills in the times of every choice, from one timing for each type and row length.
func (s *Source) measureTimes(ctx context.Context, m *Measurements) error {
	pool, err := prism.OpenPool(prism.PoolOptions{Threads: s.info.Threads})
	if err != nil {
		return err
	}
	defer pool.Close()
	matrices, rates := s.measured(), map[prism.MatrixSpec]rate{}
	for i, t := range matrices {
		s.progress("timing the types", i, len(matrices))
		if t.Name == embeddingName && !s.info.Tied {
			continue // only looked up
		}
		for _, typ := range s.choices(t) {
			spec := prism.MatrixSpec{Type: typ, Columns: t.Columns()}
			if _, known := rates[spec]; !known {
				if rates[spec], err = s.timeType(ctx, pool, spec); err != nil {
					return err
				}
			}
			option := m.Tensors[t.Name].Options[typ.String()]
			option.Decode = rates[spec].decode * float64(t.Weights())
			if _, inLayer := layerOf(t.Name); inLayer { // prefill needs the head for its last token only
				option.Prefill = rates[spec].prefill * float64(t.Weights())
			}
			m.Tensors[t.Name].Options[typ.String()] = option
		}
	}
	m.Machine = s.machine()
	return nil
}

// timeType uses matrices no larger than the model, which may well fit in a cache.
func (s *Source) timeType(ctx context.Context, pool *prism.Pool, spec prism.MatrixSpec) (r rate, err error) {
	modelRows := int(s.info.Parameters) / spec.Columns
	spec.Rows = max(1, min(modelRows, prefillWeights*pool.Threads()/spec.Columns))
	if r.prefill, err = timeProduct(ctx, pool, spec, prefillTokens); err != nil {
		return r, err
	}
	spec.Rows = max(1, min(modelRows, decodeBytes/spec.Type.RowBytes(spec.Columns)))
	r.decode, err = timeProduct(ctx, pool, spec, 1)
	return r, err
}

// timeProduct returns the seconds for each weight and token, in the fastest run.
func timeProduct(ctx context.Context, pool *prism.Pool, spec prism.MatrixSpec, tokens int) (float64, error) {
	values := make([]float32, tokens*spec.Columns)
	for i := range values {
		values[i] = float32(math.Sin(float64(i)))
	}
	row := make([]byte, spec.Type.RowBytes(spec.Columns))
	if spec.Type.BlockWeights() == 1 {
		gguf.Encode(spec.Type, row, values[:spec.Columns])
	} else if _, err := encoder.Encode(spec.Type, row, values[:spec.Columns], encoder.Uniform(spec.Columns)); err != nil {
		return 0, err
	}
	var arena prism.Arena
	defer arena.Close()
	matrix, err := pool.NewMatrix(ctx, &arena, spec, bytes.NewReader(bytes.Repeat(row, spec.Rows)))
	if err != nil {
		return 0, err
	}
	input, output := prism.NewRows(values, tokens, spec.Columns), prism.NewRows(make([]float32, tokens*spec.Rows), tokens, spec.Rows)
	runner, fastest := pool.NewRunner(), math.Inf(1)
	for range timedRuns {
		start := time.Now()
		runner.Project(input, prism.Target{Matrix: matrix, Output: output})
		fastest = min(fastest, time.Since(start).Seconds())
	}
	return fastest / float64(tokens*spec.Rows*spec.Columns), runner.Err()
}
