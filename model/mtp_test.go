package model

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism"
	"prism/internal/arch"
	"prism/internal/npy"
)

const (
	mtpFixtures = "../testdata/mtp/"
	mtpModel    = mtpFixtures + "qwen35-mtp-tied.PQ2_0.gguf"
	blockPrefix = "blk.4."
)

func mtpLogitsOf(t testing.TB, s *Session, next int32) []float32 {
	t.Helper()
	logits, err := s.MTPLogits(t.Context(), next)
	require.NoError(t, err)
	return logits
}

// freshMTPLogits is the yardstick for the block: a new session that reads all but the last token at once.
func freshMTPLogits(t testing.TB, m *Model, tokens []int32) []float32 {
	t.Helper()
	last := len(tokens) - 1
	s := newSession(t, m, SessionOptions{NoReuse: true}, tokens[:last]...)
	defer func() { _ = s.Close() }()
	return mtpLogitsOf(t, s, tokens[last])
}

func requireBlockHolds(t testing.TB, s *Session) {
	t.Helper()
	const next = 7
	require.Equal(t, freshMTPLogits(t, s.model, append(s.Tokens(), next)), mtpLogitsOf(t, s, next))
}

func TestReferenceMTPLogits(t *testing.T) {
	paths := []string{mtpModel, hybridExpertModel}
	if corpus := os.Getenv("PRISM_TEST_CORPUS"); corpus != "" {
		others, _ := filepath.Glob(filepath.Join(corpus, "models2", "qwen35-mtp*.gguf"))
		paths = append(paths, others...)
	}
	tokens := readTokens(t, mtpFixtures+"tokens.txt")
	for _, path := range paths {
		name, _, _ := strings.Cut(filepath.Base(path), ".")
		want, err := npy.ReadFile(filepath.Join(filepath.Dir(path), name+".mtp.logits.npy"))
		require.NoError(t, err)
		for exact, tolerance := range map[bool]float64{true: 1e-4, false: 0.08} {
			s := newSession(t, open(t, path, Options{Exact: exact}), SessionOptions{})
			var got [][]float32
			for i, next := range tokens[1:] {
				require.NoError(t, s.Feed(t.Context(), tokens[i]))
				got = append(got, mtpLogitsOf(t, s, next))
			}
			measured := relativeError(want, got)
			if path == hybridExpertModel && !exact {
				measured = medianError(want, got)
			}
			t.Logf("%s exact=%v: %.2g", name, exact, measured)
			assert.LessOrEqual(t, measured, tolerance, "%s, exact=%v", name, exact)
		}
	}
}

// At a page's end, the block's layer is still being written when the others are full.
func TestBlockStateFollowsTheSession(t *testing.T) {
	m := open(t, mtpModel, Options{})
	for _, length := range []int{1, 30, prism.PageTokens, prism.PageTokens + 1} {
		start := randomTokens(uint64(length), length)
		s := newSession(t, m, SessionOptions{}, start...)
		checkpoint, err := s.Checkpoint()
		require.NoError(t, err)
		path := filepath.Join(t.TempDir(), "saved")
		require.NoError(t, s.Save(t.Context(), path))

		// Two sessions go separate ways from shared pages, and neither may disturb the other.
		other := newSession(t, m, SessionOptions{})
		require.NoError(t, other.Restore(checkpoint))
		require.NoError(t, s.Feed(t.Context(), 1, 2, 3))
		require.NoError(t, other.Feed(t.Context(), 4, 5))
		requireBlockHolds(t, s)
		requireBlockHolds(t, other)

		require.NoError(t, s.Rewind(length))
		again := filepath.Join(t.TempDir(), "saved")
		require.NoError(t, s.Save(t.Context(), again))
		assert.True(t, slices.Equal(readFile(t, path), readFile(t, again)), "later tokens leave no trace")

		recomputed, err := other.LoadWithProgress(t.Context(), path, nil)
		require.NoError(t, err)
		assert.False(t, recomputed)
		require.NoError(t, other.Feed(t.Context(), 9))
		requireBlockHolds(t, other)
		require.NoError(t, checkpoint.Close())
	}
}

func TestBlockResumesAtABoundary(t *testing.T) {
	m := open(t, mtpModel, Options{})
	first := Request{Prompt: randomTokens(1, 150), Boundaries: []int{prism.PageTokens}}
	_, err := newSession(t, m, SessionOptions{}).Prefill(t.Context(), first)
	require.NoError(t, err)
	s := newSession(t, m, SessionOptions{})
	usage, err := s.Prefill(t.Context(), Request{Prompt: slices.Concat(first.Prompt[:70], []int32{1, 2})})
	require.NoError(t, err)
	assert.Equal(t, prism.PageTokens, usage.CachedTokens)
	requireBlockHolds(t, s)
}

