package model

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A shelf opens one model again and again, with one folder of prefixes.
type shelf struct {
	t     *testing.T
	path  string
	cache PromptCache
}

func eachKindOnDisk(t *testing.T, test func(t *testing.T, s shelf)) {
	for _, path := range []string{denseModel, hybridModel} {
		t.Run(filepath.Base(path), func(t *testing.T) {
			test(
				t,
				shelf{t: t, path: path, cache: PromptCache{Folder: filepath.Join(t.TempDir(), "prefixes")}},
			)
		})
	}
}

func (s shelf) open() *Model { return open(s.t, s.path, Options{PromptCache: s.cache}) }

// ask answers a request with a model of its own, and checks the reply against one that reuses nothing.
func (s shelf) ask(scope Scope, r Request) reply {
	s.t.Helper()
	m := s.open()
	defer func() { _ = m.Close() }()
	got := ask(s.t, m, scope, r)
	require.Equal(s.t, plainReply(s.t, m, r).tokens, got.tokens)
	return got
}

func (s shelf) reused(scope Scope, prompt ...[]int32) int {
	s.t.Helper()
	return s.ask(scope, seeded(slices.Concat(prompt...), 4, 1)).Usage.CachedTokens
}

func (s shelf) files() []string {
	paths, err := filepath.Glob(filepath.Join(s.cache.Folder, "*.prefix"))
	require.NoError(s.t, err)
	return paths
}

// agentRequest has an opening of 70 tokens, a message of 70, and then 20 tokens more.
func agentRequest() Request {
	r := seeded(randomTokens(1, 160), 8, 1)
	r.Boundaries = []int{70}
	r.CutPoints = []int{70, 140}
	return r
}

func TestPrefixesOutlastTheModel(t *testing.T) {
	eachKindOnDisk(t, func(t *testing.T, s shelf) {
		r := agentRequest()
		answer := s.ask(Scope{}, r).tokens
		assert.GreaterOrEqual(t, s.reused(Scope{}, r.Prompt, answer, departure), 167)
		assert.Equal(t, 70, s.reused(Scope{}, r.Prompt[:70], departure))

		// The logits are the same to the bit, and not only the tokens.
		m := s.open()
		tokens := slices.Concat(r.Prompt, answer, randomTokens(2, 9))
		requireHolds(t, newSession(t, m, SessionOptions{}, tokens...), tokens)
	})
}

func TestTheMTPBlockResumesFromDisk(t *testing.T) {
	s := shelf{t: t, path: mtpModel, cache: PromptCache{Folder: t.TempDir()}}
	for _, length := range []int{64, 65, 128} { // At a page's end, its layer is still being written.
		tokens := randomTokens(uint64(length), length)
		r := seeded(tokens, 1, 1)
		r.Boundaries = []int{length}
		s.ask(Scope{}, r)
		session := newSession(t, s.open(), SessionOptions{})
		usage, err := session.Prefill(t.Context(), Request{Prompt: slices.Concat(tokens, departure)})
		require.NoError(t, err)
		assert.Equal(t, length, usage.CachedTokens)
		requireBlockHolds(t, session)
	}
}

func TestPrefixesOnDiskKeepToTheirScopeAndCutPoints(t *testing.T) {
	eachKindOnDisk(t, func(t *testing.T, s shelf) {
		r := agentRequest()
		scope := Scope{Name: "a secret salt", AtCutPoints: true}
		answer := s.ask(scope, r).tokens
		for _, path := range s.files() {
			assert.NotContains(t, string(readFile(t, path)), scope.Name)
			info, err := os.Stat(path)
			require.NoError(t, err)
			if runtime.GOOS != "windows" {
				assert.Equal(t, os.FileMode(0o600), info.Mode())
			}
		}
		for _, other := range []Scope{{Name: scope.Name}, strangers} {
			assert.Zero(t, s.reused(other, r.Prompt, departure), "%+v", other)
		}
		for _, known := range []int{139, 128, 71} {
			assert.Equal(t, 70, s.reused(scope, r.Prompt[:known], departure), "%d right", known)
		}
		assert.GreaterOrEqual(t, s.reused(scope, r.Prompt, answer, departure), 167)

		m := s.open()
		alone := newSession(t, m, SessionOptions{Scope: scope, NoReuse: true})
		assert.Zero(t, generate(t, alone, r).Usage.CachedTokens)
	})
}

