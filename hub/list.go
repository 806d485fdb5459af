package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Kind says what a cache entry holds.
type Kind string

// The kinds of entries. Only the first two are ready to run.
const (
	Downloaded Kind = "downloaded"
	Converted  Kind = "converted"
	// Partial is an unfinished download or conversion, which the next Resolve or Pull completes.
	Partial Kind = "partial"
	// Safetensors is what prism downloaded in order to convert it. A conversion keeps working without it.
	Safetensors Kind = "safetensors"
)

// Entry is something that takes space in the cache.
type Entry struct {
	// Name is a source and a tag, which Remove accepts.
	Name string `json:"name"`
	Kind Kind   `json:"kind"`
	// Path is the GGUF file of an entry that is ready to run.
	Path string `json:"path,omitempty"`
	// Size includes earlier revisions.
	Size     int64     `json:"size"`
	Modified time.Time `json:"modified"`

	// file is the name that tags are matched against; paths are deleted, and then blobs if nothing links to them.
	file         string
	paths, blobs []string
}

func (e *Entry) add(path, blob string, info fs.FileInfo) {
	if blob == "" || !slices.Contains(e.blobs, blob) {
		e.Size += info.Size()
	}
	if blob != "" {
		e.blobs = append(e.blobs, blob)
	}
	if info.ModTime().After(e.Modified) {
		e.Modified = info.ModTime()
	}
	e.paths = append(e.paths, path)
}

// List returns the cache's entries by name: GGUF models, whichever tool downloaded them, and prism's own files.
func List(options Options) ([]Entry, error) {
	resolved, downloads, err := options.withDefaults()
	if err != nil {
		return nil, err
	}
	if _, err := os.ReadDir(downloads); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	sources := map[string]string{}
	for _, name := range fileNames(ownRoot(resolved.Home)) {
		if source := readRecord(filepath.Join(ownRoot(resolved.Home), name)).Source; source != "" {
			sources[sourceKey(source)] = source
		}
	}
	for _, name := range fileNames(downloads) {
		if rest, ok := strings.CutPrefix(name, repoPrefix); ok {
			source := strings.Replace(rest, "--", "/", 1)
			sources[sourceKey(source)] = source
		}
	}
	entries := []Entry{}
	for _, key := range slices.Sorted(maps.Keys(sources)) {
		entries = append(entries, openStore(sources[key], resolved, downloads).entries()...)
	}
	return entries, nil
}

func (s *store) entries() []Entry {
	found := map[string]*Entry{}
	entry := func(file string, kind Kind, path string) *Entry {
		if !isGGUF(file) {
			file, kind, path = string(Safetensors), Safetensors, ""
		}
		found[file] = cmp.Or(found[file], &Entry{Kind: kind, Path: path, file: file})
		return found[file]
	}
	for _, path := range s.conversions() {
		if info, err := os.Stat(path); err == nil && isGGUF(path) {
			entry(filepath.Base(path), Converted, path).add(path, "", info)
		} else if err == nil {
			entry("unfinished.gguf", Partial, "").add(path, "", info)
		}
	}
	if !s.isFolder() {
		s.addDownloads(entry)
	}
	files := slices.Sorted(maps.Keys(found))
	entries := make([]Entry, len(files))
	for i, tag := range uniqueTags(files) {
		entries[i] = *found[files[i]]
		entries[i].Name = s.source + ":" + tag
	}
	return entries
}

func (s *store) addDownloads(entry func(file string, kind Kind, path string) *Entry) {
	own, models := readRecord(s.own).Downloads, s.cachedModels()
	ownNames := slices.Collect(maps.Values(own))
	for _, f := range s.shared.files() {
		if slices.Contains(models, f.name) || own[f.blob] == f.name || (f.blob == "" && slices.Contains(ownNames, f.name)) {
			entry(f.name, Downloaded, f.path).add(f.path, f.blob, f.info)
		}
	}
	for blob, name := range own {
		path := s.shared.blob(blob) + partialSuffix
		if info, err := os.Stat(path); err == nil {
			entry(name, Partial, "").add(path, "", info)
		}
	}
}

// Remove deletes the named entry from the cache and returns what it deleted. Without a tag, the source must have
// at most one model ready to run, and all its entries go. Remove deletes nothing outside the cache,
// and of other tools' downloads only a GGUF model that is named.
func Remove(ctx context.Context, name string, options Options) ([]Entry, error) {
	ref, err := parseName(name)
	if base, tag := cutTag(name); err != nil && filepath.IsAbs(base) { // The folder may be gone while its conversion remains.
		ref, err = reference{source: base, tag: tag}, nil
	}
	if err != nil {
		return nil, err
	}
	if ref.file != "" {
		return nil, fmt.Errorf("%s is a file, and only cache entries are removed, by the names that `prism list` shows", name)
	}
	s, err := newStore(ref.source, options)
	if err != nil {
		return nil, err
	}
	unlock, err := s.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	entries, err := s.pick(ref.tag)
	if err != nil {
		return nil, err
	}
	return entries, s.remove(entries)
}

func (s *store) pick(tag string) ([]Entry, error) {
	entries := s.entries()
	if len(entries) == 0 {
		return nil, fmt.Errorf("%w: the cache has nothing of %s", ErrNotFound, s.source)
	}
	files, ready := make([]string, len(entries)), 0
	for i, e := range entries {
		if files[i] = e.file; e.Path != "" {
			ready++
		}
	}
	if tag == "" && ready <= 1 {
		return entries, nil
	}
	if found := withTag(files, tag); len(found) == 1 {
		return []Entry{entries[slices.Index(files, found[0])]}, nil
	}
	return nil, &ChoiceError{Source: s.source, Tag: tag, Choices: uniqueTags(files)}
}

func (s *store) remove(entries []Entry) error {
	unused := map[string]bool{}
	for _, e := range entries {
		for _, path := range e.paths {
			if err := os.Remove(path); err != nil {
				return err
			}
		}
		for _, blob := range e.blobs {
			unused[blob] = true
		}
	}
	if !s.isFolder() {
		if err := s.removeBlobs(unused); err != nil {
			return err
		}
	}
	if len(s.entries()) == 0 {
		return os.RemoveAll(s.own)
	}
	return s.updateRecord(func(r *record) {
		maps.DeleteFunc(r.Downloads, func(blob, _ string) bool { return unused[blob] })
	})
}

// removeBlobs deletes those of the blobs that no file links to, and leaves only these in the set.
func (s *store) removeBlobs(blobs map[string]bool) error {
	remaining := s.shared.files()
	for _, f := range remaining {
		delete(blobs, f.blob)
	}
	for blob := range blobs {
		if err := os.Remove(s.shared.blob(blob)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if len(remaining) == 0 {
		_ = os.Remove(s.shared.join("refs", "main"))
		removeEmpty(string(s.shared))
	}
	return nil
}
