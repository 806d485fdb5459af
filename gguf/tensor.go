package gguf

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// Tensor describes one tensor of a file.
type Tensor struct {
	Name string
	Type Type
	// Shape has the fastest dimension first: a matrix [K, N] is N rows of K weights.
	Shape []int
	// Offset is where the data begins, from the start of the file. Write ignores it.
	Offset int64
}

// Columns returns the number of weights in a row.
func (t Tensor) Columns() int { return t.Shape[0] }

// Rows returns the product of all dimensions but the first.
func (t Tensor) Rows() int {
	rows := 1
	for _, n := range t.Shape[1:] {
		rows *= n
	}
	return rows
}

// Weights returns the number of weights.
func (t Tensor) Weights() int { return t.Rows() * t.Columns() }

// RowBytes returns the size of one row.
func (t Tensor) RowBytes() int { return t.Type.RowBytes(t.Columns()) }

// Size returns the size of the data, without padding.
func (t Tensor) Size() int64 { return int64(t.Rows()) * int64(t.RowBytes()) }

// check establishes that the methods above are meaningful and cannot overflow.
func (t Tensor) check() error {
	if len(t.Name) > maxNameBytes {
		return fmt.Errorf("tensor name %.40q is longer than %d bytes", t.Name, maxNameBytes)
	}
	if t.Type.BlockWeights() == 0 {
		return fmt.Errorf("%w: %q is stored as %v; use another quantization of this model, such as Q8_0 or Q4_K_M",
			ErrUnsupportedType, t.Name, t.Type)
	}
	if len(t.Shape) < 1 || len(t.Shape) > maxRank {
		return fmt.Errorf("tensor %q has %d dimensions, not 1 to %d", t.Name, len(t.Shape), maxRank)
	}
	weights := 1
	for _, n := range t.Shape {
		if n < 1 || n > maxWeights/weights {
			return fmt.Errorf("tensor %q has the impossible shape %v", t.Name, t.Shape)
		}
		weights *= n
	}
	if t.Columns()%t.Type.BlockWeights() != 0 {
		return fmt.Errorf("tensor %q has rows of %d weights, which is not a whole number of %v blocks", t.Name, t.Columns(), t.Type)
	}
	return nil
}

// indexTensors checks each tensor and maps names to positions.
func indexTensors(tensors []Tensor) (map[string]int, error) {
	index := make(map[string]int, len(tensors))
	for i, t := range tensors {
		if err := t.check(); err != nil {
			return nil, err
		}
		if _, ok := index[t.Name]; ok {
			return nil, fmt.Errorf("tensor %q appears twice", t.Name)
		}
		index[t.Name] = i
	}
	return index, nil
}

// An extent is a tensor and the room it has before the next tensor or the end of the file.
type extent struct {
	*Tensor
	room int64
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
		sorted[i].room, end = end-sorted[i].Offset, sorted[i].Offset
	}
	return sorted
}

// fillsRoom reports whether all tensors with id 42, read as layout, take the room they have, padding aside.
// A shortfall in the last tensor passes: it is reported later, as a file cut short.
func fillsRoom(sorted []extent, layout Type, alignment int64) bool {
	for i, e := range sorted {
		if e.Type != Q2_0 {
			continue
		}
		padded := alignUp(Tensor{Type: layout, Shape: e.Shape}.Size(), alignment)
		cutShort := i == len(sorted)-1 && e.room < padded
		if e.Columns()%layout.BlockWeights() != 0 || (e.room != padded && !cutShort) {
			return false
		}
	}
	return true
}

// settleQ2 decides whether id 42 means Q2_0 or its earlier group-128 form, which only the extents can tell,
// and retypes tensors of the earlier form as PQ2_0.
func settleQ2(sorted []extent, alignment int64) (legacy bool, err error) {
	modern := fillsRoom(sorted, Q2_0, alignment)
	if modern && !slices.ContainsFunc(sorted, func(e extent) bool { return e.Type == Q2_0 && e.room < e.Size() }) {
		return false, nil
	}
	if !fillsRoom(sorted, PQ2_0, alignment) {
		if modern {
			return false, nil
		}
		return false, errors.New("its Q2_0 tensors have the size of neither the group-64 nor the group-128 layout; download the file again")
	}
	for _, e := range sorted {
		if e.Type == Q2_0 {
			e.Type = PQ2_0
		}
	}
	return true, nil
}

// checkExtents refuses data past the end of the file, and shared data, with which a small file could pose as a huge model.
func checkExtents(sorted []extent, fileSize int64) error {
	if len(sorted) == 0 {
		return nil
	}
	if last := sorted[len(sorted)-1]; last.Size() > last.room {
		return fmt.Errorf("%w: it has %d of %d bytes; download it again", ErrTruncated, fileSize, last.Offset+last.Size())
	}
	for _, e := range sorted {
		if e.Size() > e.room {
			return fmt.Errorf("tensor %q overlaps the next tensor", e.Name)
		}
	}
	return nil
}
