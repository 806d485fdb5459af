package gguf

import (
	"cmp"
	"fmt"
	"slices"
)

// An extent is a tensor and the room it has before the next tensor or the end of the file.
type extent struct {
	*Tensor
	room int64
}

// locateData makes the tensors' offsets absolute and checks them against each other and the file's size.
func (f *File) locateData(headerEnd int64) error {
	alignment, err := f.Metadata.alignment()
	if err != nil {
		return err
	}
	dataStart := alignUp(headerEnd, alignment)
	f.HeaderSize = min(dataStart, f.Size) // A file without tensors need not be padded.
	for i, t := range f.Tensors {
		if t.Offset%alignment != 0 {
			return fmt.Errorf("tensor %q is not aligned to %d bytes", t.Name, alignment)
		}
		f.Tensors[i].Offset += dataStart
	}
	sorted := extents(f.Tensors, f.Size)
	f.LegacyQ2, err = settleQ2(sorted, alignment)
	if err != nil {
		return err
	}
	return checkExtents(sorted, f.Size)
}

// extents sorts the tensors by offset.
func extents(tensors []Tensor, fileSize int64) []extent {
	sorted := make([]extent, len(tensors))
	for i := range tensors {
		sorted[i].Tensor = &tensors[i]
	}
	slices.SortFunc(sorted, func(a, b extent) int { return cmp.Compare(a.Offset, b.Offset) })
	end := fileSize
	for i := len(sorted) - 1; i >= 0; i-- {
		sorted[i].room = end - sorted[i].Offset
		end = sorted[i].Offset
	}
	return sorted
}

// checkExtents refuses data past the end of the file, and shared data, with which a small file could pose as
// a huge model.
func checkExtents(sorted []extent, fileSize int64) error {
	if len(sorted) == 0 {
		return nil
	}
	if last := sorted[len(sorted)-1]; last.storedSize() > last.room {
		wholeSize := last.Offset + last.storedSize()
		return fmt.Errorf("%w: it has %d of %d bytes; download it again", ErrTruncated, fileSize, wholeSize)
	}
	for _, e := range sorted {
		if e.storedSize() > e.room {
			return fmt.Errorf("tensor %q overlaps the next tensor", e.Name)
		}
	}
	return nil
}
