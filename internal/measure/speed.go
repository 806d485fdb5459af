// Package measure finds how fast a model runs, how well it predicts a text, and how far its predictions are
// from another's.
package measure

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

// SpeedOptions says what to time.
type SpeedOptions struct {
	// Prompt tokens are read at once and Generate tokens one by one, each after Depth tokens. 0 skips a part.
	Prompt, Generate, Depth int
	// ImageTokens, if not 0, is the size of an image to encode. The model's projector must allow it.
	ImageTokens int
	Runs        int
	NoWarmUp    bool
	// CopyToDepth fills the cache with copies of its first page instead of computing Depth tokens. A step
	// then reads as much memory and does as much arithmetic, though its logits mean nothing.
	CopyToDepth bool
	// Profile also divides each part's time among the operations.
	Profile bool
	// Rounds also times decoding with the model's drafter.
	Rounds  bool
	Session model.SessionOptions
	// Progress, if set, is called between runs.
	Progress func(task string, done, total int)
}

// Validate reports sizes that make no sense.
func (o SpeedOptions) Validate() error {
	switch {
	case min(o.Prompt, o.Generate, o.Depth, o.ImageTokens) < 0,
		max(o.Prompt, o.Generate, o.Depth) > math.MaxInt32:
		return errors.New("a number of tokens is negative or too large")
	case o.Prompt == 0 && o.Generate == 0 && o.ImageTokens == 0:
		return errors.New("there is nothing to time: both parts have 0 tokens")
	case o.Rounds && o.Generate == 0:
		return errors.New("drafts cannot be timed without generating tokens")
	case o.Runs < 1:
		return errors.New("the number of runs must be at least 1")
	}
	return nil
}

// Rates holds the means of the runs, with their standard deviations. Those of a skipped part are 0.
type Rates struct {
	Prefill          float64 `json:"prefill_tokens_per_second"`
	PrefillDeviation float64 `json:"prefill_standard_deviation"`
	Decode           float64 `json:"decode_tokens_per_second"`
	DecodeDeviation  float64 `json:"decode_standard_deviation"`
	Encode           float64 `json:"image_tokens_per_second,omitempty"`
	EncodeDeviation  float64 `json:"image_standard_deviation,omitempty"`
	// DecodeBytes counts the weights only. ReadBytes is how fast the same threads merely read memory.
	DecodeBytes float64 `json:"decode_bytes_per_second"`
	ReadBytes   float64 `json:"read_bytes_per_second"`

	Rounds *Rounds `json:"rounds,omitempty"`

	PrefillProfile []Share `json:"prefill_profile,omitempty"`
	DecodeProfile  []Share `json:"decode_profile,omitempty"`
	EncodeProfile  []Share `json:"image_profile,omitempty"`
}

// Speed times a model the way llama-bench does: random tokens, no sampling, and nothing reused between runs.
func Speed(ctx context.Context, m *model.Model, options SpeedOptions) (Rates, error) {
	if err := options.Validate(); err != nil {
		return Rates{}, err
	}
	if options.Progress == nil {
		options.Progress = func(string, int, int) {}
	}
	info := m.Info()
	// Pools with the same options are shared, so this is the one that the model runs on.
	pool, err := prism.OpenPool(prism.PoolOptions{Threads: info.Threads, ISA: info.ISA})
	if err != nil {
		return Rates{}, err
	}
	defer pool.Close()

	rates, err := timeParts(ctx, m, pool, options)
	if err != nil || options.Generate == 0 {
		return rates, err
	}
	if options.Rounds {
		rates.Rounds, err = timeRounds(ctx, m, options)
		if err != nil {
			return Rates{}, err
		}
	}
	// The session is closed by now, which leaves its memory for this.
	rates.DecodeBytes = rates.Decode * float64(info.DecodeBytes)
	rates.ReadBytes, err = pool.ReadRate(int(min(readRateBytes, info.StateBytes)))
	return rates, err
}

func timeParts(ctx context.Context, m *model.Model, pool *prism.Pool, options SpeedOptions) (Rates, error) {
	t, err := newTimer(ctx, m, options)
	if err != nil {
		return Rates{}, err
	}
	defer t.close()
	t.pool = pool

	prefill, err := t.timePart(ctx, "timing prefill", options.Prompt, options.Prompt)
	if err != nil {
		return Rates{}, err
	}
	encode, err := t.timeImage(ctx)
	if err != nil {
		return Rates{}, err
	}
	decode, err := t.timePart(ctx, "timing decode", options.Generate, 1)
	return Rates{
		Prefill:          prefill.mean,
		PrefillDeviation: prefill.deviation,
		PrefillProfile:   prefill.profile,
		Decode:           decode.mean,
		DecodeDeviation:  decode.deviation,
		DecodeProfile:    decode.profile,
		Encode:           encode.mean,
		EncodeDeviation:  encode.deviation,
		EncodeProfile:    encode.profile,
	}, err
}

