package encoder

import (
	"errors"
	"math"
	"slices"

	"prism/gguf"
)

// panelWidth is the most columns whose correlations are used together.
// It makes the time and memory for a row linear in its length.
const panelWidth = 768

// Metric prices the error e of a row as eᵀ·C·e, where C is the covariance of the matrix's inputs. C is held
// in factored form: the price is Σ importance·(e + feedback·earlier errors)², taking each panel's columns in
// its order.
type Metric struct {
	importance []float32
	panels     []panel
}

type panel struct {
	order []int
	// feedback holds, for each column in order, a coefficient for every earlier one. Empty means all zero.
	feedback []float32
}

// Uniform returns the metric for inputs of which nothing is known: plain squared error.
func Uniform(width int) *Metric {
	m := &Metric{importance: slices.Repeat([]float32{1}, width)}
	for start := 0; start < width; start += panelWidth {
		m.panels = append(m.panels, panel{order: sequence(start, min(start+panelWidth, width))})
	}
	return m
}

func sequence(from, to int) []int {
	s := make([]int, to-from)
	for i := range s {
		s[i] = from + i
	}
	return s
}

// PackedMetric is a Metric at half the size, for keeping. For each panel it has the order as 16-bit indices,
// the importances as F32 and the feedback as F16.
type PackedMetric []byte

// columnBytes is a column's index and its importance.
const columnBytes = 2 + 4

// PackedSize returns the length of a PackedMetric for rows of the given width.
func PackedSize(width int) int {
	coefficients := width/panelWidth*triangle(panelWidth) + triangle(width%panelWidth)
	return columnBytes*width + 2*coefficients
}

// triangle counts the entries below the diagonal of an n×n matrix.
func triangle(n int) int { return n * (n - 1) / 2 }

func appendPanel(packed PackedMetric, order []int, importance, feedback []float32) PackedMetric {
	for _, column := range order {
		packed = le.AppendUint16(packed, uint16(column))
	}
	for _, v := range importance {
		packed = le.AppendUint32(packed, math.Float32bits(v))
	}
	for _, v := range feedback {
		h, _ := toHalf(v)
		packed = le.AppendUint16(packed, h)
	}
	return packed
}

var errDamaged = errors.New("the activation statistics are damaged")

// Unpack checks and expands a metric for rows of the given width. A nil one is Uniform.
func (packed PackedMetric) Unpack(width int) (*Metric, error) {
	m := Uniform(width)
	if packed == nil {
		return m, nil
	}
	if len(packed) != PackedSize(width) {
		return nil, errDamaged
	}
	for i := range m.panels {
		p := &m.panels[i]
		start := i * panelWidth
		n := len(p.order)
		seen := make([]bool, n)
		for j := range p.order {
			column := int(le.Uint16(packed[2*j:]))
			importance := math.Float32frombits(le.Uint32(packed[2*n+4*j:]))
			plausible := importance >= minImportance && importance <= maxImportance // not NaN
			if column >= n || seen[column] || !plausible {
				return nil, errDamaged
			}
			seen[column] = true
			p.order[j] = start + column
			m.importance[start+column] = importance
		}
		p.feedback = make([]float32, triangle(n))
		gguf.Decode(gguf.F16, p.feedback, packed[columnBytes*n:])
		if !inRange(p.feedback) {
			return nil, errDamaged
		}
		packed = packed[columnBytes*n+2*triangle(n):]
	}
	return m, nil
}

func inRange(values []float32) bool {
	outside := func(v float32) bool { return !(math.Abs(float64(v)) <= maxWeight) } // NaN too
	return !slices.ContainsFunc(values, outside)
}
