package hub

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"prism/gguf"
	"prism/internal/convert"
)

func (s *store) resolveFolder(ctx context.Context, tag string) (string, error) {
	if _, err := os.ReadDir(s.source); err != nil {
		return "", err
	}
	names := fileNames(s.source)
	if models := modelFiles(names); len(models) > 0 {
		name, err := choose(s.source, models, tag)
		if err != nil {
			return "", err
		}
		return filepath.Join(s.source, name), nil
	}
	if err := checkConvertible(s.source, names); err != nil {
		return "", err
	}
	return s.convertOnce(ctx, s.source, tag)
}

func hasSafetensors(names []string) bool {
	return slices.Contains(names, convert.WeightsFile) || slices.Contains(names, convert.IndexFile)
}

// checkConvertible explains what is wrong with a source that has no model file, unless it has safetensors weights.
func checkConvertible(source string, names []string) error {
	switch {
	case hasSafetensors(names):
		return nil
	case slices.ContainsFunc(names, splitPattern.MatchString):
		return fmt.Errorf("%w: %s has only GGUF files in several parts; join one with llama-gguf-split --merge", ErrNotFound, source)
	}
	return fmt.Errorf("%w: %s has neither a GGUF model nor %s", ErrNotFound, source, convert.WeightsFile)
}

// convertOnce returns the cached conversion of the model in dir, making it if the model is new or has changed.
// Conversions are kept as VERSION/NAME-TYPE.gguf in the store's own folder.
func (s *store) convertOnce(ctx context.Context, dir, tag string) (string, error) {
	kind, err := conversionType(tag)
	if err != nil {
		return "", err
	}
	path := filepath.Join(s.own, fingerprint(dir), fmt.Sprintf("%s-%v.gguf", baseName(s.source), kind))
	if usable(path) {
		return path, nil
	}
	unlock, err := s.lock(ctx)
	if err != nil {
		return "", err
	}
	defer unlock()
	if usable(path) {
		return path, nil
	}
	if err := s.updateRecord(func(*record) {}); err != nil {
		return "", err
	}
	s.removeConversions(func(path string) bool { return !isGGUF(path) })
	if err := os.MkdirAll(filepath.Dir(path), s.conversionPermissions()); err != nil {
		return "", err
	}
	if err := s.convert(ctx, dir, path, kind); err != nil {
		return "", err
	}
	s.removeConversions(func(other string) bool { return filepath.Dir(other) != filepath.Dir(path) })
	return path, nil
}

// removeConversions needs the store's lock.
func (s *store) removeConversions(unwanted func(path string) bool) {
	for _, path := range s.conversions() {
		if unwanted(path) {
			_ = os.Remove(path)
		}
	}
	removeEmpty(s.own)
}

// conversionPermissions keeps the conversion of a folder from other users, who may not be allowed to read the folder.
func (s *store) conversionPermissions() fs.FileMode {
	if s.isFolder() {
		return 0o700
	}
	return 0o777
}

func (s *store) convert(ctx context.Context, dir, out string, kind gguf.Type) error {
	name := baseName(s.source)
	return convert.Convert(ctx, dir, out, kind, convert.Options{
		Name:     name,
		Progress: func(done, total int64) { s.Progress(Progress{Converting, name, done, total}) },
	})
}

// usable reports whether a conversion exists and is whole.
func usable(path string) bool {
	f, err := gguf.Open(path)
	return err == nil && f.Close() == nil
}

// fingerprint changes when a file that conversion reads does.
func fingerprint(dir string) string {
	var text strings.Builder
	for _, name := range fileNames(dir) {
		info, err := os.Stat(filepath.Join(dir, name))
		if err == nil && (strings.HasSuffix(name, ".safetensors") || slices.Contains(convert.SettingsFiles(), name)) {
			fmt.Fprintln(&text, name, info.Size(), info.ModTime().UnixNano())
		}
	}
	return shortHash(text.String())
}

// conversions includes the temporary file of one that is under way or was killed.
func (s *store) conversions() []string {
	names, _ := fs.Glob(os.DirFS(s.own), "*/*")
	for i, name := range names {
		names[i] = filepath.Join(s.own, name)
	}
	return names
}

// findConversion does not need the safetensors files, which the user may have removed.
func (s *store) findConversion(tag string) (string, bool) {
	kind, err := conversionType(tag)
	for _, path := range s.conversions() {
		if err == nil && isGGUF(path) && tagOf(filepath.Base(path)) == kind.String() && usable(path) {
			return path, true
		}
	}
	return "", false
}
