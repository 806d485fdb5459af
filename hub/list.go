package hub

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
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
	// Auxiliary is a GGUF file that prism downloaded or converted and that does not run alone, such as a
	// drafter or a vision projector.
	Auxiliary Kind = "auxiliary"
)

// Entry is something that takes space in the cache.
type Entry struct {
	// Name is a source, perhaps a revision, and a tag. Remove accepts it.
	Name string `json:"name"`
	Kind Kind   `json:"kind"`
	// Path is the GGUF file, or its first part, of an entry that is ready to run.
	Path string `json:"path,omitempty"`
	// Size includes all parts and earlier versions.
	Size     int64     `json:"size"`
	Modified time.Time `json:"modified"`
	// Freed is set by Remove. It is less than Size where other cached files have the same content.
	Freed int64 `json:"-"`

	// model is the file name that tags are matched against.
	model string
	files []cachedFile
}

func (e *Entry) add(f cachedFile) {
	hasSameBlob := func(other cachedFile) bool { return other.blob == f.blob }
	if f.blob == "" || !slices.ContainsFunc(e.files, hasSameBlob) {
		e.Size += f.info.Size()
	}
	if f.info.ModTime().After(e.Modified) {
		e.Modified = f.info.ModTime()
	}
	e.files = append(e.files, f)
}

// List returns the cache's entries by name: GGUF models, whichever tool fetched them, and prism's own files.
func List(options Options) ([]Entry, error) {
	settings, err := newSettings(options)
	if err != nil {
		return nil, err
	}
	if _, err := os.ReadDir(settings.downloadsRoot); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	sources := map[string]string{}
	for _, name := range fileNames(settings.ownRoot) {
		if source := readRecord(filepath.Join(settings.ownRoot, name)).Source; source != "" {
			sources[sourceKey(source)] = source
		}
	}
	for _, repo := range cachedRepos(settings.downloadsRoot) {
		sources[sourceKey(repo)] = repo
	}
	entries := []Entry{}
	for _, key := range slices.Sorted(maps.Keys(sources)) {
		entries = append(entries, settings.openStore(sources[key]).allEntries()...)
	}
	return entries, nil
}

// allEntries lists the entries of every revision of the source.
func (s *store) allEntries() []Entry {
	revisions := []string{""}
	for _, c := range s.allConversions() {
		revisions = append(revisions, c.revision)
	}
	if !s.isFolder() {
		revisions = slices.AppendSeq(revisions, maps.Values(s.owners()))
	}
	slices.Sort(revisions)
	var entries []Entry
	for _, revision := range slices.Compact(revisions) {
		entries = append(entries, s.at(revision).entries()...)
	}
	return entries
}

// An entrySet gathers files into entries, by the model that they belong to.
type entrySet map[string]*Entry

// add files f under a model. The first call for a model settles its kind and path.
func (set entrySet) add(model string, kind Kind, path string, f cachedFile) {
	if set[model] == nil {
		set[model] = &Entry{Kind: kind, Path: path, model: model}
	}
	set[model].add(f)
}

// entries lists the entries of the store's revision.
func (s *store) entries() []Entry {
	set := entrySet{}
	for _, c := range s.conversions() {
		info, err := os.Stat(c.path)
		if err != nil {
			continue
		}
		f := cachedFile{path: c.path, info: info}
		switch {
		case c.isProjector():
			set.add(filepath.Base(c.path), Auxiliary, "", f)
		case isGGUF(c.path):
			set.add(filepath.Base(c.path), Converted, c.path, f)
		default:
			set.add("unfinished.gguf", Partial, "", f)
		}
	}
	if !s.isFolder() {
		s.addDownloads(set)
	}
	models := slices.Sorted(maps.Keys(set))
	entries := make([]Entry, len(models))
	for i, tag := range uniqueTags(models) {
		entries[i] = *set[models[i]]
		entries[i].Name = s.name() + ":" + tag
	}
	return entries
}

// addDownloads adds the revision's GGUF models, and whatever else prism itself has fetched for it.
func (s *store) addDownloads(set entrySet) {
	// A commit that two revisions are at is listed once.
	owners := s.owners()
	snapshots := slices.DeleteFunc(s.snapshots(), func(snap snapshot) bool {
		return owners[snap.commit] != s.revision
	})
	whole := wholeModels(snapshots)
	add := func(f cachedFile) {
		model := modelOf(f.name)
		switch {
		case !isGGUF(model):
			set.add(string(Safetensors), Safetensors, "", f)
		case isAuxiliary(model):
			set.add(model, Auxiliary, "", f)
		case whole[model] == "":
			set.add(model, Partial, "", f)
		default:
			set.add(model, Downloaded, whole[model], f)
		}
	}
	r := readRecord(s.own)
	for _, snap := range snapshots {
		for _, f := range snap.files {
			if isModelFile(f.name) || r.hasFetched(f) {
				add(f)
			}
		}
	}
	for blob, name := range r.Downloads {
		path := s.repo.blob(blob) + partialSuffix
		if info, err := os.Stat(path); err == nil && r.Pinned[blob] == s.revision {
			add(cachedFile{name: name, path: path, info: info})
		}
	}
}

// hasFetched reports whether prism downloaded a file. Where there are no links, only its name can tell.
func (r *record) hasFetched(f cachedFile) bool {
	if f.blob != "" {
		return r.Downloads[f.blob] == f.name
	}
	return slices.Contains(slices.Collect(maps.Values(r.Downloads)), f.name)
}
