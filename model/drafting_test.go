package model

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/gguf"
	"prism/internal/randommodel"
	"prism/model/internal/draft"
	"prism/sample"
)

// A draftCase is a model with a drafter, and the share of its guesses that should be right.
type draftCase struct {
	name, path         string
	options            Options
	minRight, maxRight float64
}

// draftCases drafts for each kind of model with itself, with a damaged copy and with a ruined one.
func draftCases(t *testing.T) []draftCase {
	cases := []draftCase{
		{name: "mtp", path: mtpModel, maxRight: 0.3},
		{name: "mtp with experts", path: hybridExpertModel, maxRight: 0.3},
	}
	for kind, path := range map[string]string{"dense": denseModel, "hybrid": hybridModel} {
		width := open(t, path, Options{}).Info().Width
		mixed := changed(t, path, tensor("blk.1.attn_norm.weight", 0.7, width))
		wrong := changed(t, path, tensor("output_norm.weight", -1, width))
		cases = append(
			cases,
			draftCase{
				name:     kind + "/right",
				path:     path,
				options:  Options{Draft: path},
				minRight: 0.8,
				maxRight: 1,
			},
			draftCase{
				name:     kind + "/mixed",
				path:     path,
				options:  Options{Draft: mixed},
				minRight: 0.03,
				maxRight: 0.8,
			},
			draftCase{name: kind + "/wrong", path: path, options: Options{Draft: wrong}, maxRight: 0.3},
		)
	}
	return cases
}

// draftAlways makes a session draft n tokens in each step, over the whole vocabulary, whatever that costs.
func draftAlways(s *Session, n int) { s.drafting.Fix(n, 1) }

// variedRequest draws the sampling, and what may constrain or end the reply.
func variedRequest(t *testing.T, random *rand.Rand, prompt []int32) Request {
	r := seeded(prompt, 2+random.IntN(30), random.Uint64())
	r.Sampling.Temperature = []float64{0, 0.7, 1.5}[random.IntN(3)]
	r.Sampling.TopK = []int{0, 20}[random.IntN(2)]
	switch random.IntN(4) {
	case 0:
		grammar, err := sample.Regexp("([a-m]{2,5} [0-9])+")
		require.NoError(t, err)
		r.Sampling.Grammar = grammar
		r.IgnoreEnd = false
	case 1:
		r.Stop = []string{"e", "t"}
	case 2:
		r.Sampling.Reasoning = &sample.Reasoning{
			Start:   3,
			End:     4,
			Open:    true,
			Budget:  5,
			Closing: []int32{5, 4},
		}
	}
	return r
}

// generateUntil cancels the request after some tokens, and returns those that were delivered.
func generateUntil(t *testing.T, s *Session, r Request, tokens int) (result reply) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for piece, err := range s.Generate(ctx, r) {
		if err != nil {
			require.ErrorIs(t, err, context.Canceled)
			break
		}
		result.tokens = append(result.tokens, piece.Token)
		result.Piece = piece
		if len(result.tokens) == tokens {
			cancel()
		}
	}
	return result
}

func TestDraftsChangeNoReply(t *testing.T) {
	for _, c := range draftCases(t) {
		t.Run(c.name, func(t *testing.T) {
			m := open(t, c.path, c.options)
			s := newSession(t, m, SessionOptions{})
			random := rand.New(rand.NewPCG(1, 2))
			drafted, accepted := 0, 0
			for range 16 {
				// The prompt goes on from some of the session's tokens, at times far from their end.
				tokens := s.Tokens()
				kept := max(len(tokens)-random.IntN(25), 0)
				r := variedRequest(t, random, slices.Concat(tokens[:kept], randomTokens(random.Uint64(), 9)))
				r.KeepPartial = random.IntN(2) == 0
				draftAlways(s, random.IntN(draft.MaxTokens+1)) // 0 leaves it to the policy

				want := plainReply(t, m, r).tokens
				cancelAt := 1 + random.IntN(2*len(want))
				got := generateUntil(t, s, r, cancelAt)
				require.Equal(t, want[:min(cancelAt, len(want))], got.tokens)
				if cancelAt >= len(want) || r.KeepPartial {
					tokens = slices.Concat(r.Prompt, got.tokens)
				}
				require.Len(t, s.Tokens(), len(tokens))
				if len(tokens) > 0 && random.IntN(2) == 0 {
					requireHolds(t, s, tokens)
				}
				if len(tokens) > 0 && m.Info().MTP {
					requireBlockHolds(t, s)
				}
				drafted += got.Usage.DraftedTokens
				accepted += got.Usage.AcceptedTokens
			}
			right := float64(accepted) / float64(drafted)
			t.Logf("%d of %d right", accepted, drafted)
			assert.True(t, right >= c.minRight && right <= c.maxRight, "%d of %d right", accepted, drafted)
		})
	}
}

