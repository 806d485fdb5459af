package encoder

import (
	"cmp"
	"errors"
	"math"
	"slices"
)

const (
	// Importances are relative to the median input's mean square, and kept in a range where float32 sums are
	// safe.
	minImportance = 1e-3
	maxImportance = 1e9
	// batchRows inputs are added at a time: a panel of them fits in the L2 cache.
	batchRows = 256
)

// Covariance accumulates the second moments of a matrix's inputs, within each panel of columns.
type Covariance struct {
	width, rows int
	panels      [][]float32 // lower triangles with their diagonals, row by row
}

// NewCovariance returns an empty Covariance for inputs of the given width.
func NewCovariance(width int) *Covariance {
	c := &Covariance{width: width}
	for start := 0; start < width; start += panelWidth {
		c.panels = append(c.panels, make([]float32, triangle(min(panelWidth, width-start)+1)))
	}
	return c
}

// Add takes any number of inputs, one after the other. It returns the work as jobs that may run side by side.
func (c *Covariance) Add(inputs []float32) (jobs []func()) {
	c.rows += len(inputs) / c.width
	for p := range c.panels {
		jobs = append(jobs, func() { c.addPanel(p, inputs) })
	}
	return jobs
}

func (c *Covariance) addPanel(p int, inputs []float32) {
	n := min(panelWidth, c.width-p*panelWidth)
	columns := make([]float32, n*batchRows) // a batch transposed, so that each moment is one dot product
	for batch := range slices.Chunk(inputs, batchRows*c.width) {
		rows := len(batch) / c.width
		for i := range n {
			column := columns[i*rows:][:rows]
			sums := c.panels[p][triangle(i+1):]
			for r := range column {
				column[r] = batch[r*c.width+p*panelWidth+i]
			}
			for j := range i + 1 {
				sums[j] += blas.Sdot(rows, column, 1, columns[j*rows:], 1)
			}
		}
	}
}

// Metric factors the covariance. Correlations are trusted less the fewer inputs they rest on. Floor is added
// to every column's importance, as a share of the median's: it is the price of error in directions the text
// never used.
func (c *Covariance) Metric(floor float64) (PackedMetric, error) {
	squares := make([]float64, c.width)
	for i := range squares {
		squares[i] = moment(c.panels[i/panelWidth], i%panelWidth, i%panelWidth)
	}
	largest := slices.Max(squares)
	if math.IsNaN(largest) || math.IsInf(largest, 0) {
		return nil, errors.New("the activations are not finite")
	}
	median := max(slices.Sorted(slices.Values(squares))[c.width/2], largest/maxImportance, 1e-30)
	packed := make(PackedMetric, 0, PackedSize(c.width))
	for p, sums := range c.panels {
		own := squares[p*panelWidth:][:min(panelWidth, c.width-p*panelWidth)]
		// The columns that matter most are rounded first, while many others can still make up for them.
		order := sequence(0, len(own))
		slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(own[b], own[a]) })
		trust := 0.99 * float64(c.rows) / float64(c.rows+len(own))
		importance, feedback := factor(len(order), func(i, j int) float64 {
			if i == j {
				return own[order[i]]/median + floor
			}
			return trust * moment(sums, order[i], order[j]) / median
		})
		packed = appendPanel(packed, order, importance, feedback)
	}
	return packed, nil
}

// moment looks up the summed product of a panel's columns a and b.
func moment(sums []float32, a, b int) float64 {
	row, column := max(a, b), min(a, b)
	return float64(sums[triangle(row+1)+column])
}

// factor writes the symmetric n×n matrix as U·D·Uᵀ, with U unit upper triangular.
// It returns D, and the columns of U without their diagonal.
func factor(n int, at func(i, j int) float64) (diagonal, columns []float32) {
	diagonal = make([]float32, n)
	columns = make([]float32, triangle(n))
	root := make([]float64, n*n) // U·√D, by rows
	for j := n - 1; j >= 0; j-- {
		known := root[j*n+j+1 : j*n+n]
		d := max(at(j, j)-blas.Ddot(len(known), known, 1, known, 1), minImportance)
		diagonal[j] = float32(min(d, maxImportance))
		scale := 1 / math.Sqrt(d)
		for i := range j {
			v := (at(i, j) - blas.Ddot(len(known), root[i*n+j+1:], 1, known, 1)) * scale
			root[i*n+j] = v
			columns[triangle(j)+i] = float32(v * scale)
		}
	}
	return diagonal, columns
}