type timer struct {
	SpeedOptions
	pool       *prism.Pool
	session    *model.Session
	start      *model.Checkpoint // where every run begins
	vocabulary int32
	random     *rand.Rand
	profile    *prism.Profile // of the part that is being timed, or nil
}

// newTimer returns a timer whose session has reached the depth. It must be closed.
func newTimer(ctx context.Context, m *model.Model, options SpeedOptions) (*timer, error) {
	options.Session.NoReuse = true
	session, err := m.NewSession(options.Session)
	if err != nil {
		return nil, err
	}
	t := &timer{
		SpeedOptions: options,
		session:      session,
		vocabulary:   int32(m.Info().Vocabulary),
		random:       rand.New(rand.NewPCG(1, 1)),
	}
	if needed := options.Depth + max(options.Prompt, options.Generate); needed > session.Context() {
		err = &model.ContextError{Needed: needed, Context: session.Context()}
	} else {
		err = t.reachDepth(ctx)
	}
	if err == nil {
		t.start, err = session.Checkpoint()
	}
	if err != nil {
		_ = session.Close()
		return nil, err
	}
	return t, nil
}

func (t *timer) close() {
	_ = t.start.Close()
	_ = t.session.Close()
}

func (t *timer) reachDepth(ctx context.Context) error {
	if t.Depth == 0 {
		return nil
	}
	if t.CopyToDepth {
		return t.session.FillForTiming(ctx, t.Depth)
	}
	progress := func(done, total int) { t.Progress("filling the context", done, total) }
	_, err := t.session.Prefill(ctx, model.Request{Prompt: t.tokens(t.Depth), Progress: progress})
	return err
}

// partRate is the speed of prefill or of decoding, in tokens a second.
type partRate struct {
	mean, deviation float64
	profile         []Share
}

// timePart feeds count tokens in each run, step at a time.
func (t *timer) timePart(ctx context.Context, task string, count, step int) (partRate, error) {
	if count == 0 {
		return partRate{}, nil
	}
	t.Progress(task, 0, t.Runs)
	if !t.NoWarmUp {
		if _, err := t.timeRun(ctx, step, step); err != nil {
			return partRate{}, err
		}
	}
	return t.repeat(task, count, func() (time.Duration, error) { return t.timeRun(ctx, count, step) })
}

// repeat averages runs that each take count tokens.
func (t *timer) repeat(task string, count int, timeRun func() (time.Duration, error)) (partRate, error) {
	if t.Profile {
		t.profile = new(prism.Profile)
		defer func() { t.profile = nil }()
	}
	var rates []float64
	var total time.Duration
	for run := range t.Runs {
		t.Progress(task, run, t.Runs)
		elapsed, err := timeRun()
		if err != nil {
			return partRate{}, err
		}
		total += elapsed
		rates = append(rates, float64(count)/elapsed.Seconds())
	}
	part := partRate{mean: stat.Mean(rates, nil)}
	if t.Runs > 1 {
		part.deviation = stat.StdDev(rates, nil)
	}
	if t.Profile {
		part.profile = shares(t.profile.Operations(), total, count*t.Runs)
	}
	return part, nil
}

func (t *timer) timeRun(ctx context.Context, count, step int) (time.Duration, error) {
	if err := t.session.Restore(t.start); err != nil {
		return 0, err
	}
	tokens := t.tokens(count)
	return t.timed(func() error {
		for batch := range slices.Chunk(tokens, step) {
			if err := t.session.Feed(ctx, batch...); err != nil {
				return err
			}
		}
		return nil
	})
}

// timed also adds the operations of the work to the profile, if there is one.
func (t *timer) timed(work func() error) (time.Duration, error) {
	t.pool.SetProfile(t.profile)
	defer t.pool.SetProfile(nil)
	began := time.Now()
	err := work()
	return max(time.Since(began), time.Nanosecond), err // a coarse clock may not have moved
}

func (t *timer) tokens(count int) []int32 {
	tokens := make([]int32, count)
	for i := range tokens {
		tokens[i] = t.random.Int32N(t.vocabulary)
	}
	return tokens
}
