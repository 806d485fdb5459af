package hub

// This file brings a listing's files into the cache.

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"prism/gguf"
	"prism/internal/convert"
)

// fetchModel downloads a GGUF model and returns the path of its first part.
func (s *store) fetchModel(ctx context.Context, l *listing, model string) (string, error) {
	s.mentionMTP(l, model)
	err := s.update(ctx, l, func() error { return s.fetchAll(ctx, l, gguf.PartNames(model)) })
	if err != nil {
		return "", err
	}
	return s.repo.join("snapshots", l.commit, model), nil
}

// fetchSafetensors downloads all that a conversion reads, and returns the snapshot's folder.
// The small files come first: they may show that the weights are of no use.
func (s *store) fetchSafetensors(ctx context.Context, l *listing) (string, error) {
	dir := s.repo.join("snapshots", l.commit)
	return dir, s.update(ctx, l, func() error {
		if err := s.fetchAll(ctx, l, settingsAmong(l.names())); err != nil {
			return err
		}
		weights, err := convert.WeightFiles(dir)
		if err != nil {
			return fmt.Errorf("cannot convert %s: %w", s.name(), err)
		}
		if err := s.fetchAll(ctx, l, weights); err != nil {
			return err
		}
		return s.updateView(func(v *view) {
			v.Fetched = fingerprint(dir)
			v.FetchedCommit = l.commit
			v.TopFiles = nil
			for _, name := range l.names() {
				if !strings.Contains(name, "/") || slices.Contains(convert.SettingsFiles(), name) {
					v.TopFiles = append(v.TopFiles, name)
				}
			}
		})
	})
}

// update runs fetch under the lock, and if it succeeds notes what the listing said.
func (s *store) update(ctx context.Context, l *listing, fetch func() error) error {
	unlock, err := s.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	// This comes first, so that files of an interrupted download do not pass for the main branch's.
	if s.revision != "" {
		if err := s.updateRecord(func(r *record) { r.Pinned[l.commit] = s.revision }); err != nil {
			return err
		}
	}
	if err := fetch(); err != nil {
		return err
	}
	if err := s.repo.setCommit(l.revision, l.commit); err != nil {
		return err
	}
	return s.updateView(func(v *view) {
		v.Models = modelsAmong(l.names())
		v.SmallestMTP = l.smallestMTP(selector{})
	})
}

// fetchAll puts files into the listing's snapshot. It starts only if the listing has them all.
func (s *store) fetchAll(ctx context.Context, l *listing, names []string) error {
	var files []remoteFile
	for _, name := range names {
		f, err := l.file(name)
		if err != nil {
			return err
		}
		files = append(files, f)
	}
	for _, f := range files {
		if err := s.fetch(ctx, l, f); err != nil {
			return err
		}
	}
	return nil
}

// fetch puts a file into the listing's snapshot. It needs the store's lock.
func (s *store) fetch(ctx context.Context, l *listing, f remoteFile) error {
	path := s.repo.join("snapshots", l.commit, f.Name)
	if s.holds(ctx, path, f) {
		return nil
	}
	unlock, err := s.lockFile(ctx, s.repo.lockPath(f.Hash))
	if err != nil {
		return err
	}
	defer unlock()
	blob := s.repo.blob(f.Hash)
	if !s.holds(ctx, blob, f) {
		if err := ctx.Err(); err != nil { // An interrupted check says nothing about the blob.
			return err
		}
		if err := s.download(ctx, l, f); err != nil {
			return fmt.Errorf("download %s: %w", f.Name, err)
		}
	}
	return link(blob, path)
}

// holds reports whether the file at path has f's content.
func (s *store) holds(ctx context.Context, path string, f remoteFile) bool {
	if info, err := os.Stat(path); err != nil || info.Size() != f.Size {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	t := newTransfer(f, file, s.Progress)
	return t.hashFile(ctx) == nil && t.intact()
}

// download makes f's blob. It keeps what has arrived in a partial file, from which a later call continues.
func (s *store) download(ctx context.Context, l *listing, f remoteFile) error {
	if err := s.claim(f); err != nil {
		return err
	}
	blob := s.repo.blob(f.Hash)
	partial := blob + partialSuffix
	if err := l.downloadTo(ctx, f, partial); err != nil {
		if info, _ := os.Stat(partial); info != nil && info.Size() > 0 && !errors.Is(err, ErrChecksum) {
			return fmt.Errorf("%w; the next attempt will resume", err)
		}
		_ = os.Remove(partial)
		return err
	}
	// A damaged blob may be a link into the shared store, whose bytes renaming over it would strand.
	if _, err := s.removeBlob(ctx, f.Hash); err != nil {
		return err
	}
	return os.Rename(partial, blob)
}

// downloadTo completes the file at path, and checks its hash.
func (l *listing) downloadTo(ctx context.Context, f remoteFile, path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	err = newTransfer(f, file, l.Progress).run(ctx, l)
	if err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// claim records that prism downloads f, and drops the revision's unfinished downloads of earlier versions.
func (s *store) claim(f remoteFile) error {
	return s.updateRecord(func(r *record) {
		for blob, name := range r.Downloads {
			superseded := name == f.Name && blob != f.Hash && r.Pinned[blob] == s.revision
			if superseded && os.Remove(s.repo.blob(blob)+partialSuffix) == nil {
				r.forgetBlob(blob)
			}
		}
		r.forgetBlob(f.Hash) // Another revision may have begun it.
		r.Downloads[f.Hash] = f.Name
		if s.revision != "" {
			r.Pinned[f.Hash] = s.revision
		}
	})
}
