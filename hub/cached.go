package hub

// This file answers what the cache has of one revision, without the network.

import (
	"maps"
	"path/filepath"
	"slices"

	"prism/gguf"
	"prism/internal/convert"
)

// owners maps commits to the one revision that each is filed under. Any other commit is the main branch's.
// So a file that was fetched for @v1 never serves as main's, unless main is at that very commit.
func (s *store) owners() map[string]string {
	owners := maps.Clone(readRecord(s.own).Pinned)
	for _, ref := range s.repo.refs() {
		if ref != mainRevision && isRevisionName(ref) {
			owners[s.repo.commit(ref)] = ref
		}
	}
	delete(owners, s.repo.commit(mainRevision))
	return owners
}

// snapshots returns the revision's snapshots: the one that it is at, then earlier ones, the newest first.
// The earlier ones matter because fetching one file moves the revision on and leaves the others behind.
func (s *store) snapshots() []snapshot {
	owners := s.owners()
	commit := s.repo.commit(s.refName())
	var current, earlier []snapshot
	for _, snap := range s.repo.snapshots() {
		switch {
		case snap.commit == commit:
			current = append(current, snap)
		case owners[snap.commit] == s.revision:
			earlier = append(earlier, snap)
		}
	}
	slices.SortStableFunc(earlier, func(a, b snapshot) int { return b.modified.Compare(a.modified) })
	return append(current, earlier...)
}

// wholeModels maps each GGUF model that has all its parts in one of the snapshots to its path in the first
// such snapshot. Parts of different commits are never mixed.
func wholeModels(snapshots []snapshot) map[string]string {
	paths := map[string]string{}
	for _, snap := range slices.Backward(snapshots) {
		partsFound := map[string]int{}
		for _, f := range snap.files {
			partsFound[modelOf(f.name)]++
		}
		for _, model := range modelsAmong(slices.Collect(maps.Keys(partsFound))) {
			part, split := gguf.ParsePartName(model)
			if !split || partsFound[model] == part.Count {
				paths[model] = filepath.Join(snap.dir, model)
			}
		}
	}
	return paths
}

// cachedSafetensors returns a snapshot's folder with all that a conversion reads.
func (s *store) cachedSafetensors() (string, bool) {
	v := s.view()
	for _, snap := range s.snapshots() {
		// Another tool may have left files out. Only the hub can tell that a model has no tokenizer settings.
		needed := []string{convert.ConfigFile, convert.TokenizerConfigFile}
		if fingerprint(snap.dir) == v.Fetched {
			needed = settingsAmong(v.TopFiles)
		}
		if !hasFiles(snap.dir, needed...) {
			continue
		}
		if weights, err := convert.WeightFiles(snap.dir); err == nil && hasFiles(snap.dir, weights...) {
			return snap.dir, true
		}
	}
	return "", false
}
