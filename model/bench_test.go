package model

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"prism/gguf"
	"prism/sample"
)

// The benchmarks run on the model that $PRISM_BENCH_MODEL names. Those that report a ratio alternate its two
// sides and compare medians. Choose the number of rounds with -benchtime Nx.
var loadBenchModel = sync.OnceValues(func() (*Model, error) {
	return Open(context.Background(), os.Getenv("PRISM_BENCH_MODEL"), Options{})
})

func benchModel(b *testing.B) *Model {
	if os.Getenv("PRISM_BENCH_MODEL") == "" {
		b.Skip("PRISM_BENCH_MODEL is not set")
	}
	m, err := loadBenchModel()
	require.NoError(b, err)
	return m
}

type timings []time.Duration

func (t *timings) time(work func()) {
	began := time.Now()
	work()
	*t = append(*t, time.Since(began))
}

func (t timings) median() float64 { return slices.Sorted(slices.Values(t))[len(t)/2].Seconds() }

// everyStep generates greedily and records the time between pieces.
func (t *timings) everyStep(b *testing.B, s *Session, prompt []int32, steps int) {
	var last time.Duration
	for piece, err := range s.Generate(b.Context(), greedy(prompt, steps+1)) {
		require.NoError(b, err)
		if piece.Usage.GeneratedTokens > 1 {
			*t = append(*t, piece.Usage.DecodeTime-last)
		}
		last = piece.Usage.DecodeTime
	}
}

func greedy(prompt []int32, n int) Request {
	return Request{Prompt: prompt, MaxTokens: n, IgnoreEnd: true, Sampling: &sample.Options{}}
}

var plainSession = SessionOptions{NoReuse: true, NoSpeculation: true}

func BenchmarkDecode(b *testing.B) {
	s := newSession(b, benchModel(b), plainSession)
	var steps timings
	for b.Loop() {
		steps.everyStep(b, s, []int32{1}, 64)
	}
	b.ReportMetric(1/steps.median(), "tokens/s")
}

func BenchmarkStepSize(b *testing.B) {
	s := newSession(b, benchModel(b), SessionOptions{NoReuse: true, BatchSize: 512})
	sizes := []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 16, 17, 24, 32, 33, 48, 64, 65, 96, 128, 192, 256, 384, 512}
	for _, size := range sizes {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			var steps timings
			for seed := uint64(0); b.Loop(); seed++ {
				require.NoError(b, s.Reset())
				steps.time(func() { require.NoError(b, s.Feed(b.Context(), randomTokens(seed, size)...)) })
			}
			b.ReportMetric(1000*steps.median()/float64(size), "ms/token")
		})
	}
}

// BenchmarkFollowUp times the first token of 20 new tokens after 1,000 old ones, as a server's new session
// sees it.
func BenchmarkFollowUp(b *testing.B) {
	m := benchModel(b)
	past := randomTokens(0, 1000)
	request := Request{Prompt: past, Boundaries: []int{len(past)}}
	_, err := newSession(b, m, SessionOptions{}).Prefill(b.Context(), request)
	require.NoError(b, err)
	firstToken := func(t *timings, prompt []int32) {
		s := newSession(b, m, SessionOptions{})
		t.time(func() { generate(b, s, greedy(prompt, 1)) })
		require.NoError(b, s.Close())
	}
	var fresh, followUp timings
	for seed := uint64(1); b.Loop(); seed++ {
		firstToken(&fresh, randomTokens(seed, 20))
		firstToken(&followUp, slices.Concat(past, randomTokens(seed, 20)))
	}
	b.ReportMetric(fresh.median(), "s/fresh")
	b.ReportMetric(followUp.median()/fresh.median(), "follow-up/fresh")
}

// BenchmarkRollbackSnapshot compares a request of one token, which has to keep the state before it, with a
// step inside a generation, which does not.
func BenchmarkRollbackSnapshot(b *testing.B) {
	s := newSession(b, benchModel(b), plainSession)
	var steps, requests timings
	for b.Loop() {
		steps.everyStep(b, s, randomTokens(0, 20), 6)
		logitsOf(b, s)
		for range 6 {
			requests.time(func() { require.NoError(b, s.Feed(b.Context(), 1)) })
		}
	}
	b.ReportMetric(requests.median()/steps.median()-1, "steps/snapshot")
}

func BenchmarkFourSessions(b *testing.B) {
	const tokens = 33
	var sessions []*Session
	for range 4 {
		sessions = append(sessions, newSession(b, benchModel(b), plainSession))
	}
	decode := func(sessions []*Session) {
		var group sync.WaitGroup
		for i, s := range sessions {
			require.NoError(b, s.Reset())
			group.Go(func() { generate(b, s, greedy([]int32{int32(i)}, tokens)) })
		}
		group.Wait()
	}
	var one, four timings
	for b.Loop() {
		one.time(func() { decode(sessions[:1]) })
		four.time(func() { decode(sessions) })
	}
	b.ReportMetric(tokens/one.median(), "tokens/s-alone")
	b.ReportMetric(4*one.median()/four.median(), "four/one")
}

