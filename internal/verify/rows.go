package verify

import (
	"fmt"
	"math"

	"prism"
)

// style is the sort of values that a generator gives an operation.
type style struct {
	fill     filler
	poisoned bool
}

// spoil makes one value of one operand non-finite, if the style calls for it, and returns its row or -1.
func (s style) spoil(d *draw, operands ...*operand) int {
	if !s.poisoned {
		return -1
	}
	o := inTurn(d, operands...)
	row := d.index(o.count)
	d.poison(o, row)
	return row
}

// styled makes the usual generators of an operation.
func styled(name string, cases int, build func(*draw, style) *problem) kernel {
	with := func(s style) func(*draw) *problem { return func(d *draw) *problem { return build(d, s) } }
	return kernel{name: name, generators: []generator{
		{name: "gaussian", cases: cases, make: with(style{fill: gaussian})},
		{name: "extreme", cases: 4, make: with(style{fill: extreme})},
		{name: "non-finite", cases: 6, make: with(style{fill: gaussian, poisoned: true})},
	}}
}

// rowKernels are the operations that work within a row.
func rowKernels() []kernel {
	return []kernel{
		styled("unrotate", 12, unrotate),
		styled("norm", 16, norm),
		styled("layer-norm", 16, layerNorm),
		styled("gelu-erf", 12, gelu(prism.GELUErf, normalShare)),
		styled("gelu-tanh", 12, gelu(prism.GELUTanh, tanhShare)),
		styled("attend-within", 16, attendWithin),
		styled("rope", 16, rope),
		styled("gate-silu", 12, gate((*prism.Runner).SiLUGate, silu)),
		styled("gate-sigmoid", 12, gate((*prism.Runner).SigmoidGate, sigmoid)),
		styled("gate-squared-relu", 12, squaredGate),
		styled("finite", 4, finite),
	}
}

// headRows draws short heads in even cases and long ones in odd cases.
func headRows(d *draw, name string, minWidth int, fill filler) *operand {
	width := d.length("width", minWidth, inTurn(d, 70, 3000))
	heads := d.length("heads", 1, min(3000/width, 6))
	return d.rows(name, d.length("rows", 1, min(40_000/(heads*width), 40)), heads, width, fill)
}

func (o *operand) eachHead(visit func(row, head int)) {
	for number := range o.count * o.heads {
		visit(number/o.heads, number%o.heads)
	}
}

func norm(d *draw, s style) *problem {
	input := headRows(d, "input", 1, s.fill)
	weight := d.vector("weight", input.width, gaussian)
	output := d.output(input)
	epsilon := pick[float32](d, 1e-6, 1e-5, 0.1)
	if s.spoil(d, input) >= 0 {
		input.values[d.IntN(len(input.values))] = 1e30 // its square overflows
	}
	input.eachHead(func(row, head int) {
		x := input.at(row, head)
		width := float64(input.width)
		squares := dot(x, x)
		if squares > math.MaxFloat32 {
			squares = math.NaN()
		}
		want, bound := output.expect(row, head)
		for i, w := range weight.values {
			want[i] = float64(w) * x[i] / math.Sqrt(squares/width+float64(epsilon))
			bound[i] = (width/2+8)*unit*math.Abs(want[i]) + flushed
		}
	})
	return inBatches(input.count, func(t *trial, batch span) {
		t.RMSNorm(t.slice(output, batch), t.slice(input, batch), t.floats(weight), epsilon)
	})
}

func rope(d *draw, s style) *problem {
	values := headRows(d, "values", 2, s.fill)
	pairs := pick(d, values.width/2, 1+d.IntN(values.width/2))
	pairing := pick(d, prism.SplitPairs, prism.AdjacentPairs)
	angles := d.rows("angles", values.count, 1, 2*pairs, gaussian)
	s.spoil(d, values, angles)
	values.eachHead(func(row, head int) {
		x := values.at(row, head)
		turn := angles.at(row, 0) // cosines, then sines
		want, bound := values.expect(row, head)
		copy(want, x)
		for i := range pairs {
			cos, sin := turn[i], turn[pairs+i]
			a, b := i, i+pairs
			if pairing == prism.AdjacentPairs {
				a, b = 2*i, 2*i+1
			}
			want[a], bound[a] = sumOfProducts(x[a]*cos, -x[b]*sin)
			want[b], bound[b] = sumOfProducts(x[a]*sin, x[b]*cos)
		}
	})
	return inBatches(values.count, func(t *trial, batch span) {
		t.RoPE(t.slice(values, batch), t.slice(angles, batch), pairing)
	})
}

// sumOfProducts adds two products, and bounds the error of doing all that in float32.
func sumOfProducts(a, b float64) (sum, bound float64) {
	return a + b, 3*unit*(math.Abs(a)+math.Abs(b)) + flushed
}

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

func silu(x float64) float64 { return x * sigmoid(x) }

func squaredReLU(x float64) float64 { return x * max(x, 0) }

// activationError bounds the error of y, a float32 sigmoid or SiLU of x, whose exponential stops at e⁸⁸.
func activationError(x, y float64) float64 { return 10*unit*math.Abs(y) + flushed*(1+math.Abs(x)) }

// A gateCall is a method of Runner that multiplies input by an activation of gate.
type gateCall func(k *prism.Runner, output, input, gate prism.Rows)

func gate(call gateCall, activate func(float64) float64) func(*draw, style) *problem {
	return func(d *draw, s style) *problem {
		input := headRows(d, "input", 1, s.fill)
		gates := d.rows("gate", input.count, input.heads, input.width, s.fill.times(1, 4, 40))
		output := d.output(input, gates)
		s.spoil(d, input, gates, gates)
		input.eachHead(func(row, head int) {
			x := input.at(row, head)
			want, bound := output.expect(row, head)
			for i, g := range gates.at(row, head) {
				factor := activate(g)
				want[i] = x[i] * factor
				bound[i] = math.Abs(x[i])*activationError(g, factor) + flushed
			}
		})
		return inBatches(input.count, func(t *trial, batch span) {
			call(t.Runner, t.slice(output, batch), t.slice(input, batch), t.slice(gates, batch))
		})
	}
}

// squaredGate multiplies three values, so those of the extreme style would leave float32's range.
func squaredGate(d *draw, s style) *problem {
	s.fill = filler(gaussian).times(1e-9, 1, 1e9)
	return gate((*prism.Runner).SquaredReLUGate, squaredReLU)(d, s)
}

func finite(d *draw, s style) *problem {
	input := headRows(d, "input", 1, s.fill)
	input.values[d.IntN(len(input.values))] = d.sign() * math.MaxFloat32
	spoiled := s.spoil(d, input)
	return &problem{run: func(t *trial) error {
		for batch := range t.batches(input.count) {
			want := spoiled < batch.from || spoiled >= batch.to
			if t.Finite(t.slice(input, batch)) != want {
				return fmt.Errorf("rows %d to %d are called finite: %t", batch.from, batch.to-1, !want)
			}
		}
		return nil
	}}
}

// sequenceRows lays sequences out in a step, sometimes with a row between them that belongs to none.
// The first is never empty.
func sequenceRows(d *draw, minRows, maxRows int) (sequences []span, rows int) {
	for range d.length("sequences", 1, 3) {
		from := rows + pick(d, 0, 0, 1)
		rows = from + d.length("rows", minRows, maxRows)
		sequences = append(sequences, span{from: from, to: rows})
		minRows = 0
		maxRows = max(maxRows/4, 2)
	}
	return sequences, rows
}
