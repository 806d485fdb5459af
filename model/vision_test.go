package model

import (
	"context"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism"
	"prism/gguf"
	"prism/internal/arch"
	"prism/internal/npy"
	"prism/internal/randommodel"
	"prism/sample"
)

const (
	visionFixtures = "../testdata/vision/"
	seeingModel    = visionFixtures + "rotated.F32.gguf"
	projectorPath  = visionFixtures + "mmproj.Q8_0.gguf"

	placeholder = 270
	// fixtureImageTokens is the size of each of the fixtures' images.
	fixtureImageTokens = 70
)

func openSeeing(t *testing.T, options Options) *Model {
	t.Helper()
	m := open(t, seeingModel, options)
	require.NoError(t, m.SetProjector(projectorPath, VisionOptions{}))
	return m
}

func giveRandomProjector(t *testing.T, m *Model) {
	t.Helper()
	file, err := randommodel.OpenProjector(randommodel.TinyProjector(m.Info().Width), gguf.Q8_0)
	require.NoError(t, err)
	require.NoError(t, m.SetProjectorFile(file, VisionOptions{}))
}

func readImages(t *testing.T, names ...string) (images []*Image) {
	t.Helper()
	for _, name := range names {
		image, err := NewImage(readFile(t, visionFixtures+name))
		require.NoError(t, err)
		images = append(images, image)
	}
	return images
}

// asking returns a request with 5 tokens, each image, and then a question.
func asking(t *testing.T, question []int32, names ...string) Request {
	prompt := slices.Concat(randomTokens(1, 5), slices.Repeat([]int32{placeholder}, len(names)), question)
	r := seeded(prompt, 6, 1)
	r.Images = readImages(t, names...)
	r.LogProbs = true
	return r
}

// answer generates, requires the bits of a session that reuses nothing, and lists the images that it encoded.
func answer(t *testing.T, s *Session, r Request) (usage Usage, encoded []int) {
	t.Helper()
	want := plainReply(t, s.model, r)
	r.ImageProgress = func(image int, _ float64) { encoded = append(encoded, image) }
	got := generate(t, s, r)
	require.Equal(t, want.tokens, got.tokens)
	require.Equal(t, want.LogProb, got.LogProb)
	return got.Usage, slices.Compact(encoded)
}

func TestImagesMatchTransformers(t *testing.T) {
	want, err := npy.ReadFile(visionFixtures + "logits.npy")
	require.NoError(t, err)
	tokens := readTokens(t, visionFixtures+"tokens.txt")
	logits := func(t *testing.T, m *Model, batch int, second string) [][]float32 {
		s := newSession(t, m, SessionOptions{BatchSize: batch, NoReuse: true})
		_, got := evaluate(t, s, Pass{Tokens: tokens, Images: readImages(t, "a.png", second), Logits: true})
		require.Len(t, got, len(want))
		return got
	}
	worstRow := func(got [][]float32) (worst float64) {
		for i := range want {
			worst = max(worst, relativeError(want[i:i+1], got[i:i+1]))
		}
		return worst
	}
	eachISA(t, func(t *testing.T, isa prism.ISA) {
		exact := openSeeing(t, Options{ISA: isa, Exact: true})
		assert.Less(t, worstRow(logits(t, exact, 0, "b-resized.png")), 1e-4)
		assert.Less(t, worstRow(logits(t, exact, 0, "b.png")), 0.015)

		rounded := logits(t, openSeeing(t, Options{ISA: isa}), 0, "b-resized.png")
		t.Logf("mean error %.4f", relativeError(want, rounded))
		assert.Less(t, relativeError(want, rounded), 0.08)
		assert.Equal(t, rounded, logits(t, openSeeing(t, Options{ISA: isa, Threads: 3}), 7, "b-resized.png"))
	})
}