// BenchmarkRankOneAdapter adapts the matrices that write to the residual stream, as is usual at rank one, or
// all.
func BenchmarkRankOneAdapter(b *testing.B) {
	m := benchModel(b)
	adapted := map[string][]string{"outputs": {"ffn_down", "attn_output", "ssm_out"}, "all": {"blk."}}
	for name, kinds := range adapted {
		b.Run(name, func(b *testing.B) {
			draft := &draftFile{data: map[string][]byte{}, metadata: gguf.Metadata{
				"general.architecture": m.info.Architecture,
				"general.type":         "adapter",
				"adapter.type":         "lora",
			}}
			for name, matrix := range matricesOf(m) {
				isOfKind := func(kind string) bool { return strings.Contains(name, kind) }
				if slices.ContainsFunc(kinds, isOfKind) {
					draft.set(name+".lora_a", []int{matrix.Columns(), 1}, 0.001)
					draft.set(name+".lora_b", []int{1, matrix.Rows()}, 0.001)
				}
			}
			adapter, err := m.OpenAdapter(draft.write(b))
			require.NoError(b, err)
			var steps, prefills [2]timings
			for s := newSession(b, m, plainSession); b.Loop(); {
				for scale := range 2 {
					require.NoError(b, s.Reset())
					require.NoError(b, s.SetAdapters(ScaledAdapter{adapter, float32(scale)}))
					prompt := randomTokens(0, 64)
					prefills[scale].time(func() { require.NoError(b, s.Feed(b.Context(), prompt...)) })
					steps[scale].everyStep(b, s, s.Tokens(), 16)
				}
			}
			b.ReportMetric(100*(prefills[1].median()/prefills[0].median()-1), "%-prefill")
			b.ReportMetric(100*(steps[1].median()/steps[0].median()-1), "%-decode")
		})
	}
}

func BenchmarkCancellation(b *testing.B) {
	s := newSession(b, benchModel(b), SessionOptions{})
	var worst time.Duration
	for round := uint64(0); b.Loop(); round++ {
		ctx, cancel := context.WithTimeout(b.Context(), time.Duration(100+37*(round%16))*time.Millisecond)
		require.Error(b, collect(ctx, s, greedy(randomTokens(round, 1024), 0)).err)
		deadline, _ := ctx.Deadline()
		worst = max(worst, time.Since(deadline))
		cancel()
	}
	b.ReportMetric(1000*worst.Seconds(), "ms-worst")
}

// BenchmarkSpeculation needs a real model that speaks ChatML.
func BenchmarkSpeculation(b *testing.B) {
	const passage = "The lighthouse on the northern cape was built over three summers by masons who lived " +
		"in tents on the rock. Its lamp first burned whale oil, then kerosene, and was wired for " +
		"electricity only after a cable had been laid across the sound. Each keeper wrote the weather in a " +
		"green ledger every four hours, along with the ships that passed and the birds that struck the " +
		"glass. When the light was automated the last of them rowed the ledgers ashore, and they now fill " +
		"two shelves of the village library, " +
		"where students of the climate come to copy out a century of wind."
	m := benchModel(b)
	const reply = "<|im_end|>\n<|im_start|>assistant\n"
	for name, question := range map[string]string{
		"copy":  "Repeat this text word for word.\n\n" + passage + reply + "The lighthouse on",
		"prose": "Write a long story about a fox who learns to sail." + reply,
		"code":  "Write a Python class for a linked list, with five methods." + reply,
	} {
		b.Run(name, func(b *testing.B) {
			prompt := m.Tokenizer().EncodeSpecial("<|im_start|>user\n" + question)
			r := Request{Prompt: prompt, MaxTokens: 256, Sampling: &sample.Options{}}
			if name != "copy" {
				r.Sampling = seeded(nil, 0, 1).Sampling
			}
			var without, with timings
			var usage Usage
			for b.Loop() {
				want := plainReply(b, m, r)
				got := generate(b, newSession(b, m, SessionOptions{NoReuse: true}), r)
				require.Equal(b, want.tokens, got.tokens)
				without = append(without, want.Usage.DecodeTime)
				with = append(with, got.Usage.DecodeTime)
				usage = got.Usage
			}
			b.ReportMetric(without.median()/with.median(), "speedup")
			b.ReportMetric(float64(usage.GeneratedTokens), "tokens")
			b.ReportMetric(float64(usage.DraftedTokens), "drafted")
			b.ReportMetric(float64(usage.AcceptedTokens), "accepted")
		})
	}
}
