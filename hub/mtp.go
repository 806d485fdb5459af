package hub

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"prism/gguf"
)

// mtpTag means the smallest of a source's models that has a block for multi-token prediction.
const mtpTag = "mtp"

var mtpPattern = regexp.MustCompile(`(?i)[-._]mtp([-._]|$)`)

func hasMTP(model string) bool { return mtpPattern.MatchString(baseName(stemOf(model))) }

func isSideFile(name string) bool {
	return isGGUF(name) && strings.HasPrefix(strings.ToLower(baseName(name)), "mtp-")
}

func (w selector) wantsMTP() bool { return strings.EqualFold(w.tag, mtpTag) }

// smallestMTP returns the smallest of the models whose names say that they have a block, or "". size is that
// of one file.
func smallestMTP(models []string, size func(name string) int64) string {
	var smallest string
	var smallestBytes int64
	for _, model := range models {
		var bytes int64
		for _, part := range gguf.PartNames(model) {
			bytes += size(part)
		}
		if hasMTP(model) && (smallest == "" || bytes < smallestBytes) {
			smallest = model
			smallestBytes = bytes
		}
	}
	return smallest
}

// withMTPAs replaces the tag mtp with the name of the model that it means, if there is one.
func (w selector) withMTPAs(model string) selector {
	if w.wantsMTP() && model != "" {
		w.tag = model
	}
	return w
}

func (l *listing) smallestMTP(want selector) string {
	models := want.filter(modelsAmong(l.names()))
	return smallestMTP(models, func(name string) int64 { return l.files[name].Size })
}

// ResolveDraft is like [Resolve] for a model's drafter, which may also be an MTP side file. That is named by
// its URL, or by its file name as the tag.
func ResolveDraft(ctx context.Context, name string, options Options) (string, error) {
	ref, s, err := openName(name, options)
	side := cmp.Or(ref.tag, ref.path)
	switch {
	case err != nil || ref.file != "" || !isSideFile(side):
		return Resolve(ctx, name, options)
	case s.isFolder():
		return filepath.Join(s.source, side), nil
	}
	for _, snap := range s.snapshots() {
		for _, f := range snap.files {
			if f.name == side {
				return filepath.Join(snap.dir, side), nil
			}
		}
	}
	l, err := s.list(ctx)
	if err != nil {
		return "", err
	}
	return s.fetchModel(ctx, l, side)
}

// mentionMTP precedes the download of a model, and says if the repository has one that decodes faster.
func (s *store) mentionMTP(l *listing, model string) {
	if other := l.smallestMTP(selector{}); other != "" && isModelFile(model) && !hasMTP(model) {
		s.Notice(fmt.Sprintf("%s also has %s, whose MTP block can make decoding faster; get it as %s:%s",
			s.name(), other, s.name(), mtpTag))
	}
}