func TestAFollowUpReadsNoImageAgain(t *testing.T) {
	m := openSeeing(t, Options{})
	first := asking(t, randomTokens(2, 20), "a.png", "b.png")
	usage, encoded := answer(t, newSession(t, m, SessionOptions{}), first)
	assert.Equal(t, []int{1, 2}, encoded)
	assert.Equal(t, 25+2*fixtureImageTokens, usage.PromptTokens)

	followUp := asking(t, slices.Concat(randomTokens(2, 20), randomTokens(3, 9)), "a.png", "b.png")
	usage, encoded = answer(t, newSession(t, m, SessionOptions{}), followUp)
	assert.Empty(t, encoded)
	assert.Equal(t, 25+2*fixtureImageTokens, usage.CachedTokens)

	usage, encoded = answer(
		t,
		newSession(t, m, SessionOptions{}),
		asking(t, randomTokens(4, 9), "a.png", "b.png"),
	)
	assert.Empty(t, encoded)
	assert.Equal(t, 5+2*fixtureImageTokens, usage.CachedTokens, "another question starts after the images")
}

func TestDifferentImagesNeverMatch(t *testing.T) {
	m := openSeeing(t, Options{})
	s := newSession(t, m, SessionOptions{})
	question := randomTokens(2, 3)
	answer(t, s, asking(t, question, "a.png", "b.png"))
	// These have the same tokens, and the second even has the same grid.
	for _, names := range [][]string{{"b.png", "a.png"}, {"a.png", "b-resized.png"}} {
		usage, _ := answer(t, s, asking(t, question, names...))
		assert.LessOrEqual(t, usage.CachedTokens, 5+fixtureImageTokens)
	}
}

func TestEncodedImagesKeepToTheirScope(t *testing.T) {
	m := openSeeing(t, Options{})
	encodes := func(options SessionOptions, firstToken int32, question []int32) bool {
		r := asking(t, question, "a.png")
		r.Prompt[0] = firstToken
		_, encoded := answer(t, newSession(t, m, options), r)
		return len(encoded) > 0
	}
	question, other := randomTokens(2, 4), randomTokens(3, 4)
	own := SessionOptions{Scope: Scope{Name: "one"}}
	assert.True(t, encodes(own, 1, question))
	assert.False(t, encodes(own, 2, other), "the same image in another place")
	assert.True(t, encodes(SessionOptions{Scope: Scope{Name: "two"}}, 1, question))
	own.NoReuse = true
	assert.True(t, encodes(own, 1, question))

	strangers := SessionOptions{Scope: Scope{Name: "one", AtCutPoints: true}}
	assert.True(t, encodes(strangers, 1, question))
	assert.True(t, encodes(strangers, 1, other), "having the image must not reveal that somebody sent it")
	assert.False(t, encodes(strangers, 1, question))
}

func TestGoingBackAcrossImages(t *testing.T) {
	m := openSeeing(t, Options{CacheBytes: -1})
	fed := func(r Request) *Session {
		s := newSession(t, m, SessionOptions{BatchSize: 50})
		_, err := s.Prefill(t.Context(), r)
		require.NoError(t, err)
		return s
	}
	s := fed(asking(t, randomTokens(2, 30), "a.png", "b.png"))
	whole := logitsOf(t, s)
	checkpoint, err := s.Checkpoint()
	require.NoError(t, err)
	defer func() { _ = checkpoint.Close() }()

	assert.ErrorContains(t, s.Rewind(6), "within the image")
	require.NoError(t, s.Rewind(5+fixtureImageTokens))
	require.NoError(t, s.Feed(t.Context(), 7, 8))
	assert.Equal(t, logitsOf(t, fed(asking(t, []int32{7, 8}, "a.png"))), logitsOf(t, s))

	require.NoError(t, s.Restore(checkpoint))
	assert.Equal(t, whole, logitsOf(t, s))
}

func TestSavedSessionsHoldTheirImages(t *testing.T) {
	path := filepath.Join(t.TempDir(), "session")
	r := asking(t, randomTokens(2, 10), "a.png", "b.png")
	saved := newSession(t, openSeeing(t, Options{}), SessionOptions{})
	_, err := saved.Prefill(t.Context(), r)
	require.NoError(t, err)
	require.NoError(t, saved.Save(t.Context(), path))

	for _, kv := range []prism.CacheType{prism.CacheDefault, prism.CacheF16} { // the second is computed again
		s := newSession(t, openSeeing(t, Options{KV: kv}), SessionOptions{})
		require.NoError(t, s.Load(t.Context(), path))
		prompt, images, err := s.Prompt()
		require.NoError(t, err)
		assert.Equal(t, r.Prompt, prompt)
		assert.True(t, slices.EqualFunc(r.Images, images, (*Image).Equal))
		usage, encoded := answer(t, s, r)
		assert.Empty(t, encoded)
		assert.Equal(t, usage.PromptTokens, usage.CachedTokens)
	}

	m := open(t, seeingModel, Options{})
	s := newSession(t, m, SessionOptions{})
	assert.ErrorIs(t, s.Load(t.Context(), path), ErrNoProjector)
	giveRandomProjector(t, m)
	assert.ErrorIs(t, s.Load(t.Context(), path), ErrMismatch)
}

