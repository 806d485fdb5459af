package verify

import (
	"fmt"
	"hash/fnv"
	"math"
	"math/rand/v2"
	"strconv"
)

// draw is a case's source of random sizes and values. A replay file holds only the seed and the sizes, so
// a generator that draws in another order makes another problem of it.
type draw struct {
	*rand.Rand
	number int            // of the case
	fixed  map[string]int // the sizes that the case dictates
	sizes  map[string]int // the sizes so far, drawn or fixed
	err    error
}

func newDraw(c Case) *draw {
	name := fnv.New64a()
	_, _ = fmt.Fprintln(name, c.Kernel, c.Generator, c.Number)
	return &draw{
		Rand:   rand.New(rand.NewPCG(name.Sum64(), c.Seed)),
		number: c.Number,
		fixed:  c.Sizes,
		sizes:  map[string]int{},
	}
}

// boundaries are the lengths that vectors, tiles, pages and units of work have, or may come to have.
var boundaries = []int{4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 512, 1024}

// length draws and records a size. A size that the case fixes must be one that could have been drawn, which
// bounds the work of any replay file.
func (d *draw) length(name string, minSize, maxSize int) int {
	maxSize = max(minSize, maxSize)
	size := d.size(minSize, maxSize) // even if it is fixed, so that later draws stay the same
	name = d.unusedName(name)
	switch fixed, isFixed := d.fixed[name]; {
	case !isFixed:
	case fixed < minSize || fixed > maxSize:
		d.err = fmt.Errorf("%s is %d, not from %d to %d", name, fixed, minSize, maxSize)
	default:
		size = fixed
	}
	d.sizes[name] = size
	return size
}

// size is two times in three a multiple of a boundary, or next to one.
func (d *draw) size(minSize, maxSize int) int {
	choices := float64(maxSize - minSize + 1)
	logUniform := math.Pow(choices, d.Float64())
	size := minSize + int(math.Sqrt(logUniform*choices*d.Float64())) // between that and uniform
	step := pick(d, boundaries...)
	if d.IntN(3) == 0 {
		return size
	}
	for step > max(size, 4) {
		step /= 2
	}
	if near := size/step*step + d.IntN(3) - 1; near >= minSize && near <= maxSize {
		return near
	}
	return size
}

// unusedName numbers a name that is drawn again: rows, rows2, rows3.
func (d *draw) unusedName(base string) string {
	name := base
	for n := 2; ; n++ {
		if _, used := d.sizes[name]; !used {
			return name
		}
		name = base + strconv.Itoa(n)
	}
}

func pick[T any](d *draw, choices ...T) T { return choices[d.IntN(len(choices))] }

// inTurn gives each choice to one case after another, so that none is left to chance.
func inTurn[T any](d *draw, choices ...T) T { return choices[d.number%len(choices)] }

func (d *draw) flip() bool { return d.IntN(2) == 0 }

func (d *draw) sign() float32 { return pick[float32](d, -1, 1) }

// index favours both ends, where tails are.
func (d *draw) index(n int) int { return pick(d, 0, n-1, d.IntN(n)) }

// A filler gives values to one head of one row.
type filler func(d *draw, row int, values []float32)

func gaussian(d *draw, _ int, values []float32) {
	for i := range values {
		values[i] = float32(d.NormFloat64())
	}
}

// times multiplies each head by one of the factors.
func (fill filler) times(factors ...float32) filler {
	return func(d *draw, row int, values []float32) {
		fill(d, row, values)
		factor := pick(d, factors...)
		for i := range values {
			values[i] *= factor
		}
	}
}

// extreme has zeros, subnormals, and values far from 1 on either side.
var extreme = filler(gaussian).times(0, 1e-41, 1e-36, 1e-30, 1e-12, 1, 30, 1e15)

// nonFinite is a NaN or an infinity.
func (d *draw) nonFinite() float32 {
	return float32(pick(d, math.NaN(), math.Inf(1), math.Inf(-1)))
}
