package hub

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Remove deletes the named entry from the cache and returns what it deleted. Without a tag, the source's
// revision must have at most one model ready to run, and all its entries go. Remove deletes nothing outside
// the cache, no content that another cached file has, and of other tools' downloads only a GGUF model that is
// named.
func Remove(ctx context.Context, name string, options Options) ([]Entry, error) {
	ref, err := parseName(name, options.endpoint())
	if base, tag := cutTag(name); err != nil && filepath.IsAbs(base) {
		ref, err = folderReference(base, tag) // The folder may be gone while its conversion remains.
	}
	if err != nil {
		return nil, err
	}
	if ref.file != "" {
		return nil, fmt.Errorf("%s is a file, and only cache entries are removed, "+
			"by the names that `prism list` shows", name)
	}
	s, err := newStore(ref, options)
	if err != nil {
		return nil, err
	}
	unlock, err := s.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	entries, err := s.pickEntries(ref.selector)
	if err != nil {
		return nil, err
	}
	for i := range entries {
		entries[i].Freed, err = s.removeFiles(ctx, entries[i].files)
		if err != nil {
			return entries[:i], err
		}
	}
	return entries, s.tidy(entries)
}

func (s *store) pickEntries(want selector) ([]Entry, error) {
	entries := slices.DeleteFunc(s.entries(), func(e Entry) bool {
		fromSafetensors := e.Kind == Safetensors || e.Kind == Converted
		return !want.covers(e.model) && (!fromSafetensors || !want.allowsSafetensors())
	})
	if len(entries) == 0 {
		return nil, s.notCachedError(want)
	}
	var models []string
	ready := 0
	for _, e := range entries {
		models = append(models, e.model)
		if e.Path != "" {
			ready++
		}
	}
	if want.tag == "" && ready <= 1 {
		return entries, nil
	}
	want = want.withMTPAs(s.view().SmallestMTP)
	if found := withTag(models, want.tag); len(found) == 1 {
		return []Entry{entries[slices.Index(models, found[0])]}, nil
	}
	return nil, &ChoiceError{Source: s.name(), Tag: want.tag, Choices: uniqueTags(models)}
}

// notCachedError names what the cache has of the source instead, such as other revisions.
func (s *store) notCachedError(want selector) error {
	err := fmt.Errorf("%w: the cache has nothing of %s", ErrNotFound, s.name())
	if want.path != "" {
		err = fmt.Errorf("%w at %.200q", err, want.path)
	}
	var others []string
	for _, e := range s.allEntries() {
		others = append(others, e.Name)
	}
	if len(others) > 0 {
		err = fmt.Errorf("%w; it has %s", err, strings.Join(others, ", "))
	}
	return err
}

// removeFiles deletes files, and then those of their blobs that no other file links to.
func (s *store) removeFiles(ctx context.Context, files []cachedFile) (freed int64, err error) {
	unused := map[string]bool{}
	for _, f := range files {
		if isRegular(f.path) {
			freed += f.info.Size()
		}
		if err := os.Remove(f.path); err != nil {
			return freed, err
		}
		if f.blob != "" {
			unused[f.blob] = true
		}
	}
	if len(unused) == 0 {
		return freed, nil
	}
	for _, snap := range s.repo.snapshots() {
		for _, f := range snap.files {
			delete(unused, f.blob)
		}
	}
	for blob := range unused {
		size, err := s.removeBlob(ctx, blob)
		if err != nil {
			return freed, err
		}
		freed += size
	}
	return freed, nil
}

// removeBlob deletes a blob of the repository, if it exists, and returns the bytes that this frees.
func (s *store) removeBlob(ctx context.Context, hash string) (int64, error) {
	path := s.repo.blob(hash)
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return 0, nil
	case err != nil:
		return 0, err
	case info.Mode().IsRegular():
		return info.Size(), os.Remove(path)
	}
	if shared, ok := findSharedBlob(s.downloadsRoot, path); ok {
		unlock, err := s.lockFile(ctx, shared.lockPath())
		if err != nil {
			return 0, err
		}
		defer unlock()
		return shared.release(path)
	}
	return 0, os.Remove(path) // A link to anywhere else goes alone.
}

// tidy deletes what refers to removed entries: Hugging Face's tools call a repository corrupt if a ref names
// a commit without a snapshot.
func (s *store) tidy(removed []Entry) error {
	if !s.isFolder() {
		s.repo.removeEmptied(removed)
	}
	if len(s.allEntries()) == 0 {
		return os.RemoveAll(s.own)
	}
	removeEmpty(s.own)
	return s.updateRecord(func(r *record) {
		s.forgetRemovedConversions(r)
		for _, e := range removed {
			for _, f := range e.files {
				if f.blob != "" && !hasFiles(s.repo.join("blobs"), f.blob) {
					r.forgetBlob(f.blob)
				}
			}
		}
	})
}

// removeEmptied deletes the snapshots that the removed entries left empty, with their refs, and the whole
// folder once it has no content. Other empty snapshots stay: another tool may be filling them.
func (d repoDir) removeEmptied(removed []Entry) {
	emptied := map[string]bool{}
	for _, e := range removed {
		for _, f := range e.files {
			if f.commit != "" {
				emptied[f.commit] = true
			}
		}
	}
	for commit := range emptied {
		removeEmpty(d.join("snapshots", commit))
	}
	for _, ref := range d.refs() {
		if commit := d.commit(ref); emptied[commit] && !isDir(d.join("snapshots", commit)) {
			_ = os.Remove(d.join("refs", ref))
		}
	}
	if len(fileNamesBelow(d.join("snapshots"))) > 0 {
		return
	}
	// These hold only what Hugging Face's client remembers of listings.
	for _, name := range []string{"refs", "trees", ".no_exist"} {
		_ = os.RemoveAll(d.join(name))
	}
	removeEmpty(string(d))
}
