package model

import (
	"bytes"
	"compress/gzip"
	"io"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism"
)

func saved(t testing.TB, s *Session) []byte {
	path := filepath.Join(t.TempDir(), "session")
	require.NoError(t, s.Save(t.Context(), path))
	return readFile(t, path)
}

func TestLoadedSessionNeedsNoComputing(t *testing.T) {
	for _, path := range []string{denseModel, hybridModel} {
		tokens := randomTokens(1, 70)
		file := writeFile(t, saved(t, newSession(t, open(t, path, Options{}), SessionOptions{}, tokens...)))
		s := newSession(t, open(t, path, Options{Threads: 2}), SessionOptions{}, 5)
		require.NoError(t, s.Load(t.Context(), file))
		assert.Equal(t, tokens, s.Tokens())
		assert.Equal(t, 70, cachedTokens(t, s.model, tokens))
	}
}

func TestSavedFileHoldsNothingOfOtherSessions(t *testing.T) {
	eachKind(t, func(t *testing.T, m *Model) {
		tokens := randomTokens(2, 40)
		s := newSession(t, m, SessionOptions{}, tokens[:10]...)
		before := saved(t, s)
		newSession(t, m, SessionOptions{}, tokens...) // continues in the same page
		assert.True(t, slices.Equal(before, saved(t, s)))
	})
}

func TestLoadRefusesAndChangesNothing(t *testing.T) {
	m, tokens := open(t, hybridModel, Options{}), randomTokens(3, 5)
	s := newSession(t, m, SessionOptions{}, tokens...)
	good := saved(t, s)
	flipped := func(at int) []byte {
		data := slices.Clone(good)
		data[at] ^= 1
		return data
	}
	from := func(m *Model, options SessionOptions) []byte { return saved(t, newSession(t, m, options, 1)) }
	fineTune := changed(t, hybridModel, func(d *draftFile) { d.data["blk.2.ffn_up.weight"][5000] ^= 1 })
	for want, files := range map[error][][]byte{
		ErrDamaged: {
			nil, []byte("notes"), readFile(t, denseModel), good[:40], good[:len(good)-1], append(slices.Clone(good), 0),
			flipped(len(good) / 2), flipped(len(good) - 1), flipped(84), flipped(92),
		},
		ErrMismatch: {
			flipped(len(savedMagic)),
			from(open(t, fineTune, Options{}), SessionOptions{}),
			from(m, SessionOptions{Adapters: []ScaledAdapter{{openAdapter(t, m), 1}}}),
		},
	} {
		for i, data := range files {
			path, before := writeFile(t, data), m.MemoryUsage()
			assert.ErrorIs(t, s.Load(t.Context(), path), want, "file %d", i)
			assert.True(t, slices.Equal(data, readFile(t, path)))
			assert.Equal(t, before, m.MemoryUsage())
		}
	}
	assert.ErrorIs(t, s.Load(t.Context(), t.TempDir()), ErrDamaged)
	requireHolds(t, s, tokens)
}

// A file that any release saved must open in every later one. Never regenerate these: add one for each new version.
func TestSessionsOfEveryVersionLoad(t *testing.T) {
	files, err := filepath.Glob("testdata/session-v*.gz")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	m, tokens := open(t, hybridModel, Options{ISA: prism.Scalar}), []int32{10, 20, 30}
	for _, name := range files {
		packed, err := gzip.NewReader(bytes.NewReader(readFile(t, name)))
		require.NoError(t, err)
		data, err := io.ReadAll(packed)
		require.NoError(t, err)
		s := newSession(t, m, SessionOptions{NoReuse: true})
		require.NoError(t, s.Load(t.Context(), writeFile(t, data)))
		require.Equal(t, tokens, s.Tokens())
		require.NoError(t, s.Feed(t.Context(), 40))
		assert.InDeltaSlice(t, freshLogits(t, m, append(tokens, 40)), logitsOf(t, s), 0.2)
	}
}
