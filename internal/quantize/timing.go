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
	// Prefill is bound by arithmetic, and reaches its full speed with this many tokens and weights for each
	// thread.
	prefillTokens  = 64
	prefillWeights = 2 << 20
	// timedRuns are short and many, so that one of them escapes other programs.
	timedRuns = 15
	// maxRate is slower than any CPU, and keeps sums from overflowing.
	maxRate = 1e-5
)

// rate is the seconds that one weight adds to a token.
type rate struct {
	Prefill float64 `json:"prefill"`
	Decode  float64 `json:"decode"`
}

func rateKey(t gguf.Tensor, typ gguf.Type) string { return fmt.Sprintf("%v x %d", typ, t.Columns()) }

// machine names what the times depend on, as far as it can be told.
func (s *Source) machine() string {
	return fmt.Sprintf("%s, %v, %d threads", runtime.GOARCH, s.info.ISA, s.info.Threads)
}

// hasRates reports whether every choice has a believable rate for this machine.
func (s *Source) hasRates(m *Measurements) bool {
	for _, t := range s.measured() {
		for _, typ := range s.choices(t) {
			r, ok := m.Rates[s.machine()][rateKey(t, typ)]
			if !ok || min(r.Prefill, r.Decode) < 0 || max(r.Prefill, r.Decode) > maxRate {
				return false
			}
		}
	}
	return true
}

// measureRates times each type at each row length.
func (s *Source) measureRates(ctx context.Context, m *Measurements) error {
	pool, err := prism.OpenPool(prism.PoolOptions{Threads: s.info.Threads})
	if err != nil {
		return err
	}
	defer pool.Close()
	specs := map[string]prism.MatrixSpec{}
	for _, t := range s.measured() {
		for _, typ := range s.choices(t) {
			specs[rateKey(t, typ)] = prism.MatrixSpec{Type: typ, Columns: t.Columns()}
		}
	}
	rates := map[string]rate{}
	for key, spec := range specs {
		s.progress("timing the types", len(rates), len(specs))
		rates[key], err = s.timeType(ctx, pool, spec)
		if err != nil {
			return err
		}
	}
	if m.Rates == nil {
		m.Rates = map[string]map[string]rate{}
	}
	m.Rates[s.machine()] = rates
	return nil
}

// timeType uses matrices no larger than the model, which may well fit in a cache.
func (s *Source) timeType(ctx context.Context, pool *prism.Pool, spec prism.MatrixSpec) (r rate, err error) {
	modelRows := int(s.info.Parameters) / spec.Columns
	spec.Rows = max(1, min(modelRows, prefillWeights*pool.Threads()/spec.Columns))
	r.Prefill, err = timeProduct(ctx, pool, spec, prefillTokens)
	if err != nil {
		return r, err
	}
	spec.Rows = max(1, min(modelRows, decodeBytes/spec.Type.RowBytes(spec.Columns)))
	r.Decode, err = timeProduct(ctx, pool, spec, 1)
	return r, err
}

// timeProduct returns the seconds for each weight and token, in the fastest run.
func timeProduct(ctx context.Context, pool *prism.Pool, spec prism.MatrixSpec, tokens int) (float64, error) {
	values := make([]float32, tokens*spec.Columns)
	for i := range values {
		values[i] = float32(math.Sin(float64(i)))
	}
	row, err := encodeRow(spec.Type, values[:spec.Columns])
	if err != nil {
		return 0, err
	}
	var arena prism.Arena
	defer arena.Close()
	matrix, err := pool.NewMatrix(ctx, &arena, spec, bytes.NewReader(bytes.Repeat(row, spec.Rows)))
	if err != nil {
		return 0, err
	}
	input := prism.NewRows(values, tokens, spec.Columns)
	output := prism.NewRows(make([]float32, tokens*spec.Rows), tokens, spec.Rows)
	runner := pool.NewRunner()
	fastest := math.Inf(1)
	for range timedRuns {
		start := time.Now()
		runner.Project(input, prism.Target{Matrix: matrix, Output: output})
		fastest = min(fastest, time.Since(start).Seconds())
	}
	return fastest / float64(tokens*spec.Rows*spec.Columns), runner.Err()
}

func encodeRow(typ gguf.Type, weights []float32) ([]byte, error) {
	row := make([]byte, typ.RowBytes(len(weights)))
	if typ.BlockWeights() == 1 { // a float type, which needs no search
		gguf.Encode(typ, row, weights)
		return row, nil
	}
	_, err := encoder.Encode(typ, row, weights, encoder.Uniform(len(weights)))
	return row, err
}
