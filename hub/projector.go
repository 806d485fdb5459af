package hub

// This file finds the vision projector that belongs to a model.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"prism/gguf"
	"prism/internal/convert"
)

// ErrNoProjector is wrapped by errors about a model for which no vision projector can be found.
var ErrNoProjector = errors.New("no vision projector was found")

// CachedProjector returns the path of the model's vision projector if that is on this machine already: beside
// the model's file, or in the cache. Otherwise it returns "".
func CachedProjector(name string, options Options) string {
	ref, s, err := openName(name, options)
	switch {
	case err != nil:
		return ""
	case ref.file != "":
		return projectorBeside(ref.file)
	}
	return s.cachedProjector(ref.selector)
}

// ResolveProjector is like [Resolve] for the model's vision projector. It prefers Q8_0, which is the
// smallest, and downloads from the commit that the cached model is at. For a model in safetensors, it
// converts one.
func ResolveProjector(ctx context.Context, name string, options Options) (string, error) {
	if path := CachedProjector(name, options); path != "" {
		return path, nil
	}
	return PullProjector(ctx, name, options)
}

// PullProjector is like [ResolveProjector], but checks a cached file against the hub's hash. After [Pull], it
// gets the current one.
func PullProjector(ctx context.Context, name string, options Options) (string, error) {
	ref, s, err := openName(name, options)
	if err != nil {
		return "", err
	}
	var path string
	switch {
	case ref.file != "":
		path = projectorBeside(ref.file)
	case s.isFolder():
		path, err = s.projectorOfFolder(ctx, ref.selector)
	default:
		path, err = s.fetchProjector(ctx, ref.selector)
	}
	if path == "" && (err == nil || errors.Is(err, convert.ErrNoVision)) {
		return "", fmt.Errorf("%w for %s", ErrNoProjector, name)
	}
	return path, err
}

func (s *store) cachedProjector(want selector) string {
	if s.isFolder() {
		at, _ := s.locateInFolder(want)
		return projectorBeside(at.path) // which may be a conversion
	}
	model, _ := choose(s.source, want.filter(modelsAmong(s.view().Models)), want.tag)
	for _, snap := range s.snapshots() {
		var names []string
		for _, f := range snap.files {
			names = append(names, f.name)
		}
		if name := chooseProjector(slices.Concat(names, s.view().Models), model); name != "" {
			return filepath.Join(snap.dir, name)
		}
	}
	converted, _ := s.findConversion(want)
	return projectorBeside(converted.path)
}

func (s *store) projectorOfFolder(ctx context.Context, want selector) (string, error) {
	model, err := s.chooseAmong(fileNames(s.source), want)
	if err != nil || model != "" {
		return projectorBeside(filepath.Join(s.source, model)), err
	}
	return s.convertProjector(ctx, s.source, want)
}

func (s *store) fetchProjector(ctx context.Context, want selector) (string, error) {
	l, err := s.listAt(ctx, cmp.Or(s.repo.commit(s.refName()), s.refName()))
	if err != nil {
		return "", err
	}
	model, err := s.chooseAmong(l.names(), want)
	if err != nil {
		return "", err
	}
	if model == "" {
		dir, err := s.fetchSafetensors(ctx, l)
		if err != nil {
			return "", err
		}
		return s.convertProjector(ctx, dir, want)
	}
	name := chooseProjector(l.names(), model)
	if name == "" {
		return "", nil
	}
	return s.fetchModel(ctx, l, name)
}

func (s *store) convertProjector(ctx context.Context, dir string, want selector) (string, error) {
	kind, err := s.conversionType(want)
	if err != nil {
		return "", err
	}
	c := s.conversionOf(dir, kind)
	c.path = projectorPathFor(c.path)
	return s.makeOnce(ctx, c, dir, convert.Projector)
}