func TestADamagedPrefixCostsOnlyTime(t *testing.T) {
	flip := func(at func(size int) int) func([]byte) []byte {
		return func(data []byte) []byte {
			data[at(len(data))] ^= 1
			return data
		}
	}
	eachKindOnDisk(t, func(t *testing.T, s shelf) {
		r := agentRequest()
		s.ask(Scope{}, r)
		for name, damage := range map[string]func([]byte) []byte{
			"empty":   func([]byte) []byte { return nil },
			"cut":     func(data []byte) []byte { return data[:len(data)/2] },
			"header":  flip(func(int) int { return 15 }),
			"summary": flip(func(int) int { return 60 }),
			"state":   flip(func(size int) int { return size - 100 }),
		} {
			for _, path := range s.files() {
				require.NoError(t, os.WriteFile(path, damage(readFile(t, path)), 0o600))
			}
			assert.Zero(t, s.ask(Scope{}, r).Usage.CachedTokens, name)
		}
		assert.GreaterOrEqual(t, s.ask(Scope{}, r).Usage.CachedTokens, 70)
	})
}

func TestARunningModelSharesItsPrefixesAndSurvivesItsFolder(t *testing.T) {
	eachKindOnDisk(t, func(t *testing.T, s shelf) {
		t.Parallel()
		r := agentRequest()
		running, other := s.open(), s.open()
		ask(t, running, Scope{}, r)
		isWritten := func() bool { return len(s.files()) > 0 }
		require.Eventually(t, isWritten, time.Minute, 10*time.Millisecond)
		assert.GreaterOrEqual(t, ask(t, other, Scope{}, r).Usage.CachedTokens, 70)

		// A file in the folder's place fails every write, as a full disk does.
		require.NoError(t, os.Rename(s.cache.Folder, s.cache.Folder+".old"))
		require.NoError(t, os.WriteFile(s.cache.Folder, nil, 0o600))
		r = seeded(randomTokens(2, 100), 4, 1)
		assert.Equal(t, plainReply(t, running, r).tokens, ask(t, running, Scope{}, r).tokens)
		require.NoError(t, running.Close())
		_, err := Open(t.Context(), s.path, Options{PromptCache: s.cache})
		assert.ErrorContains(t, err, "the folder of the prompt cache")
	})
}

func TestTheLeastRecentlyUsedPrefixesMakeRoom(t *testing.T) {
	eachKindOnDisk(t, func(t *testing.T, s shelf) {
		size := func() (total int64) {
			for _, path := range s.files() {
				total += int64(len(readFile(t, path)))
			}
			return total
		}
		prefill := func(seed uint64, more ...int32) int {
			m := s.open()
			defer func() { _ = m.Close() }()
			r := Request{Prompt: append(randomTokens(seed, 100), more...)}
			usage, err := newSession(t, m, SessionOptions{}).Prefill(t.Context(), r)
			require.NoError(t, err)
			return usage.CachedTokens
		}
		prefill(1)
		s.cache.Bytes = size() * 5 / 2
		bystander := filepath.Join(s.cache.Folder, "notes.txt")
		require.NoError(t, os.WriteFile(bystander, nil, 0o600))
		prefill(2)
		assert.Equal(t, 100, prefill(1))
		prefill(3)
		assert.LessOrEqual(t, size(), s.cache.Bytes)
		assert.Equal(t, 100, prefill(1))
		assert.Zero(t, prefill(2))
		assert.FileExists(t, bystander)
	})
}

func TestAPrefixOnDiskServesOnlyItsOwnImage(t *testing.T) {
	options := Options{PromptCache: PromptCache{Folder: t.TempDir()}}
	reused := func(images ...string) int {
		m := openSeeing(t, options)
		defer func() { _ = m.Close() }()
		usage, _ := answer(t, newSession(t, m, SessionOptions{}), asking(t, randomTokens(2, 70), images...))
		return usage.CachedTokens
	}
	assert.Zero(t, reused("a.png", "b.png"))
	assert.Greater(t, reused("a.png", "b.png"), 64)
	assert.Zero(t, reused("a.png", "b-resized.png"), "the same tokens, and other pixels")
}

func TestAFilesNameDoesNotFollowFromItsPrompt(t *testing.T) {
	name := func() string {
		s := shelf{t: t, path: denseModel, cache: PromptCache{Folder: t.TempDir()}}
		s.ask(Scope{}, agentRequest())
		require.Len(t, s.files(), 1)
		return filepath.Base(s.files()[0])
	}
	assert.NotEqual(t, name(), name())
}
