package picture

import (
	"context"
	"math"
)

// Grid is the size of an image in tokens.
type Grid struct{ Columns, Rows int }

// Tokens returns how many positions the image takes.
func (g Grid) Tokens() int { return g.Columns * g.Rows }

// ChooseGrid returns the grid of square tokens, side pixels wide, that is nearest to a picture's size and has
// about minTokens to maxTokens of them. These are transformers' formulas, which keep at least one row and
// column and round up to the minimum, and so may pass a small maximum.
func ChooseGrid(width, height, side, minTokens, maxTokens int) Grid {
	w, h, s := float64(width), float64(height), float64(side)
	grid := Grid{Columns: int(math.RoundToEven(w / s)), Rows: int(math.RoundToEven(h / s))}
	switch {
	case grid.Tokens() > maxTokens:
		shrink := math.Sqrt(h * w / (s * s * float64(maxTokens)))
		return Grid{Columns: max(int(w/shrink/s), 1), Rows: max(int(h/shrink/s), 1)}
	case grid.Tokens() < minTokens:
		grow := math.Sqrt(s * s * float64(minTokens) / (h * w))
		return Grid{Columns: int(math.Ceil(w * grow / s)), Rows: int(math.Ceil(h * grow / s))}
	}
	return grid
}

// Resize stretches a picture by antialiased bicubic interpolation. It does the width and then the height, and
// rounds to bytes after each as the models' training did, which x/image's scalers do not.
func (p Pixels) Resize(ctx context.Context, width, height int) (Pixels, error) {
	if width != p.Width {
		p = p.withWidth(ctx, width)
	}
	if height != p.Height {
		p = p.withHeight(ctx, height)
	}
	return p, ctx.Err()
}

func (p Pixels) row(y int) []uint8 { return p.Data[y*Channels*p.Width:][:Channels*p.Width] }

func (p Pixels) withWidth(ctx context.Context, width int) Pixels {
	resized := newPixels(width, p.Height)
	filters := bicubicFilters(p.Width, width)
	for y := 0; y < p.Height && ctx.Err() == nil; y++ {
		in, out := p.row(y), resized.row(y)
		for x, f := range filters {
			var red, green, blue float32
			for i, weight := range f.weights {
				pixel := in[Channels*(f.first+i):][:Channels]
				red += weight * float32(pixel[0])
				green += weight * float32(pixel[1])
				blue += weight * float32(pixel[2])
			}
			copy(out[Channels*x:], []uint8{toLevel(red), toLevel(green), toLevel(blue)})
		}
	}
	return resized
}

func (p Pixels) withHeight(ctx context.Context, height int) Pixels {
	resized := newPixels(p.Width, height)
	filters := bicubicFilters(p.Height, height)
	sums := make([]float32, Channels*p.Width)
	for y := 0; y < height && ctx.Err() == nil; y++ {
		clear(sums)
		for i, weight := range filters[y].weights {
			for at, level := range p.row(filters[y].first + i) {
				sums[at] += weight * float32(level)
			}
		}
		out := resized.row(y)
		for at, sum := range sums {
			out[at] = toLevel(sum)
		}
	}
	return resized
}

// A filter makes one sample from neighbouring ones. Its weights add up to 1.
type filter struct {
	first   int
	weights []float32
}

// bicubicFilters returns the filter for each of the samples that replace some others.
func bicubicFilters(from, to int) []filter {
	scale := float64(from) / float64(to)
	spread := max(scale, 1) // a wider kernel is what prevents aliasing
	filters := make([]filter, to)
	for j := range filters {
		centre := (float64(j) + 0.5) * scale
		first := max(int(centre-2*spread+0.5), 0)
		end := min(int(centre+2*spread+0.5), from)
		weights := make([]float32, end-first)
		var total float32
		for i := range weights {
			weights[i] = float32(cubic(math.Abs(float64(first+i)+0.5-centre) / spread))
			total += weights[i]
		}
		for i := range weights {
			weights[i] /= total
		}
		filters[j] = filter{first: first, weights: weights}
	}
	return filters
}

// cubic is the Catmull-Rom kernel at a distance.
func cubic(u float64) float64 {
	switch {
	case u < 1:
		return (1.5*u-2.5)*u*u + 1
	case u < 2:
		return ((-0.5*u+2.5)*u-4)*u + 2
	}
	return 0
}