func TestDrafterSharesTheRandomDraw(t *testing.T) {
	s := newSession(t, open(t, denseModel, Options{Draft: denseModel}), SessionOptions{})
	draftAlways(s, 3)
	r := seeded([]int32{1, 2, 3}, 42, 1)
	r.Sampling.Temperature = 2
	r.Sampling.TopK = 0
	usage := generate(t, s, r).Usage
	assert.Equal(t, 30, usage.DraftedTokens)
	assert.Equal(t, 30, usage.AcceptedTokens)
}

func TestRequestsDraftTogether(t *testing.T) {
	for _, c := range []draftCase{
		{path: mtpModel},
		{path: hybridModel, options: Options{Draft: hybridModel}},
		{path: mtpModel, options: Options{StateBytes: contextBytes(t, mtpModel, 128)}},
	} {
		synctest.Test(t, func(t *testing.T) {
			m := open(t, c.path, c.options)
			var group sync.WaitGroup
			for i := range 3 {
				r := seeded(randomTokens(uint64(i), 40+10*i), 30, 1)
				want := plainReply(t, m, r)
				s := newSession(t, m, SessionOptions{Context: 128})
				draftAlways(s, 1+2*i)
				group.Go(func() {
					got := collect(t.Context(), s, r)
					assert.NoError(t, got.err)
					assert.Equal(t, want.tokens, got.tokens)
					assert.Positive(t, got.Usage.DraftedTokens)
				})
			}
			group.Wait()
		})
	}
}

func TestDraftModelNeedsTheSameVocabulary(t *testing.T) {
	respell := func(d *draftFile) {
		tokens := slices.Clone(d.metadata["tokenizer.ggml.tokens"].([]string))
		tokens[65] = "other"
		d.metadata["tokenizer.ggml.tokens"] = tokens
	}
	other := changed(t, denseModel, respell)
	_, err := Open(t.Context(), denseModel, Options{Draft: other})
	require.ErrorContains(t, err,
		fmt.Sprintf(`cannot draft with %s: its vocabulary differs: token 65 is "other" there`, other))
}

func TestMemoryPlanCountsTheDraftModel(t *testing.T) {
	alone := open(t, hybridModel, Options{}).Info()
	small := open(t, denseModel, Options{}).Info()
	both := open(t, hybridModel, Options{Draft: denseModel}).Info()
	assert.Equal(t, small.WeightBytes, both.DraftBytes)
	assert.Equal(t, alone.WeightBytes+small.WeightBytes, both.WeightBytes)
	assert.Greater(t, both.WorkBytes, alone.WorkBytes)
}

func TestDraftModelWaitsUntilCatchingUpPays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // so that the policy keeps to what it expects
		cheap := filepath.Join(t.TempDir(), "small.gguf")
		dear := filepath.Join(t.TempDir(), "large.gguf")
		shape := randommodel.Tiny("qwen3")
		require.NoError(t, randommodel.WriteFile(cheap, shape, gguf.Q1_0))
		require.NoError(t, randommodel.WriteFile(dear, shape, gguf.Q8_0))
		m := open(t, dear, Options{Draft: cheap})
		drafterBytes := func(r Request) int64 {
			s := newSession(t, m, SessionOptions{})
			generate(t, s, r)
			require.NoError(t, s.Close())
			usage := m.drafters.small.states.Usage()
			assert.Zero(t, usage.Pinned+usage.Reserved)
			return usage.Cached
		}
		prompt := randomTokens(1, 200)
		assert.Zero(t, drafterBytes(seeded(prompt, 5, 1)), "too short a reply")
		assert.Positive(t, drafterBytes(seeded(prompt, 60, 1)), "and the next request can use its work")
	})
}
