package hub

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"prism/gguf"
	"prism/internal/convert"
)

// A conversion is a GGUF file made from safetensors, or the temporary file of one that is under way or was
// killed. It lies in its store's own folder as FINGERPRINT[@REVISION]/NAME-TYPE.gguf. A newer converter
// replaces it in place, so a path that a user has noted stays valid as long as the safetensors do.
type conversion struct {
	path        string
	fingerprint string // of the safetensors
	revision    string
	kind        gguf.Type
}

// key names the conversion in the record.
func (c conversion) key() string {
	return path.Join(filepath.Base(filepath.Dir(c.path)), filepath.Base(c.path))
}

func (c conversion) isProjector() bool { return strings.HasSuffix(c.path, projectorSuffix) }

func (c conversion) isWhole() bool {
	_, whole := c.architecture()
	return whole
}

func (c conversion) architecture() (name string, whole bool) {
	f, err := gguf.Open(c.path)
	if err != nil {
		return "", false
	}
	name, _ = f.Metadata["general.architecture"].(string)
	return name, f.Close() == nil
}

// converterVersion is a variable so that tests can play a later release.
var converterVersion = convert.Version

// isCurrent accepts a later converter's work too, so that two installed versions do not undo each other's.
func (s *store) isCurrent(c conversion) bool {
	const unrecorded = 1 // the first converter, whose release kept no versions
	return cmp.Or(readRecord(s.own).Converters[c.key()], unrecorded) >= converterVersion
}

// conversionOf says where the conversion of the safetensors in dir belongs.
func (s *store) conversionOf(dir string, kind gguf.Type) conversion {
	kind = convert.TypeFor(dir, kind)
	c := conversion{fingerprint: fingerprint(dir), revision: s.revision, kind: kind}
	folder := c.fingerprint
	if s.revision != "" {
		folder += "@" + url.PathEscape(s.revision)
	}
	c.path = filepath.Join(s.own, folder, fmt.Sprintf("%s-%v.gguf", baseName(s.source), kind))
	return c
}

// allConversions lists those of every revision, without their kinds.
func (s *store) allConversions() []conversion {
	names, _ := fs.Glob(os.DirFS(s.own), "*/*")
	conversions := make([]conversion, len(names))
	for i, name := range names {
		hash, escapedRevision, _ := strings.Cut(path.Dir(name), "@")
		revision, _ := url.PathUnescape(escapedRevision)
		conversions[i] = conversion{path: filepath.Join(s.own, name), fingerprint: hash, revision: revision}
	}
	return conversions
}

func (s *store) conversions() []conversion {
	return slices.DeleteFunc(s.allConversions(), func(c conversion) bool { return c.revision != s.revision })
}

// findConversion does not need the safetensors files, which the user may have removed.
func (s *store) findConversion(want selector) (conversion, bool) {
	kind, err := s.conversionType(want)
	if err != nil || !want.allowsSafetensors() {
		return conversion{}, false
	}
	for _, c := range s.conversions() {
		architecture, whole := c.architecture()
		c.kind = kind
		if kind == convert.DefaultType {
			c.kind = convert.DefaultFor(architecture)
		}
		if whole && strings.HasSuffix(c.path, fmt.Sprintf("-%v.gguf", c.kind)) {
			return c, true
		}
	}
	return conversion{}, false
}

// conversionType reads a tag on a model that has only safetensors weights.
func (s *store) conversionType(want selector) (gguf.Type, error) {
	kind, err := convert.ParseType(want.tag)
	if err != nil {
		return 0, fmt.Errorf("%s has only safetensors weights: %w", s.name(), err)
	}
	return kind, nil
}

// convertOnce returns the cached conversion of the model in dir. It makes that if the model is new or has
// changed, or the converter has. A failure leaves earlier conversions as they were.
func (s *store) convertOnce(ctx context.Context, dir string, kind gguf.Type) (string, error) {
	return s.makeOnce(ctx, s.conversionOf(dir, kind), dir, convert.Convert)
}

// A converter writes one file from the safetensors in dir.
type converter func(ctx context.Context, dir, out string, kind gguf.Type, options convert.Options) error

func (s *store) makeOnce(ctx context.Context, c conversion, dir string, write converter) (string, error) {
	unlock, err := s.lock(ctx)
	if err != nil {
		return "", err
	}
	defer unlock()
	if s.isCurrent(c) && c.isWhole() {
		return c.path, nil
	}
	// This clears what killed conversions left, and writes the record by which List finds this one.
	if err := s.removeConversions(func(other conversion) bool { return !isGGUF(other.path) }); err != nil {
		return "", err
	}
	if err := os.MkdirAll(filepath.Dir(c.path), s.conversionPermissions()); err != nil {
		return "", err
	}
	if err := write(ctx, dir, c.path, c.kind, s.convertOptions()); err != nil {
		return "", err
	}
	if err := s.updateRecord(func(r *record) { r.Converters[c.key()] = converterVersion }); err != nil {
		return "", err
	}
	// A projector spares the models: its caller may have the path of one, and is yet to open it.
	return c.path, s.removeConversions(func(other conversion) bool {
		return other.fingerprint != c.fingerprint && (other.isProjector() || !c.isProjector())
	})
}

// removeConversions needs the store's lock.
func (s *store) removeConversions(unwanted func(conversion) bool) error {
	for _, c := range s.conversions() {
		if unwanted(c) {
			_ = os.Remove(c.path) // Windows refuses while it is open. List still shows it.
		}
	}
	removeEmpty(s.own)
	return s.updateRecord(s.forgetRemovedConversions)
}

func (s *store) forgetRemovedConversions(r *record) {
	maps.DeleteFunc(r.Converters, func(key string, _ int) bool { return !hasFiles(s.own, key) })
}

// conversionPermissions keeps the conversion of a folder from other users, who may not be allowed to read the
// folder.
func (s *store) conversionPermissions() fs.FileMode {
	if s.isFolder() {
		return 0o700
	}
	return 0o777
}

func (s *store) convertOptions() convert.Options {
	name := baseName(s.source)
	return convert.Options{
		Name: name,
		Progress: func(done, total int64) {
			s.Progress(Progress{Action: Converting, Name: name, Done: done, Total: total})
		},
	}
}

func isSafetensors(name string) bool { return strings.HasSuffix(name, ".safetensors") }

func hasSafetensors(names []string) bool {
	return slices.Contains(names, convert.WeightsFile) || slices.Contains(names, convert.IndexFile)
}

// settingsAmong returns the files besides the weights that a conversion reads.
func settingsAmong(names []string) []string {
	return slices.DeleteFunc(convert.SettingsFiles(), func(name string) bool {
		unusedIndex := name == convert.IndexFile && slices.Contains(names, convert.WeightsFile)
		return unusedIndex || !slices.Contains(names, name)
	})
}

// fingerprint changes when a file that conversion reads does.
func fingerprint(dir string) string {
	var text strings.Builder
	names := slices.DeleteFunc(fileNames(dir), func(name string) bool { return !isSafetensors(name) })
	names = append(names, convert.SettingsFiles()...)
	slices.Sort(names)
	for _, name := range names {
		if info, err := os.Stat(filepath.Join(dir, name)); err == nil {
			fmt.Fprintln(&text, name, info.Size(), info.ModTime().UnixNano())
		}
	}
	return shortHash(text.String())
}