func TestSavedSessionsOpenWithAndWithoutTheBlock(t *testing.T) {
	with, without := open(t, mtpModel, Options{}), open(t, mtpModel, Options{NoMTP: true})
	require.True(t, with.Info().MTP)
	require.False(t, without.Info().MTP)
	tokens := randomTokens(1, 20)
	bare := open(t, withoutBlock(t), Options{}) // as an earlier release converted it
	for from, to := range map[*Model]*Model{with: without, without: with, bare: with} {
		path := filepath.Join(t.TempDir(), "saved")
		saver := newSession(t, from, SessionOptions{}, tokens...)
		require.NoError(t, saver.Save(t.Context(), path))
		s := newSession(t, to, SessionOptions{})
		recomputed, err := s.LoadWithProgress(t.Context(), path, nil)
		require.NoError(t, err)
		assert.True(t, recomputed)
		assert.Equal(t, logitsOf(t, saver), logitsOf(t, s))
	}
}

func keepTensors(keep func(name string) bool) change {
	return func(d *draftFile) {
		for name := range d.data {
			if !keep(name) {
				d.remove(name)
			}
		}
	}
}

func inBlock(name string) bool { return strings.HasPrefix(name, blockPrefix) }

func withoutBlock(t *testing.T) string {
	return changed(t, mtpModel, keepTensors(func(name string) bool { return !inBlock(name) }),
		key("qwen35.block_count", uint32(4)), key("qwen35.nextn_predict_layers", uint32(0)))
}

func TestSideFile(t *testing.T) {
	trunk := withoutBlock(t)
	onlyBlock := keepTensors(
		func(name string) bool { return inBlock(name) || !strings.HasPrefix(name, "blk.") },
	)
	side := changed(t, mtpModel, onlyBlock)
	tokens := randomTokens(1, 20)
	want := freshMTPLogits(t, open(t, mtpModel, Options{}), tokens)
	assert.Equal(t, want, freshMTPLogits(t, open(t, trunk, Options{Draft: side}), tokens))

	_, err := newSession(t, open(t, trunk, Options{}), SessionOptions{}, 1).MTPLogits(t.Context(), 1)
	require.ErrorContains(t, err, "without an MTP block: the file has none")
	_, err = Inspect(denseModel, Options{Draft: side})
	require.ErrorContains(t, err, `is for another model: its architecture is "qwen35"`)
	_, err = Inspect(trunk, Options{Draft: changed(t, side, tensor(blockPrefix+"nextn.enorm.weight", 1, 64))})
	require.ErrorContains(t, err, `"blk.4.nextn.enorm.weight" has shape [64]`)
}

func TestBlockWithTablesOfItsOwn(t *testing.T) {
	// Without the rotation, which applies to the model's tables by name, a copy is the same table.
	unrotate := func(d *draftFile) {
		for name := range d.metadata {
			if strings.HasPrefix(name, rotationPrefix) {
				delete(d.metadata, name)
			}
		}
	}
	copyAs := func(name string) change {
		return func(d *draftFile) {
			for _, table := range d.tensors {
				if table.Name == arch.EmbeddingName {
					table.Name = blockPrefix + name
					d.tensors = append(d.tensors, table)
					d.data[table.Name] = d.data[arch.EmbeddingName]
				}
			}
		}
	}
	plain := changed(t, mtpModel, unrotate)
	tokens := randomTokens(1, 20)
	logits := func(path string) []float32 { return freshMTPLogits(t, open(t, path, Options{}), tokens) }
	for _, name := range []string{"nextn.embed_tokens.weight", "nextn.shared_head_head.weight"} {
		assert.Equal(t, logits(plain), logits(changed(t, plain, copyAs(name))), name)
		other := tensor(blockPrefix+name, 0.5, 256, vocabulary)
		assert.NotEqual(t, logits(plain), logits(changed(t, plain, other)), name)
	}
}

func TestBlockGivesWayToTheContext(t *testing.T) {
	info, err := Inspect(mtpModel, Options{NoMTP: true})
	require.NoError(t, err)
	tokens := min(info.Context, minDefaultContext)
	memory := info.WeightBytes + info.WorkBytes + info.SessionBytes + int64(tokens)*info.TokenBytes
	info, err = Inspect(mtpModel, Options{MemoryBytes: memory})
	require.NoError(t, err)
	assert.False(t, info.MTP)
	assert.Equal(t, tokens, info.DefaultContext)
}
