package prism

import "fmt"

// Rows is a view of float32 rows, one for each token, optionally split into heads. Like a slice it shares its
// memory with the views made from it, and its methods panic when given a range that it does not hold.
type Rows struct {
	data                                    []float32
	count, stride, heads, headStride, width int
}

// NewRows views the start of data as count rows of width values.
func NewRows(data []float32, count, width int) Rows {
	if count < 0 || width <= 0 || count > len(data)/width {
		panic(fmt.Sprintf("prism: %d values do not hold %d rows of %d", len(data), count, width))
	}
	return Rows{data: data, count: count, stride: width, heads: 1, headStride: width, width: width}
}

// Count returns the number of rows.
func (r Rows) Count() int { return r.count }

// Width returns the number of values in a head, which is the whole row unless [Rows.Heads] split it.
func (r Rows) Width() int { return r.width }

// Row returns row i, from the start of its first head to the end of its last.
func (r Rows) Row(i int) []float32 {
	checkRange(i, i+1, r.count)
	start := i * r.stride
	end := start + (r.heads-1)*r.headStride + r.width
	return r.data[start:end:end]
}

// Slice returns rows from up to, but not including, to.
func (r Rows) Slice(from, to int) Rows {
	checkRange(from, to, r.count)
	r.count = to - from
	if r.count > 0 {
		r.data = r.data[from*r.stride:]
	}
	return r
}

// Columns returns values from up to, but not including, to of each head.
func (r Rows) Columns(from, to int) Rows {
	checkRange(from, to-1, r.width-1) // the range may not be empty
	r.width = to - from
	if r.count > 0 {
		r.data = r.data[from:]
	}
	return r
}

// Heads splits each row into heads of size values.
func (r Rows) Heads(size int) Rows {
	if r.heads != 1 || size <= 0 || r.width%size != 0 {
		panic(fmt.Sprintf("prism: rows of %s do not split into heads of %d", r.shape(), size))
	}
	r.heads = r.width / size
	r.headStride = size
	r.width = size
	return r
}

func checkRange(from, to, length int) {
	if from < 0 || from > to || to > length {
		panic("prism: range outside the rows")
	}
}

// shape is what an operation needs its arguments to agree on.
type shape struct{ count, heads, width int }

func (r Rows) shape() shape { return shape{count: r.count, heads: r.heads, width: r.width} }

// hasShape reports whether r is count rows of width values, not split into heads.
func (r Rows) hasShape(count, width int) bool {
	return r.count == count && r.heads == 1 && r.width == width
}

// holds reports whether rows has count rows from first on. No sum here can overflow.
func holds(rows Rows, first, count int) bool {
	return first >= 0 && count >= 0 && count <= rows.count-first
}

func (s shape) String() string { return fmt.Sprintf("%d×%d×%d", s.count, s.heads, s.width) }
