package gguf

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"slices"
	"sort"
	"strconv"
)

// A split model, as llama.cpp's gguf-split writes it, is a row of complete GGUF files that are named
// STEM-00001-of-00003.gguf and so on. Each has some of the tensors, perhaps none, and these keys. Only the
// first has the model's other metadata.
const (
	partIndexKey   = "split.no" // from 0, whereas names count from 1
	partCountKey   = "split.count"
	tensorCountKey = "split.tensors.count" // of all parts together
)

// maxParts bounds the files that one model keeps open.
const maxParts = 4096

// A PartName is the name or path of one file of a split model, taken apart.
type PartName struct {
	Stem string
	// Number runs from 1 to Count.
	Number, Count int
	// Extension is ".gguf", in the name's own letter case.
	Extension string
}

var partNamePattern = regexp.MustCompile(`(?s)^(.*)-(\d{5})-of-(\d{5})((?i:\.gguf))$`)

// ParsePartName reports whether name is that of a part. It does not look at the file.
func ParsePartName(name string) (PartName, bool) {
	match := partNamePattern.FindStringSubmatch(name)
	if match == nil {
		return PartName{}, false
	}
	number, _ := strconv.Atoi(match[2])
	count, _ := strconv.Atoi(match[3])
	if number < 1 || number > count || count > maxParts {
		return PartName{}, false
	}
	return PartName{Stem: match[1], Number: number, Count: count, Extension: match[4]}, true
}

// Sibling returns the name of the same model's part with the given number.
func (p PartName) Sibling(number int) string {
	return fmt.Sprintf("%s-%05d-of-%05d%s", p.Stem, number, p.Count, p.Extension)
}

// PartNames returns the names of all files of the model that name belongs to, in order.
// That is name alone unless it is the name of a part.
func PartNames(name string) []string {
	part, ok := ParsePartName(name)
	if !ok {
		return []string{name}
	}
	names := make([]string, part.Count)
	for i := range names {
		names[i] = part.Sibling(i + 1)
	}
	return names
}

// partCount is 0 for a whole model, also for one that gguf-split has merged, and 1 for a split into one.
func partCount(f *File) int {
	count, _ := GetOr(f.Metadata, partCountKey, 0)
	return count
}

// openSplit opens the siblings of the part that is already open under name, and joins them all.
// It takes that part over, even if it fails.
func openSplit(name string, opened *File, open Opener) (_ *File, err error) {
	model := &File{closers: opened.closers}
	defer func() {
		if err != nil {
			_ = model.Close()
		}
	}()
	count := partCount(opened)
	if count > maxParts {
		return nil, fmt.Errorf("%s: it is one of %d parts of a model; the limit is %d", name, count, maxParts)
	}
	if part, ok := ParsePartName(name); !ok || part.Count != count {
		return nil, fmt.Errorf("%s: it is one of %d parts of a model, which must lie in one folder with "+
			"names like NAME-00001-of-%05d.gguf", name, count, count)
	}
	tensorCount, err := Get[int](opened.Metadata, tensorCountKey)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if tensorCount > maxTensors {
		return nil, fmt.Errorf("%s: it claims %d tensors; the limit is %d", name, tensorCount, maxTensors)
	}

	j := joiner{model: model, partCount: count, tensorCount: tensorCount}
	for i, partName := range PartNames(name) {
		part := opened
		if partName != name {
			part, err = openOne(partName, open)
			if errors.Is(err, fs.ErrNotExist) {
				return nil, fmt.Errorf("part %d of the model's %d is missing; download it too: %w",
					i+1, count, err)
			}
			if err != nil {
				return nil, err
			}
			model.closers = append(model.closers, part.closers...)
		}
		if err := j.add(partName, part); err != nil {
			return nil, fmt.Errorf("%s is not part %d of this model: %w; download all parts again",
				partName, i+1, err)
		}
	}
	if err := j.finish(); err != nil {
		return nil, fmt.Errorf("%s: its parts do not belong together: %w; download them again", name, err)
	}
	return model, nil
}

// A joiner builds a model from its parts, given in order. The format has no checksum that ties parts
// together, so it compares all that there is.
type joiner struct {
	model                  *File
	partCount, tensorCount int
	parts                  joinedReader
}

func (j *joiner) add(name string, part *File) error {
	if err := j.checkKeys(part); err != nil {
		return err
	}
	model := j.model
	if len(model.Tensors)+len(part.Tensors) > j.tensorCount {
		return fmt.Errorf("it takes the model past its %d tensors", j.tensorCount)
	}
	if len(j.parts) == 0 {
		model.Metadata = part.Metadata
		model.HeaderSize = part.HeaderSize
	}
	for _, t := range part.Tensors {
		t.Offset += model.Size
		model.Tensors = append(model.Tensors, t)
	}
	j.parts = append(j.parts, joinedPart{name: name, start: model.Size, source: part.source})
	model.Size += part.Size
	model.LegacyQ2 = model.LegacyQ2 || part.LegacyQ2
	return nil
}

// checkKeys checks that a part describes itself as the next one of this split.
func (j *joiner) checkKeys(part *File) error {
	for _, key := range []struct {
		name string
		want int
	}{
		{partCountKey, j.partCount},
		{partIndexKey, len(j.parts)},
		{tensorCountKey, j.tensorCount},
	} {
		got, err := Get[int](part.Metadata, key.name)
		if err != nil {
			return err
		}
		if got != key.want {
			return fmt.Errorf("its %s is %d, not %d", key.name, got, key.want)
		}
	}
	return nil
}

func (j *joiner) finish() error {
	model := j.model
	if len(model.Tensors) != j.tensorCount {
		return fmt.Errorf("they have %d of %d tensors", len(model.Tensors), j.tensorCount)
	}
	if model.LegacyQ2 && slices.ContainsFunc(model.Tensors, func(t Tensor) bool { return t.Type == Q2_0 }) {
		return errors.New("some have Q2_0 in groups of 64 and some in groups of 128")
	}
	index, err := indexTensors(model.Tensors)
	if err != nil {
		return err
	}
	model.index = index
	model.source = j.parts
	// A file that is written with this metadata must not pass for a part.
	delete(model.Metadata, partIndexKey)
	delete(model.Metadata, partCountKey)
	delete(model.Metadata, tensorCountKey)
	return nil
}

// A joinedReader reads parts as if they were laid end to end. A read stays within one part, as a tensor does.
type joinedReader []joinedPart

type joinedPart struct {
	name   string
	start  int64
	source io.ReaderAt
}

func (r joinedReader) ReadAt(p []byte, offset int64) (int, error) {
	next := sort.Search(len(r), func(i int) bool { return r[i].start > offset })
	part := r[max(next-1, 0)]
	n, err := part.source.ReadAt(p, offset-part.start)
	if err != nil {
		return n, fmt.Errorf("%s: %w", part.name, err)
	}
	return n, nil
}
