package verify

import (
	"bytes"
	"fmt"
	"math"
)

const (
	// unit is the relative error of one float32 operation.
	unit = 0x1p-24
	// flushed covers a few subnormal results, which x86 threads flush to zero.
	flushed = 0x1p-122
)

// operand is a buffer of a problem: rows of heads of values. Each trial lays it out in guarded memory.
type operand struct {
	name                string
	count, heads, width int
	rowGap, headGap     int       // junk before each row and each head
	values              []float32 // at the start; nil for junk
	// An output has a wanted value and a bound on the error at each place. To want NaN is to want any
	// non-finite value, and an infinite bound accepts anything. Inputs, and rows that are not written, must
	// not change.
	want, bound []float64
	written     []bool // for each row
}

// rows makes an operand, half the time as a view into wider rows. A nil fill leaves junk.
func (d *draw) rows(name string, count, heads, width int, fill filler) *operand {
	o := &operand{name: name, count: count, heads: heads, width: width}
	if d.flip() {
		o.rowGap = pick(d, 0, 1, 16)
		o.headGap = pick(d, 0, 3)
	}
	if fill != nil {
		o.values = make([]float32, count*heads*width)
		for head := range count * heads {
			fill(d, head/heads, o.values[head*width:][:width])
		}
	}
	return o
}

// vector makes an operand that is a plain slice.
func (d *draw) vector(name string, length int, fill filler) *operand {
	o := d.rows(name, 1, 1, length, fill)
	o.rowGap = 0
	o.headGap = 0
	return o
}

// output makes junk in the shape of the first input, or picks an input to be overwritten.
func (d *draw) output(inputs ...*operand) *operand {
	if d.flip() {
		o := pick(d, inputs...)
		o.name = "output over " + o.name
		return o
	}
	return d.rows("output", inputs[0].count, inputs[0].heads, inputs[0].width, nil)
}

// poison makes one value of a row non-finite.
func (d *draw) poison(o *operand, row int) {
	o.values[row*o.heads*o.width+d.index(o.heads*o.width)] = d.nonFinite()
}

// at returns a head as references see it. Infinities become NaN, so that they reach all that depends on them.
func (o *operand) at(row, head int) []float64 {
	wide := make([]float64, o.width)
	for i, value := range o.values[(row*o.heads+head)*o.width:][:o.width] {
		wide[i] = float64(value)
		if math.IsInf(wide[i], 0) {
			wide[i] = math.NaN()
		}
	}
	return wide
}

// expect marks a row as output, and returns one head's wanted values and bounds for the reference to fill.
func (o *operand) expect(row, head int) (want, bound []float64) {
	if o.written == nil {
		size := o.count * o.heads * o.width
		o.want = make([]float64, size)
		o.bound = make([]float64, size)
		o.written = make([]bool, o.count)
	}
	o.written[row] = true
	start := (row*o.heads + head) * o.width
	return o.want[start:][:o.width], o.bound[start:][:o.width]
}

// excuse accepts anything in some rows, except where a non-finite value is wanted.
func (o *operand) excuse(rows span) {
	for i := rows.from * o.heads * o.width; i < rows.to*o.heads*o.width; i++ {
		o.bound[i] = math.Inf(1)
	}
}

func (o *operand) stride() int { return o.rowGap + o.heads*(o.headGap+o.width) }

// head finds a head, by its number among those of all rows, in the operand's memory.
func (o *operand) head(memory []float32, number int) []float32 {
	start := number/o.heads*o.stride() + o.rowGap + number%o.heads*(o.headGap+o.width) + o.headGap
	return memory[start:][:o.width]
}

func (o *operand) layOut(memory []float32) {
	if o.values == nil {
		return
	}
	for head := range o.count * o.heads {
		copy(o.head(memory, head), o.values[head*o.width:])
	}
}

// collect returns the outputs, and an error if anything else in memory differs from before. To leave only
// such differences, it copies the outputs into before.
func (o *operand) collect(memory, before []float32) ([]float32, error) {
	got := make([]float32, len(o.want))
	for head := range len(o.written) * o.heads {
		if o.written[head/o.heads] {
			copy(got[head*o.width:], o.head(memory, head))
			copy(o.head(before, head), o.head(memory, head))
		}
	}
	if i := firstDifference(memory, before); i >= 0 {
		return nil, fmt.Errorf("%s was overwritten outside the output, at float %d of its row %d, with %g",
			o.name, i%o.stride(), i/o.stride(), memory[i])
	}
	return got, nil
}

func firstDifference(a, b []float32) int {
	if bytes.Equal(asBytes(a), asBytes(b)) {
		return -1
	}
	i := 0
	for math.Float32bits(a[i]) == math.Float32bits(b[i]) {
		i++
	}
	return i
}

// compareReference finds the first output that rounding cannot explain.
func (o *operand) compareReference(got []float32) error {
	for i, want := range o.want {
		value := float64(got[i])
		switch {
		case math.IsNaN(want):
			if !math.IsNaN(value) && !math.IsInf(value, 0) {
				return fmt.Errorf("%s is %g, but must not be finite", o.place(i), got[i])
			}
		case math.Abs(value-want) <= o.bound[i], math.IsInf(o.bound[i], 1):
		default: // a NaN too
			return fmt.Errorf("%s is %g, but the reference gives %.9g ± %.3g",
				o.place(i), got[i], want, o.bound[i])
		}
	}
	return nil
}

// compareBits finds the first output that has a right value and differs between two runs.
func (o *operand) compareBits(got, first []float32) error {
	for i := range got {
		if math.Float32bits(got[i]) != math.Float32bits(first[i]) && o.hasRightValue(i) {
			return fmt.Errorf("%s is %g (%#x), but the first run gave %g (%#x)",
				o.place(i), got[i], math.Float32bits(got[i]), first[i], math.Float32bits(first[i]))
		}
	}
	return nil
}

// hasRightValue reports whether an output is neither excused nor wanted to be non-finite.
func (o *operand) hasRightValue(i int) bool {
	return o.want == nil || !math.IsNaN(o.want[i]) && !math.IsInf(o.bound[i], 1)
}

func (o *operand) place(i int) string {
	head := i / o.width
	return fmt.Sprintf("%s[row %d, head %d, value %d]", o.name, head/o.heads, head%o.heads, i%o.width)
}

// span is a range of rows.
type span struct{ from, to int }

func (s span) count() int { return s.to - s.from }

// within returns the part of s that lies in other. If that is empty, it is at the nearer end of s.
func (s span) within(other span) span {
	return span{from: min(max(other.from, s.from), s.to), to: min(max(other.to, s.from), s.to)}
}
