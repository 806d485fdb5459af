package verify

import (
	"math"

	"prism"
)

// This file has the problems for layer norm and GELU.

func layerNorm(d *draw, s style) *problem {
	input := headRows(d, "input", 1, s.fill)
	weight := d.vector("weight", input.width, gaussian)
	bias := d.vector("bias", input.width, gaussian)
	output := d.output(input)
	epsilon := pick[float32](d, 1e-12, 1e-6, 0.1)
	shift := pick[float32](d, 0, 0, 100) // a mean that dwarfs the deviation
	for i := range input.values {
		input.values[i] += shift
	}
	s.spoil(d, input)
	input.eachHead(func(row, head int) {
		normal, slack := standardize(input.at(row, head), float64(epsilon))
		want, bound := output.expect(row, head)
		for i, w := range weight.values {
			want[i], bound[i] = sumOfProducts(float64(w)*normal[i], float64(bias.values[i]))
			bound[i] += math.Abs(float64(w)) * slack[i]
		}
	})
	return inBatches(input.count, func(t *trial, batch span) {
		t.LayerNorm(t.slice(output, batch), t.slice(input, batch), t.floats(weight), t.floats(bias), epsilon)
	})
}

// standardize gives x a mean of 0 and a variance of 1, and bounds the error of doing so in float32.
func standardize(x []float64, epsilon float64) (normal, slack []float64) {
	width := float64(len(x))
	var mean, meanSize float64
	for _, value := range x {
		mean += value / width
		meanSize += math.Abs(value) / width
	}
	normal = make([]float64, len(x))
	for i, value := range x {
		normal[i] = value - mean
	}
	squares := dot(normal, normal)
	if squares > math.MaxFloat32 {
		squares = math.NaN()
	}
	deviation := math.Sqrt(squares/width + epsilon)
	// An error in the mean moves every value alike, and adds its square to the variance.
	moved := ((width/4+4)*unit*meanSize + flushed) / deviation
	slack = make([]float64, len(x))
	for i := range normal {
		normal[i] /= deviation
		slack[i] = moved + ((width/2+10)*unit+moved*moved)*math.Abs(normal[i])
	}
	return normal, slack
}

// normalShare and tanhShare are what the two forms of GELU multiply x by.
func normalShare(x float64) float64 { return math.Erfc(-x/math.Sqrt2) / 2 }

func tanhShare(x float64) float64 {
	return (1 + math.Tanh(math.Sqrt(2/math.Pi)*(x+0.044715*x*x*x))) / 2
}

func gelu(form prism.GELUForm, share func(float64) float64) func(*draw, style) *problem {
	return func(d *draw, s style) *problem {
		input := headRows(d, "input", 1, s.fill.times(1, 4, 40))
		output := d.output(input)
		s.spoil(d, input)
		input.eachHead(func(row, head int) {
			want, bound := output.expect(row, head)
			for i, x := range input.at(row, head) {
				want[i] = x * share(x)
				bound[i] = 8*unit*math.Abs(x) + flushed
			}
		})
		return inBatches(input.count, func(t *trial, batch span) {
			t.GELU(t.slice(output, batch), t.slice(input, batch), form)
		})
	}
}