func TestImagesInSharedSteps(t *testing.T) {
	m := openSeeing(t, Options{})
	repeating := slices.Repeat(randomTokens(2, 4), 5) // which invites drafts
	requests := []Request{
		asking(t, repeating, "a.png"), asking(t, repeating, "a.png"),
		asking(t, repeating, "b.png", "a.png"), asking(t, repeating),
	}
	replies := make([]reply, len(requests))
	var group sync.WaitGroup
	for i, r := range requests {
		s := newSession(t, m, SessionOptions{})
		group.Go(func() { replies[i] = collect(t.Context(), s, r) })
	}
	group.Wait()
	for i, r := range requests {
		require.NoError(t, replies[i].err)
		want := plainReply(t, m, r)
		assert.Equal(t, want.tokens, replies[i].tokens)
		assert.Equal(t, want.LogProb, replies[i].LogProb)
	}
}

func TestDraftsAfterAnImageChangeNoReply(t *testing.T) {
	path := changed(t, mtpModel, func(d *draftFile) {
		d.metadata["tokenizer.ggml.tokens"].([]string)[placeholder] = arch.ImagePlaceholder
	})
	for _, options := range []Options{{}, {Draft: path, NoMTP: true}} {
		m := open(t, path, options)
		giveRandomProjector(t, m)
		s := newSession(t, m, SessionOptions{})
		draftAlways(s, 3)
		usage, _ := answer(t, s, asking(t, randomTokens(2, 3), "a.png"))
		assert.Positive(t, usage.DraftedTokens)
	}
}

func TestADraftModelGuessesFromTheTextAroundImages(t *testing.T) {
	m := openSeeing(t, Options{Draft: seeingModel})
	s := newSession(t, m, SessionOptions{})
	require.NoError(t, s.DraftForTiming(3, 1)) // the reply takes every guess
	draftAlways(s, 3)
	for _, question := range [][]int32{{1, 2, 3}, {1, 2, 4, 5}} {
		r := asking(t, question, "a.png", "b.png")
		r.Sampling = &sample.Options{}
		got := generate(t, s, r).tokens

		text := slices.Concat(r.Prompt[:5], question, got[:1])
		want := plainReply(t, m, Request{Prompt: text, MaxTokens: 3, IgnoreEnd: true, Sampling: r.Sampling})
		assert.Equal(t, want.tokens, got[1:4])
	}
}

func TestTextBeforeAnImageDoesNotWaitForIt(t *testing.T) {
	s := newSession(t, openSeeing(t, Options{}), SessionOptions{})
	r := asking(t, nil, "a.png")
	read := 0
	r.Progress = func(done, _ int) { read = done }
	r.ImageProgress = func(int, float64) { assert.Equal(t, 5, read) }
	generate(t, s, r)
}

func TestEncodingHoldsNobodyUpAndCanBeCancelled(t *testing.T) {
	m := openSeeing(t, Options{})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	s := newSession(t, m, SessionOptions{})
	r := asking(t, randomTokens(2, 3), "a.png")
	stuck := r
	stuck.ImageProgress = func(int, float64) {
		answer(t, newSession(t, m, SessionOptions{NoReuse: true}), asking(t, nil, "b.png"))
		cancel()
	}
	assert.ErrorIs(t, collect(ctx, s, stuck).err, context.Canceled)
	assert.Zero(t, s.Len())
	answer(t, s, r)
}

