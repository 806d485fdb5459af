package verify

import (
	"math"
	"slices"

	"prism"
	"prism/gguf"
)

// attentionStyle is the size and the values of an attention problem.
type attentionStyle struct {
	rows, past span // the ranges to draw from
	queries    filler
	// rounded says that keys and values are arbitrary, and not such as every cache holds exactly.
	rounded, poisoned bool
}

func attentionKernels() []kernel {
	var kernels []kernel
	short, some := span{1, 20}, span{0, 200}
	for cache, name := range []string{prism.CacheF16: "f16", prism.CacheF32: "f32", prism.CacheQ8: "q8"} {
		with := func(s attentionStyle) func(*draw) *problem {
			return func(d *draw) *problem { return newAttention(d, prism.CacheType(cache), s) }
		}
		kernels = append(kernels, kernel{name: "attention-" + name, generators: []generator{
			{"shapes", 12, with(attentionStyle{rows: short, past: some, queries: filler(gaussian).times(1, 3)})},
			{"prefill", 3, with(attentionStyle{rows: span{60, 140}, past: span{0, 70}, queries: gaussian})},
			{"deep", 2, with(attentionStyle{rows: span{1, 3}, past: span{500, 1100}, queries: gaussian})},
			{"extreme", 3, with(attentionStyle{rows: short, past: some, queries: filler(gaussian).times(0, 1e-39, 30, 300)})},
			{"rounded", 4, with(attentionStyle{rows: short, past: span{0, 8}, queries: filler(gaussian).times(0, 1), rounded: true})},
			{"non-finite", 6, with(attentionStyle{rows: short, past: some, queries: gaussian, poisoned: true})},
		}})
	}
	return kernels
}

type attention struct {
	attentionStyle
	cache                         prism.Cache
	layer                         int
	sequences                     []attended
	queries, keys, values, output *operand
}

// attended is a sequence: its rows of the step, and the keys and values of the positions before them.
type attended struct {
	rows         span
	keys, values *operand
}

func newAttention(d *draw, cache prism.CacheType, s attentionStyle) *problem {
	a := &attention{attentionStyle: s, cache: prism.Cache{Type: cache, Layers: pick(d, 1, 3), Heads: d.length("heads", 1, 2)}}
	a.layer, a.cache.HeadSize = d.IntN(a.cache.Layers), d.length("size", 1, inTurn(d, 70, 140, 260))
	heads, size := a.cache.Heads, a.cache.HeadSize
	sharing := d.length("sharing", 1, min(7, 4*caseWork/(heads*size*s.rows.to*(s.past.to+s.rows.to))))
	fill := filler(exactBytes)
	if s.rounded {
		fill = filler(gaussian).times(1, 1, 1e-6)
	}
	sequences, rows := sequenceRows(d, s.rows.from, s.rows.to)
	for _, rows := range sequences {
		past := d.length("position", s.past.from, s.past.to)
		a.sequences = append(a.sequences, attended{rows, d.rows("past keys", past, heads, size, fill), d.rows("past values", past, heads, size, fill)})
	}
	a.keys, a.values = d.rows("keys", rows, heads, size, fill), d.rows("values", rows, heads, size, fill)
	a.queries = d.rows("queries", rows, heads*sharing, size, s.queries)
	a.output = d.output(a.queries)
	if s.poisoned {
		a.spoil(d)
	}
	for _, sequence := range a.sequences {
		for head := range heads {
			a.expect(sequence, head)
		}
	}
	if s.poisoned {
		a.output.excuse(sequences[0]) // a tile of queries may meet a later value with a weight of zero
	}
	return &problem{run: a.run}
}

func (a *attention) spoil(d *draw) {
	o, rows := inTurn(d, a.queries, a.keys, a.values), a.sequences[0].rows
	row := rows.from + d.index(rows.count())
	if d.number >= 3 && o != a.queries && a.cache.Type != prism.CacheF32 {
		o.values[row*o.heads*o.width+d.index(o.width)] = d.sign() * 1e9 // finite, but too large for the cache
		return
	}
	d.poison(o, row)
}

