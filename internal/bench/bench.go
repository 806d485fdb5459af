// Package bench times a model the way llama-bench does: random tokens, no sampling, and nothing reused between runs.
package bench

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"gonum.org/v1/gonum/stat"

	"prism"
	"prism/model"
)

// readRateBytes is several times the cache that one CPU die has.
const readRateBytes = 512 << 20

// Options says what to time.
type Options struct {
	// Prompt tokens are read at once and Generate tokens one by one, each after Depth tokens. 0 skips a part.
	Prompt, Generate, Depth int
	Runs                    int
	NoWarmUp                bool
	Session                 model.SessionOptions
	// Progress, if set, is called between runs.
	Progress func(task string, done, total int)
}

// Validate reports sizes that make no sense.
func (o Options) Validate() error {
	switch {
	case min(o.Prompt, o.Generate, o.Depth) < 0, max(o.Prompt, o.Generate, o.Depth) > math.MaxInt32:
		return errors.New("a number of tokens is negative or too large")
	case o.Prompt == 0 && o.Generate == 0:
		return errors.New("there is nothing to time: both parts have 0 tokens")
	case o.Runs < 1:
		return errors.New("the number of runs must be at least 1")
	}
	return nil
}

// Result holds the mean rates of the runs, with their standard deviations. Those of a skipped part are 0.
type Result struct {
	Prefill          float64 `json:"prefill_tokens_per_second"`
	PrefillDeviation float64 `json:"prefill_standard_deviation"`
	Decode           float64 `json:"decode_tokens_per_second"`
	DecodeDeviation  float64 `json:"decode_standard_deviation"`
	// DecodeBytes counts the weights only. ReadBytes is the rate at which the same threads merely read memory.
	DecodeBytes float64 `json:"decode_bytes_per_second"`
	ReadBytes   float64 `json:"read_bytes_per_second"`
}

// Run times a model.
func Run(ctx context.Context, m *model.Model, options Options) (result Result, err error) {
	if err := options.Validate(); err != nil {
		return Result{}, err
	}
	options.Session.NoReuse = true
	session, err := m.NewSession(options.Session)
	if err != nil {
		return Result{}, err
	}
	defer func() { _ = session.Close() }()
	if needed := options.Depth + max(options.Prompt, options.Generate); needed > session.Context() {
		return Result{}, &model.ContextError{Needed: needed, Context: session.Context()}
	}
	info := m.Info()
	t := timer{Options: options, session: session, vocabulary: int32(info.Vocabulary), random: rand.New(rand.NewPCG(1, 1))}
	if err := t.reachDepth(ctx); err != nil {
		return Result{}, err
	}
	defer func() { _ = t.start.Close() }()
	if result.Prefill, result.PrefillDeviation, err = t.rate(ctx, "prefill", options.Prompt, options.Prompt); err != nil || options.Generate == 0 {
		return result, err
	}
	if result.Decode, result.DecodeDeviation, err = t.rate(ctx, "decode", options.Generate, 1); err != nil {
		return Result{}, err
	}
	result.DecodeBytes = result.Decode * float64(info.WeightBytes)
	result.ReadBytes, err = readRate(info)
	return result, err
}

type timer struct {
	Options
	session    *model.Session
	start      *model.Checkpoint // where every run begins
	vocabulary int32
	random     *rand.Rand
}

func (t *timer) reachDepth(ctx context.Context) (err error) {
	if t.Depth > 0 {
		progress := func(done, total int) { t.report("filling the context", done, total) }
		if _, err := t.session.Prefill(ctx, model.Request{Prompt: t.tokens(t.Depth), Progress: progress}); err != nil {
			return err
		}
	}
	t.start, err = t.session.Checkpoint()
	return err
}

// rate returns the tokens per second at which count tokens are fed, step at a time.
func (t *timer) rate(ctx context.Context, part string, count, step int) (mean, deviation float64, err error) {
	if count == 0 {
		return 0, 0, nil
	}
	t.report("timing "+part, 0, t.Runs)
	if !t.NoWarmUp {
		if _, err := t.time(ctx, step, step); err != nil {
			return 0, 0, err
		}
	}
	var rates []float64
	for run := range t.Runs {
		t.report("timing "+part, run, t.Runs)
		elapsed, err := t.time(ctx, count, step)
		if err != nil {
			return 0, 0, err
		}
		rates = append(rates, float64(count)/max(elapsed, time.Nanosecond).Seconds())
	}
	if t.Runs == 1 {
		return rates[0], 0, nil
	}
	mean, deviation = stat.MeanStdDev(rates, nil)
	return mean, deviation, nil
}

func (t *timer) time(ctx context.Context, count, step int) (time.Duration, error) {
	if err := t.session.Restore(t.start); err != nil {
		return 0, err
	}
	tokens, began := t.tokens(count), time.Now()
	for batch := range slices.Chunk(tokens, step) {
		if err := t.session.Feed(ctx, batch...); err != nil {
			return 0, err
		}
	}
	return time.Since(began), nil
}

func (t *timer) tokens(count int) []int32 {
	tokens := make([]int32, count)
	for i := range tokens {
		tokens[i] = t.random.Int32N(t.vocabulary)
	}
	return tokens
}

func (t *timer) report(task string, done, total int) {
	if t.Progress != nil {
		t.Progress(task, done, total)
	}
}

func readRate(info model.Info) (float64, error) {
	pool, err := prism.OpenPool(prism.PoolOptions{Threads: info.Threads, ISA: info.ISA})
	if err != nil {
		return 0, err
	}
	defer pool.Close()
	return pool.ReadRate(int(min(readRateBytes, info.StateBytes)))
}