func TestImagesAreRefusedWithTheCause(t *testing.T) {
	r := asking(t, nil, "a.png")
	assert.ErrorContains(t, open(t, denseModel, Options{}).CheckRequest(r, 1000), "reads text only")
	blind := open(t, seeingModel, Options{})
	assert.ErrorIs(t, blind.CheckRequest(r, 1000), ErrNoProjector)
	assert.ErrorContains(t, blind.SetProjector(seeingModel, VisionOptions{}), "no vision projector")
	assert.ErrorContains(t, blind.SetProjector(projectorPath, VisionOptions{MaxTokens: 63}), "from 64 to")
	for want, change := range map[string]func(*draftFile){
		"deepstack": func(d *draftFile) { d.metadata["clip.vision.is_deepstack_layers"] = []bool{true} },
		"no part":   func(d *draftFile) { d.set("v.deepstack.0.norm.bias", []int{1}, 0) },
		"gemma3":    func(d *draftFile) { d.metadata["clip.projector_type"] = "gemma3" },
		"merges 3":  func(d *draftFile) { d.metadata["clip.vision.spatial_merge_size"] = uint32(3) },
		"missing":   func(d *draftFile) { d.remove("mm.2.bias") },
	} {
		file := readDraft(t, projectorPath)
		change(file)
		assert.ErrorContains(t, blind.SetProjector(file.write(t), VisionOptions{}), want)
	}

	m := openSeeing(t, Options{})
	assert.Equal(t, &ContextError{Needed: 76, Context: 75}, m.CheckRequest(r, 75))
	r.Images = append(r.Images, r.Images[0])
	assert.ErrorContains(t, m.CheckRequest(r, 1000), "is 1, and that of images 2")

	file := readFile(t, visionFixtures+"a.png")
	cut, err := NewImage(file[:len(file)/2])
	require.NoError(t, err)
	r.Images = []*Image{cut}
	err = collect(t.Context(), newSession(t, m, SessionOptions{}), r).err
	assert.ErrorIs(t, err, ErrInvalid)
	assert.ErrorContains(t, err, "image 1")
}

func TestTheProjectorTakesItsMemoryAtTheFirstImage(t *testing.T) {
	info, err := Inspect(seeingModel, Options{})
	require.NoError(t, err)
	m := openSeeing(
		t,
		Options{MemoryBytes: info.WeightBytes + info.WorkBytes + contextBytes(t, seeingModel, 512)},
	)
	s := newSession(t, m, SessionOptions{})
	generate(t, s, asking(t, nil))

	var short *MemoryError
	require.ErrorAs(t, collect(t.Context(), s, asking(t, nil, "a.png")).err, &short)
	roomy := openSeeing(t, Options{MemoryBytes: short.Total})
	answer(t, newSession(t, roomy, SessionOptions{}), asking(t, nil, "a.png"))
}

func TestTheProjectorShortensTheContextAndNeverTakesAllOfIt(t *testing.T) {
	path := changed(
		t,
		seeingModel,
		func(d *draftFile) { d.metadata["qwen35.context_length"] = uint32(1 << 20) },
	)
	within := func(memory int64) *Session {
		m := open(t, path, Options{MemoryBytes: memory})
		require.NoError(t, m.SetProjector(projectorPath, VisionOptions{MaxTokens: 128}))
		return newSession(t, m, SessionOptions{})
	}
	info, err := Inspect(path, Options{})
	require.NoError(t, err)
	picture := asking(t, nil, "a.png")
	var short *MemoryError
	least := info.WeightBytes + info.WorkBytes + contextBytes(t, path, 128)
	require.ErrorAs(t, collect(t.Context(), within(least), picture).err, &short)

	// The projector alone would fit here.
	s := within(short.Total - 128*info.TokenBytes)
	whole := s.Context()
	require.ErrorAs(t, collect(t.Context(), s, picture).err, new(*MemoryError))
	assert.Equal(t, whole, s.Context())

	s = within(short.Total)
	generate(t, s, picture)
	require.Equal(t, 256, s.Context())
	assert.Equal(t, FinishContext, generate(t, s, seeded(randomTokens(1, 250), 0, 1)).Finish)
	var full *ContextError
	require.ErrorAs(t, collect(t.Context(), s, seeded(randomTokens(1, 300), 1, 1)).err, &full)
	assert.Equal(t, 256, full.Context)
}
