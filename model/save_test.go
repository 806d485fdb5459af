package model

import (
	"bytes"
	"compress/gzip"
	"fmt"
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
	m := open(t, hybridModel, Options{})
	tokens := randomTokens(3, 5)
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
			nil, []byte("notes"), readFile(t, denseModel),
			good[:40], good[:len(good)-1], append(slices.Clone(good), 0),
			flipped(len(good) / 2), flipped(len(good) - 1),
			flipped(76), flipped(84), flipped(92), // kernels, length, revision
			flipped(96), flipped(103), flipped(104), // the size of the images, a token
		},
		ErrMismatch: {
			flipped(9), // a later version
			from(open(t, fineTune, Options{}), SessionOptions{}),
			from(m, SessionOptions{Layers: &LayerRange{To: 2}}),
			from(m, SessionOptions{Adapters: []ScaledAdapter{{openAdapter(t, m), 1}}}),
		},
	} {
		for i, data := range files {
			path := writeFile(t, data)
			before := m.MemoryUsage()
			assert.ErrorIs(t, s.Load(t.Context(), path), want, "file %d", i)
			assert.True(t, slices.Equal(data, readFile(t, path)))
			assert.LessOrEqual(t, m.MemoryUsage().State, before.State)
			assert.Equal(t, before.Cache, m.MemoryUsage().Cache)
		}
	}
	assert.ErrorIs(t, s.Load(t.Context(), t.TempDir()), ErrDamaged)
	requireHolds(t, s, tokens)
}

// load reports whether the file's state had to be computed again, and checks that progress says the same.
func load(t *testing.T, s *Session, path string) bool {
	t.Helper()
	progressed := false
	recomputed, err := s.LoadWithProgress(t.Context(), path, func(int, int) { progressed = true })
	require.NoError(t, err)
	assert.Equal(t, recomputed, progressed)
	assert.Equal(t, s.Len(), s.state.Len(), "nothing is left to compute")
	return recomputed
}

func TestOtherArithmeticIsComputedAgainOnce(t *testing.T) {
	tokens := randomTokens(4, 70)
	from := func(options Options, session SessionOptions) []byte {
		return saved(t, newSession(t, open(t, hybridModel, options), session, tokens...))
	}
	files := map[string][]byte{
		"exact":     from(Options{Exact: true, KV: prism.CacheInt8}, SessionOptions{}),
		"chunkwise": from(Options{}, SessionOptions{Chunkwise: true}),
	}
	usual := open(t, hybridModel, Options{}).Info()
	for _, kv := range prism.CacheTypes() {
		if kv != usual.KV {
			files[kv.String()] = from(Options{KV: kv}, SessionOptions{})
		}
	}
	if usual.ISA != prism.Scalar {
		files["scalar"] = from(Options{ISA: prism.Scalar}, SessionOptions{})
	}
	for name, data := range files {
		m := open(t, hybridModel, Options{})
		s := newSession(t, m, SessionOptions{}, 5)
		assert.True(t, load(t, s, writeFile(t, data)), name)
		requireHolds(t, s, tokens)
		assert.False(t, load(t, s, writeFile(t, saved(t, s))), name)
		assert.Equal(t, 70, cachedTokens(t, m, tokens), name)

		data[len(data)/2] ^= 1
		assert.ErrorIs(t, s.Load(t.Context(), writeFile(t, data)), ErrDamaged, name)
	}
}

// A file that any release saved must open in every later one. Never regenerate those in testdata: add some
// for each new version.
func TestSessionsOfVersion1Load(t *testing.T) {
	tokens := []int32{10, 20, 30, 40, 50}
	for _, name := range []string{"qwen3", "qwen35"} {
		prefix := "testdata/v1/" + name
		// These options are the ones that the q8 file was saved with, on a CPU that has them.
		options := Options{KV: prism.CacheQ8}
		supported, err := prism.SupportedISAs()
		require.NoError(t, err)
		if slices.Contains(supported, prism.AVX2) {
			options.ISA = prism.AVX2
		}
		m := open(t, prefix+".gguf", options)
		s := newSession(t, m, SessionOptions{NoReuse: true})
		for _, cache := range []string{"f16", "f32", "q8"} {
			assert.True(t, load(t, s, prefix+"-"+cache+".session"))
			requireHolds(t, s, tokens)
		}

		assert.ErrorIs(t, s.Load(t.Context(), prefix+"-lora.session"), ErrMismatch)
		adapter, err := m.OpenAdapter(prefix + ".lora.gguf")
		require.NoError(t, err)
		half := ScaledAdapter{Adapter: adapter, Scale: 0.5}
		require.NoError(t, s.SetAdapters(half))
		assert.True(t, load(t, s, prefix+"-lora.session"))
		requireHolds(t, s, tokens, half)

		stranger := newSession(t, open(t, "testdata/v1/qwen2.gguf", Options{}), SessionOptions{})
		assert.ErrorIs(t, stranger.Load(t.Context(), prefix+"-f16.session"), ErrMismatch)
	}
}

func TestHiddenRowsOfVersion1Load(t *testing.T) {
	m := open(t, "testdata/v1/qwen35.gguf", Options{})
	row := make([]float32, m.Info().Width)
	for i := range row {
		row[i] = float32(i) / 32
	}
	want := newSession(t, m, SessionOptions{})
	evaluate(t, want, Pass{Tokens: []int32{10, 20, 30, 40, 50}, Rows: row})
	s := newSession(t, m, SessionOptions{})
	assert.True(t, load(t, s, "testdata/v1/qwen35-rows.session"))
	assert.Equal(t, want.Tokens(), s.Tokens())
	assert.Equal(t, logitsOf(t, want), logitsOf(t, s))
}

func TestALowBitSessionOfVersion1Loads(t *testing.T) {
	packed, err := gzip.NewReader(bytes.NewReader(readFile(t, "testdata/session-v1.gz")))
	require.NoError(t, err)
	data, err := io.ReadAll(packed)
	require.NoError(t, err)
	s := newSession(t, open(t, hybridModel, Options{}), SessionOptions{NoReuse: true})
	assert.True(t, load(t, s, writeFile(t, data)))
	requireHolds(t, s, []int32{10, 20, 30})
}

// These digests are in users' files. Between them the models have every optional tensor and setting.
func TestFingerprintsNeverChange(t *testing.T) {
	want := map[string]string{
		"llama":  "8b88036c3053cd9bda5c9ed6220031312fe43641ad4ecac28d9d3c7bc2a2855a",
		"qwen2":  "fb95afe4de9b5cec0531b2df48d9887600d628a2e371ca43482d3d291010d229",
		"qwen3":  "43124f02c736fde443810ae38e047b2389edfdc15a9826c11790fb5ee095bed4",
		"qwen35": "d160c353b2079ce94060762dacd3fca29680bd9c0a66e73b827733ae7139a78a",
	}
	for name, digest := range want {
		m := open(t, "testdata/v1/"+name+".gguf", Options{})
		assert.Equal(t, digest, fmt.Sprintf("%x", m.fingerprint), name)
	}
}