// convertProjectorBeside adds the projector, if the model has one, to a model that was converted to out. The
// model runs without it, so only an interruption is an error.
func (s *store) convertProjectorBeside(ctx context.Context, dir, out string, kind gguf.Type) error {
	if !isRegular(out) { // a pipe or a device has nothing beside it
		return nil
	}
	path := projectorPathFor(out)
	switch err := convert.Projector(ctx, dir, path, kind, s.convertOptions()); {
	case err == nil:
		s.Notice("wrote the vision projector to " + path)
	case ctx.Err() != nil:
		return err
	case !errors.Is(err, convert.ErrNoVision):
		s.Notice(
			fmt.Sprintf("the model will read text only, since its vision encoder was not converted: %v", err),
		)
	}
	return nil
}

const projectorSuffix = ".mmproj.gguf"

// projectorPathFor names the projector that is converted with a model.
func projectorPathFor(model string) string {
	return strings.TrimSuffix(model, ".gguf") + projectorSuffix
}

// projectorBeside looks in the folder of a model's file.
func projectorBeside(model string) string {
	if model == "" {
		return ""
	}
	if _, err := os.Stat(projectorPathFor(model)); err == nil {
		return projectorPathFor(model)
	}
	dir, file := filepath.Split(model)
	if name := chooseProjector(fileNames(cmp.Or(dir, ".")), file); name != "" {
		return filepath.Join(dir, name)
	}
	return ""
}

var (
	projectorPattern = regexp.MustCompile(`(?i)(^|[-._])mmproj[-._]`)
	// nameFiller is what a file's name has besides that of its model.
	nameFiller = regexp.MustCompile(`(?i)^(mmproj|model|gguf)?$`)
	typeWord   = regexp.MustCompile(`(?i)^((I|T|P|PT)?Q\d_.*|B?FP?(16|32))$`)
)

// How well a projector's name suits a model's, from best to worst.
const (
	namedAlike = iota
	unnamed
	namedOtherwise
)

// chooseProjector picks a model's projector from the files around it, or "". Another model's may fit as well,
// and would make it see wrongly. So one that bears a name must bear this model's, unless all the models there
// are one.
func chooseProjector(names []string, model string) string {
	own := bareName(model)
	isOther := func(name string) bool { return bareName(name) != own }
	hasOthers := slices.ContainsFunc(modelsAmong(names), isOther)
	rank := func(name string) int {
		switch bareName(name) {
		case own:
			return namedAlike
		case "":
			return unnamed
		}
		return namedOtherwise
	}
	var candidates []string
	for _, name := range names {
		isProjector := isGGUF(name) && projectorPattern.MatchString(baseName(name))
		if isProjector && (rank(name) != namedOtherwise || !hasOthers) {
			candidates = append(candidates, modelOf(name))
		}
	}
	if len(candidates) == 0 {
		return ""
	}
	larger := func(name string) int {
		if strings.Contains(strings.ToUpper(baseName(name)), "Q8_0") {
			return 0
		}
		return 1
	}
	best := slices.MinFunc(candidates, func(a, b string) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(larger(a), larger(b)), cmp.Compare(a, b))
	})
	isRival := func(name string) bool { return bareName(name) != bareName(best) }
	if rank(best) == namedOtherwise && slices.ContainsFunc(candidates, isRival) {
		return ""
	}
	return best
}

// bareName returns what a file's name says of its model, up to its type: "bonsai 27b" for both
// Bonsai-27B-Q1_0.gguf and Bonsai-27B-mmproj-Q8_0.gguf.
func bareName(name string) string {
	isSeparator := func(r rune) bool { return r == '-' || r == '.' }
	var words []string
	for _, word := range strings.FieldsFunc(baseName(stemOf(name)), isSeparator) {
		if typeWord.MatchString(word) {
			break
		}
		if !nameFiller.MatchString(word) {
			words = append(words, strings.ToLower(word))
		}
	}
	return strings.Join(words, " ")
}
