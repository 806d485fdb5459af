package hub

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"prism/gguf"
	"prism/internal/convert"
)

// A location says where the model that a name means is. It is one of:
//
//	path           a GGUF file on disk
//	dir            safetensors on disk
//	listing, model a GGUF model on the hub
//	listing        safetensors on the hub
type location struct {
	path    string
	dir     string
	listing *listing
	model   string

	// kind is the type that safetensors are converted to.
	kind gguf.Type
	// fallback, if set, is an earlier conversion of the same model, for when a new one cannot be made.
	fallback string
}

// obtain returns the path of a model's GGUF file, after downloading and converting it as needed.
func (s *store) obtain(ctx context.Context, at location) (string, error) {
	switch {
	case at.path != "":
		return at.path, nil
	case at.model != "":
		return s.fetchModel(ctx, at.listing, at.model)
	case at.dir != "":
		return s.convertOnce(ctx, at.dir, at.kind)
	}
	dir, err := s.fetchSafetensors(ctx, at.listing)
	if err != nil {
		return "", err
	}
	return s.convertOnce(ctx, dir, at.kind)
}

// locate uses the cache if that settles what is wanted, else the hub, else the best that the cache has.
func (s *store) locate(ctx context.Context, want selector) (location, error) {
	if s.isFolder() {
		return s.locateInFolder(want)
	}
	seen := s.view()
	cached := wholeModels(s.snapshots())

	// Without a tag, the choice depends on all that the repository has, not on what happens to be cached.
	known := modelsAmong(seen.Models)
	if len(known) == 0 && want.isExact() {
		known = slices.Sorted(maps.Keys(cached))
	}
	known = want.filter(known)
	if model, err := choose(s.source, known, want.withMTPAs(seen.SmallestMTP).tag); err == nil &&
		cached[model] != "" {
		return location{path: cached[model]}, nil
	}
	converted, isConverted := s.findConversion(want)
	// Any other conversion was made without the hub, and may lack what an uncached file would have added.
	if isConverted && len(known) == 0 && converted.fingerprint == seen.Fetched {
		return s.locateConverted(ctx, converted)
	}

	var at location
	l, err := s.list(ctx)
	switch {
	case err == nil:
		at, err = s.locateInListing(l, want)
	case ctx.Err() == nil:
		at, err = s.locateWithoutHub(want, cached, err)
	}
	if at.path == "" && at.model == "" {
		at.fallback = converted.path
	}
	return at, err
}

// locateWithoutHub settles for what is cached. If that is nothing, it returns hubErr.
func (s *store) locateWithoutHub(want selector, cached map[string]string, hubErr error) (location, error) {
	names := want.filter(slices.Sorted(maps.Keys(cached)))
	want = want.withMTPAs(smallestMTP(names, func(name string) int64 { return fileSize(cached[name]) }))
	if model, err := choose(s.source, names, want.tag); err == nil {
		return location{path: cached[model]}, nil
	}
	if dir, ok := s.cachedSafetensors(); ok && want.allowsSafetensors() {
		return s.safetensorsIn(dir, want)
	}
	if converted, ok := s.findConversion(want); ok {
		return s.keepConversion(converted, hubErr), nil
	}
	return location{}, hubErr
}

// locateConverted returns a conversion, or its safetensors if a newer converter should make it again.
func (s *store) locateConverted(ctx context.Context, c conversion) (location, error) {
	if s.isCurrent(c) {
		return location{path: c.path}, nil
	}
	at := location{kind: c.kind, fallback: c.path}
	if dir, ok := s.cachedSafetensors(); ok && fingerprint(dir) == c.fingerprint {
		at.dir = dir
		return at, nil
	}
	// The same commit is asked for, since only Pull may change the model.
	commit := cmp.Or(s.view().FetchedCommit, s.repo.commit(s.refName()), s.refName())
	l, err := s.listAt(ctx, commit)
	if err != nil {
		return s.keepConversion(c, err), ctx.Err()
	}
	at.listing = l
	return at, nil
}

// keepConversion settles for a conversion whose safetensors cannot be had, for the given cause.
func (s *store) keepConversion(c conversion, cause error) location {
	if !s.isCurrent(c) {
		s.noticeFallback(cause)
	}
	return location{path: c.path}
}

func (s *store) noticeFallback(cause error) {
	s.Notice(fmt.Sprintf("using an earlier conversion of %s, since a new one cannot be made now: %v",
		s.name(), cause))
}

// locateNewest looks only at the source itself, and not at the cache.
func (s *store) locateNewest(ctx context.Context, want selector) (location, error) {
	if s.isFolder() {
		return s.locateInFolder(want)
	}
	l, err := s.list(ctx)
	if err != nil {
		return location{}, err
	}
	return s.locateInListing(l, want)
}

func (s *store) locateInFolder(want selector) (location, error) {
	if _, err := os.ReadDir(s.source); err != nil {
		return location{}, err
	}
	names := fileNames(s.source)
	size := func(name string) int64 { return fileSize(filepath.Join(s.source, name)) }
	model, err := s.chooseAmong(names, want.withMTPAs(smallestMTP(modelsAmong(names), size)))
	switch {
	case err != nil:
		return location{}, err
	case model == "":
		return s.safetensorsIn(s.source, want)
	}
	return location{path: filepath.Join(s.source, model)}, nil
}

func (s *store) locateInListing(l *listing, want selector) (location, error) {
	model, err := s.chooseAmong(l.names(), want.withMTPAs(l.smallestMTP(want)))
	if err != nil || model != "" {
		return location{listing: l, model: model}, err
	}
	kind, err := s.conversionType(want)
	return location{listing: l, kind: kind}, err
}

// safetensorsIn returns the conversion of the safetensors in dir if there is a current one, else dir.
func (s *store) safetensorsIn(dir string, want selector) (location, error) {
	kind, err := s.conversionType(want)
	if err != nil {
		return location{}, err
	}
	c := s.conversionOf(dir, kind)
	switch {
	case !c.isWhole():
		return location{dir: dir, kind: kind}, nil
	case !s.isCurrent(c):
		return location{dir: dir, kind: kind, fallback: c.path}, nil
	}
	return location{path: c.path}, nil
}

// newestSafetensors returns a folder with all that a conversion reads: the source itself, the hub's current
// snapshot, or else one from the cache.
func (s *store) newestSafetensors(ctx context.Context) (string, error) {
	if s.isFolder() {
		return s.source, nil
	}
	l, err := s.list(ctx)
	if err != nil {
		if dir, ok := s.cachedSafetensors(); ok && ctx.Err() == nil {
			return dir, nil
		}
		return "", err
	}
	if !hasSafetensors(l.names()) {
		return "", fmt.Errorf("%s has no %s to convert", s.name(), convert.WeightsFile)
	}
	return s.fetchSafetensors(ctx, l)
}
