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
	// timedBytes is larger than most caches, since decoding reads a model's weights from memory.
	timedBytes = 96 << 20
	// timedPrefillRows is enough for a product to run at its full speed.
	timedPrefillRows = 64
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
	matrices := s.measured()
	rates := map[prism.MatrixSpec]rate{}
	for i, t := range matrices {
		s.progress("timing the types", i, len(matrices))
		if t.Name == embeddingName && !s.info.Tied {
			continue // only looked up
		}
		for _, typ := range s.choices(t) {
			spec := prism.MatrixSpec{Type: typ, Columns: t.Columns()}
			spec.Rows = max(1, min(int(s.info.Parameters)/spec.Columns, timedBytes/typ.RowBytes(spec.Columns)))
			if _, known := rates[spec]; !known {
				if rates[spec], err = timeProduct(ctx, pool, spec); err != nil {
					return err
				}
			}
			option := m.Tensors[t.Name].Options[typ.String()]
			option.Decode, option.Prefill = rates[spec].decode*float64(t.Weights()), 0
			if _, inLayer := layerOf(t.Name); inLayer { // prefill needs the head for its last token only
				option.Prefill = rates[spec].prefill * float64(t.Weights())
			}
			m.Tensors[t.Name].Options[typ.String()] = option
		}
	}
	m.Machine = s.machine()
	return nil
}

func timeProduct(ctx context.Context, pool *prism.Pool, spec prism.MatrixSpec) (rate, error) {
	input := make([]float32, timedPrefillRows*spec.Columns)
	for i := range input {
		input[i] = float32(math.Sin(float64(i)))
	}
	row := make([]byte, spec.Type.RowBytes(spec.Columns))
	if spec.Type.BlockWeights() == 1 {
		gguf.Encode(spec.Type, row, input[:spec.Columns])
	} else if _, err := encoder.Encode(spec.Type, row, input[:spec.Columns], encoder.Uniform(spec.Columns)); err != nil {
		return rate{}, err
	}
	var arena prism.Arena
	defer arena.Close()
	matrix, err := pool.NewMatrix(ctx, &arena, spec, bytes.NewReader(bytes.Repeat(row, spec.Rows)))
	if err != nil {
		return rate{}, err
	}
	runner, output := pool.NewRunner(), make([]float32, timedPrefillRows*spec.Rows)
	// The fastest run is the one least disturbed by other programs.
	fastest := func(runs, tokens int) float64 {
		least := math.Inf(1)
		for range runs {
			start := time.Now()
			runner.Project(prism.NewRows(input, tokens, spec.Columns), prism.Target{Matrix: matrix, Output: prism.NewRows(output, tokens, spec.Rows)})
			least = min(least, time.Since(start).Seconds())
		}
		return least / float64(tokens*spec.Rows*spec.Columns)
	}
	measured := rate{prefill: fastest(2, timedPrefillRows), decode: fastest(9, 1)}
	return measured, runner.Err()
}