func (a *attention) run(t *trial) error {
	calls := make([]prism.Sequence, len(a.sequences))
	for i, s := range a.sequences {
		for range (s.keys.count + s.rows.count() + prism.PageTokens - 1) / prism.PageTokens {
			calls[i].Pages = append(calls[i].Pages, t.junk(a.cache.PageBytes()))
		}
		calls[i].RowCount = s.keys.count
		a.store(t, calls[i:i+1], s.keys, s.values)
	}
	for batch := range t.batches(a.queries.count) {
		for i, s := range a.sequences {
			rows := s.rows.within(batch)
			calls[i].Position, calls[i].FirstRow, calls[i].RowCount = s.keys.count+rows.from-s.rows.from, rows.from, rows.count()
		}
		a.store(t, calls, a.keys, a.values)
		t.Attend(a.cache, a.layer, calls, t.rows(a.output), t.rows(a.queries))
	}
	return nil
}

// store then gives the other layers wrong contents, which must not show.
func (a *attention) store(t *trial, calls []prism.Sequence, keys, values *operand) {
	t.StoreKV(a.cache, a.layer, calls, t.rows(keys), t.rows(values))
	for other := 1; other < a.cache.Layers; other++ {
		t.StoreKV(a.cache, (a.layer+other)%a.cache.Layers, calls, t.rows(values), t.rows(keys))
	}
}

// cached is a key or a value as the cache holds it, to within slack.
type cached struct{ values, slack []float64 }

// contents returns one head of a sequence's keys or values.
func (a *attention) contents(past, step *operand, rows span, head int) (all []cached) {
	for row := range past.count {
		all = append(all, a.round(past.at(row, head)))
	}
	for row := rows.from; row < rows.to; row++ {
		all = append(all, a.round(step.at(row, head)))
	}
	return all
}

func (a *attention) round(x []float64) cached {
	const largestHalf, halfUnit, smallestHalf, smallestNormal = 65504, 0x1p-11, 0x1p-24, 0x1p-14
	slack := make([]float64, len(x))
	for i := range x {
		switch {
		case a.cache.Type != prism.CacheF32 && math.Abs(x[i]) > largestHalf:
			x[i] = math.NaN()
		case a.cache.Type == prism.CacheF16:
			x[i] = float64(gguf.HalfToFloat(gguf.FloatToHalf(float32(x[i]))))
			if math.Abs(x[i]) <= smallestNormal {
				slack[i] = math.Abs(x[i]) // CPUs keep a subnormal half, but qemu flushes it like other results
			}
		case a.cache.Type == prism.CacheQ8 && a.rounded:
			group := x[i/byteGroup*byteGroup : min((i/byteGroup+1)*byteGroup, len(x))]
			largest := max(slices.Max(group), -slices.Min(group))
			slack[i] = largest*(0.5001/topLevel+halfUnit) + topLevel*smallestHalf/2 // the scale is a half
		}
	}
	return cached{x, slack}
}

func (a *attention) expect(s attended, head int) {
	keys, values := a.contents(s.keys, a.keys, s.rows, head), a.contents(s.values, a.values, s.rows, head)
	sharing := a.queries.heads / a.cache.Heads
	for row := s.rows.from; row < s.rows.to; row++ {
		seen := s.keys.count + row - s.rows.from + 1
		for query := head * sharing; query < (head+1)*sharing; query++ {
			weights, relative := softmaxScores(a.queries.at(row, query), keys[:seen])
			want, bound := a.output.expect(row, query)
			for position, weight := range weights {
				v := values[position]
				for i, value := range v.values {
					want[i] += weight * value
					bound[i] += weight*(relative*(math.Abs(value)+v.slack[i])+v.slack[i]) + flushed
				}
			}
		}
	}
}

// softmaxScores returns a query's weights, and a bound on their relative error that covers summing with them too.
func softmaxScores(query []float64, keys []cached) (weights []float64, relative float64) {
	root := math.Sqrt(float64(len(query)))
	sizes := make([]float64, len(query))
	for i := range query {
		sizes[i] = math.Abs(query[i])
	}
	var scoreError, total float64
	for _, key := range keys {
		weights = append(weights, dot(query, key.values)/root)
		scoreError = max(scoreError, (2*dotError(query, key.values)+dot(sizes, key.slack))/root)
	}
	top := slices.Max(weights)
	for i := range weights {
		weights[i] = math.Exp(weights[i] - top)
		total += weights[i]
	}
	for i := range weights {
		weights[i] /= total
	}
	return weights, math.Expm1(2*scoreError) + float64(2*len(keys)+16)*unit
}
