package gguf

import "fmt"

// Tensor describes one tensor of a file.
type Tensor struct {
	Name string
	Type Type
	// Shape has the fastest dimension first: a matrix [K, N] is N rows of K weights.
	Shape []int
	// Offset is where the data begins, from the start of the file or of its first part. Write ignores it.
	Offset int64

	fromI2S bool // the file has it as I2_S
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
		const advice = "use another quantization of this model, such as Q8_0 or Q4_K_M"
		return fmt.Errorf("%w: %q is stored as %v; %s", ErrUnsupportedType, t.Name, t.Type, advice)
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
		return fmt.Errorf("tensor %q has rows of %d weights, which is not a whole number of %v blocks",
			t.Name, t.Columns(), t.Type)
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
