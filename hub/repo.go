package hub

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"prism/internal/convert"
)

// resolve uses the cache if it settles what the tag means, else the hub, else the best that the cache has.
func (s *store) resolve(ctx context.Context, tag string) (string, error) {
	r := readRecord(s.own)
	known := r.Models
	if known == nil && tag != "" {
		known = s.cachedModels()
	}
	if path, ok := s.cached(known, tag); ok {
		return path, nil
	}
	// Any other conversion was made without the hub, and may lack what a file that was not cached would have added.
	conversion, converted := s.findConversion(tag)
	if converted && len(known) == 0 && filepath.Base(filepath.Dir(conversion)) == r.Fetched {
		return conversion, nil
	}
	l, err := s.list(ctx)
	if err == nil {
		return s.pullFrom(ctx, l, tag)
	}
	if ctx.Err() != nil {
		return "", err
	}
	if path, ok := s.cached(s.cachedModels(), tag); ok {
		return path, nil
	}
	if dir, ok := s.cachedSafetensors(); ok {
		return s.convertOnce(ctx, dir, tag)
	}
	if converted {
		return conversion, nil
	}
	return "", err
}

func (s *store) cachedModels() []string {
	var names []string
	for _, f := range s.shared.files() {
		names = append(names, f.name)
	}
	slices.Sort(names)
	return modelFiles(slices.Compact(names))
}

// cached finds the file that tag picks from models.
func (s *store) cached(models []string, tag string) (string, bool) {
	name, err := choose(s.source, models, tag)
	if err != nil {
		return "", false
	}
	return s.shared.find(name)
}

func (s *store) pull(ctx context.Context, tag string) (string, error) {
	l, err := s.list(ctx)
	if err != nil {
		return "", err
	}
	return s.pullFrom(ctx, l, tag)
}

func (s *store) pullFrom(ctx context.Context, l *listing, tag string) (string, error) {
	models := modelFiles(l.names())
	if len(models) > 0 {
		name, err := choose(s.source, models, tag)
		if err != nil {
			return "", err
		}
		return s.update(ctx, l, func() (string, error) { return s.fetch(ctx, l, name) })
	}
	if err := checkConvertible(s.source, l.names()); err != nil {
		return "", err
	}
	if _, err := conversionType(tag); err != nil {
		return "", fmt.Errorf("%s has only safetensors weights: %w", s.source, err)
	}
	dir, err := s.update(ctx, l, func() (string, error) { return s.fetchSafetensors(ctx, l) })
	if err != nil {
		return "", err
	}
	return s.convertOnce(ctx, dir, tag)
}

// update runs fetch under the lock, and if it succeeds makes the listing the current one.
func (s *store) update(ctx context.Context, l *listing, fetch func() (string, error)) (string, error) {
	unlock, err := s.lock(ctx)
	if err != nil {
		return "", err
	}
	defer unlock()
	path, err := fetch()
	if err != nil {
		return "", err
	}
	ref := s.shared.join("refs", "main")
	if current, _ := os.ReadFile(ref); string(current) != l.commit {
		if err := writeFile(ref, []byte(l.commit)); err != nil {
			return "", err
		}
	}
	return path, s.updateRecord(func(r *record) { r.Models = modelFiles(l.names()) })
}

// safetensors returns a snapshot with all that a conversion reads: the hub's current one, else one from the cache.
func (s *store) safetensors(ctx context.Context) (string, error) {
	l, err := s.list(ctx)
	if err != nil {
		if dir, ok := s.cachedSafetensors(); ok && ctx.Err() == nil {
			return dir, nil
		}
		return "", err
	}
	if !hasSafetensors(l.names()) {
		return "", fmt.Errorf("%s has no %s to convert", s.source, convert.WeightsFile)
	}
	return s.update(ctx, l, func() (string, error) { return s.fetchSafetensors(ctx, l) })
}

// fetchSafetensors gets the small files first: they may show that the weights are of no use.
func (s *store) fetchSafetensors(ctx context.Context, l *listing) (string, error) {
	_, single := l.files[convert.WeightsFile]
	for _, name := range convert.SettingsFiles() {
		if _, ok := l.files[name]; !ok || (single && name == convert.IndexFile) {
			continue
		}
		if _, err := s.fetch(ctx, l, name); err != nil {
			return "", err
		}
	}
	dir := s.shared.join("snapshots", l.commit)
	weights, err := convert.WeightFiles(dir)
	if err != nil {
		return "", fmt.Errorf("cannot convert %s: %w", s.source, err)
	}
	for _, name := range weights {
		if _, err := s.fetch(ctx, l, name); err != nil {
			return "", err
		}
	}
	return dir, s.updateRecord(func(r *record) { r.Fetched = fingerprint(dir) })
}

// cachedSafetensors passes over a snapshot that lacks the tokenizer's settings, unless the repository is known to have none.
func (s *store) cachedSafetensors() (string, bool) {
	for _, f := range s.shared.files() {
		if f.name != convert.ConfigFile {
			continue
		}
		dir := filepath.Dir(f.path)
		missing := func(name string) bool {
			_, err := os.Stat(filepath.Join(dir, name))
			return err != nil
		}
		if missing(convert.TokenizerConfigFile) && fingerprint(dir) != readRecord(s.own).Fetched {
			continue
		}
		if weights, err := convert.WeightFiles(dir); err == nil && !slices.ContainsFunc(weights, missing) {
			return dir, true
		}
	}
	return "", false
}
