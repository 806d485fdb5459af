package hub

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"prism/internal/atomicfile"
)

// A store is the cache's part for one repository or folder.
type store struct {
	Options
	source string
	// shared is a repository's folder in Hugging Face's layout. It is unused for a folder.
	shared repoDir
	// own is the folder with the record and the conversions, which no other tool uses.
	own string
}

// A record is what prism remembers about a source.
type record struct {
	Source string `json:"source"`
	// Models lists the repository's model files as last seen, so that a tag means the same with and without the network.
	Models []string `json:"models,omitempty"`
	// Fetched is the fingerprint of the safetensors snapshot that was last seen to have all that the hub lists.
	Fetched string `json:"fetched,omitempty"`
	// Downloads maps blobs that prism fetched, or began to, to their file names. Other blobs are other tools' property.
	Downloads map[string]string `json:"downloads,omitempty"`
}

const recordFile = "record.json"

func ownRoot(home string) string { return filepath.Join(home, "assets", "prism") }

func newStore(source string, options Options) (*store, error) {
	options, downloads, err := options.withDefaults()
	if err != nil {
		return nil, err
	}
	return openStore(source, options, downloads), nil
}

func openStore(source string, options Options, downloads string) *store {
	s := &store{Options: options, source: source}
	if !s.isFolder() {
		s.shared = findRepoDir(downloads, source)
	}
	s.own = filepath.Join(ownRoot(options.Home), shortHash(sourceKey(source)))
	return s
}

// sourceKey is equal for names of the same source. The hub ignores letter case.
func sourceKey(source string) string {
	if filepath.IsAbs(source) {
		return source
	}
	return strings.ToLower(source)
}

func shortHash(text string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(text))) }

func baseName(source string) string { return filepath.Base(filepath.FromSlash(source)) }

func (s *store) isFolder() bool { return filepath.IsAbs(s.source) }

// readRecord treats a missing or damaged record as empty: prism then asks the hub again and deletes less.
func readRecord(dir string) record {
	var r record
	if text, err := os.ReadFile(filepath.Join(dir, recordFile)); err != nil || json.Unmarshal(text, &r) != nil {
		r = record{}
	}
	if r.Downloads == nil {
		r.Downloads = map[string]string{}
	}
	return r
}

// updateRecord needs the store's lock. It writes only on a change, so that retrying on a full disk needs no space.
func (s *store) updateRecord(change func(*record)) error {
	r := readRecord(s.own)
	before, _ := json.Marshal(r)
	r.Source = s.source
	change(&r)
	after, err := json.Marshal(r)
	if err != nil || string(after) == string(before) {
		return err
	}
	return writeFile(filepath.Join(s.own, recordFile), after)
}

func writeFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return atomicfile.Write(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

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
		s.Progress(Progress{Waiting, s.source, 0, 1})
		if err := sleep(ctx, 50*time.Millisecond); err != nil {
			return nil, err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
