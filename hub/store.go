package hub

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// A store is the cache's part for a folder, or for one revision of a repository.
// All revisions of a repository share their folders, record and lock.
type store struct {
	settings
	// source and revision are as in a reference.
	source, revision string
	// repo is a repository's folder in Hugging Face's layout. It is empty for a folder.
	repo repoDir
	// own is the folder with the record and the conversions, which no other tool uses.
	own string
}

func newStore(ref reference, options Options) (*store, error) {
	settings, err := newSettings(options)
	if err != nil {
		return nil, err
	}
	return settings.openStore(ref.source).at(ref.revision), nil
}

// openStore returns the store of a folder, or of a repository's main branch.
func (s settings) openStore(source string) *store {
	opened := &store{settings: s, source: source, own: filepath.Join(s.ownRoot, shortHash(sourceKey(source)))}
	if !opened.isFolder() {
		opened.repo = findRepoDir(s.downloadsRoot, source)
	}
	return opened
}

// at returns the store of another revision of the same source.
func (s *store) at(revision string) *store {
	other := *s
	other.revision = revision
	return &other
}

func (s *store) isFolder() bool { return filepath.IsAbs(s.source) }

// name is how users write the source and revision.
func (s *store) name() string {
	if s.revision == "" {
		return s.source
	}
	return s.source + "@" + s.revision
}

// refName is the revision as the hub and its cache spell it.
func (s *store) refName() string { return cmp.Or(s.revision, mainRevision) }

// sourceKey is equal for names of the same source. The hub ignores letter case.
func sourceKey(source string) string {
	if filepath.IsAbs(source) {
		return source
	}
	return strings.ToLower(source)
}

func shortHash(text string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(text))) }

// lock keeps other goroutines and processes from changing the store.
func (s *store) lock(ctx context.Context) (unlock func(), err error) {
	return s.lockFile(ctx, s.own+".lock")
}

func (s *store) lockFile(ctx context.Context, path string) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, fmt.Errorf("cannot write to the model cache (HF_HOME moves it): %w", err)
	}
	lock := flock.New(path, flock.SetPermissions(0o666))
	for {
		locked, err := lock.TryLock()
		if err != nil {
			return nil, fmt.Errorf("cannot lock the model cache (HF_HOME moves it): %w", err)
		}
		if locked {
			return func() { _ = lock.Unlock() }, nil
		}
		s.Progress(Progress{Action: Waiting, Name: s.source, Total: 1})
		if err := sleep(ctx, 50*time.Millisecond); err != nil {
			return nil, err
		}
	}
}
