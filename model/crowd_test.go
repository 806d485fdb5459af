package model

import (
	"context"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
)

// Each feature has its own tests. Here they meet: requests with common prefixes, images and scopes draft,
// pause each other for memory, are cancelled, and leave prefixes on disk for the next model.
func TestNoReplyDependsOnTheCrowd(t *testing.T) {
	for _, c := range []struct{ name, path, draft string }{
		{name: "dense", path: denseModel, draft: denseModel},
		{name: "hybrid", path: hybridModel, draft: hybridModel},
		{name: "mtp", path: mtpModel},
		{name: "images", path: seeingModel, draft: seeingModel},
	} {
		t.Run(c.name, func(t *testing.T) {
			load := open
			if c.path == seeingModel {
				load = func(_ testing.TB, _ string, o Options) *Model { return openSeeing(t, o) }
			}
			alone := load(t, c.path, Options{})
			random := rand.New(rand.NewPCG(1, 2))
			var requests []Request
			var wanted []reply
			for range 8 {
				r := crowdRequest(t, random, alone.SeesImages())
				requests = append(requests, r)
				wanted = append(wanted, plainReply(t, alone, r))
			}
			const context = 256
			options := Options{
				Draft:       c.draft,
				StateBytes:  contextBytes(t, c.path, 0) + contextBytes(t, c.path, context),
				PromptCache: PromptCache{Folder: filepath.Join(t.TempDir(), "prefixes")},
			}
			for range 2 {
				m := load(t, c.path, options)
				var crowd sync.WaitGroup
				for i, r := range requests {
					s := newSession(t, m, SessionOptions{
						Context:   context,
						BatchSize: 48,
						Scope:     Scope{AtCutPoints: i%2 == 0},
					})
					draftAlways(s, 1+i%3)
					cancelAt := 1 + random.IntN(2*len(wanted[i].tokens))
					crowd.Go(func() {
						defer func() { _ = s.Close() }()
						collectSome(t.Context(), s, r, cancelAt)
						got := collect(t.Context(), s, r)
						assert.NoError(t, got.err)
						assert.Equal(t, wanted[i].tokens, got.tokens)
						assert.Equal(t, wanted[i].LogProb, got.LogProb)
					})
				}
				crowd.Wait()
				assert.Zero(t, m.MemoryUsage().State+m.MemoryUsage().Reserved)
				assert.NoError(t, m.Close())
			}
		})
	}
}

// crowdRequest draws a prompt of two parts, of which others are likely to have the first.
func crowdRequest(t *testing.T, random *rand.Rand, withImage bool) Request {
	opening := randomTokens(random.Uint64N(2), 70)
	var images []*Image
	if withImage {
		opening[20] = placeholder
		images = readImages(t, []string{"a.png", "b.png"}[random.IntN(2)])
	}
	question := randomTokens(2+random.Uint64N(3), 1+random.IntN(60))
	r := seeded(slices.Concat(opening, question), 2+random.IntN(50), random.Uint64())
	r.Images = images
	r.Boundaries = []int{len(opening)}
	r.LogProbs = true
	r.KeepPartial = random.IntN(2) == 0
	return r
}

// collectSome stops reading a reply after some tokens.
func collectSome(ctx context.Context, s *Session, r Request, tokens int) {
	for piece := range s.Generate(ctx, r) {
		if piece.Usage.GeneratedTokens == tokens {
			return
		}
	}
}
