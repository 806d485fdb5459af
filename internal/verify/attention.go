package verify

import "prism"

// attentionStyle is the size and the values of an attention problem.
type attentionStyle struct {
	rows, past span // the ranges to draw from
	queries    filler
	// keys and values are nil for such as every float cache holds exactly.
	keys, values filler
	poisoned     bool
	unmasked     bool // every query sees its whole sequence
}

// attentionCase is a generator's name, its number of cases and its style.
type attentionCase struct {
	name  string
	cases int
	attentionStyle
}

func attentionCases() []attentionCase {
	short, some := span{1, 20}, span{0, 200}
	normal := filler(gaussian)
	varied := normal.times(1, 1, 1e-6)
	return []attentionCase{
		{"shapes", 12, attentionStyle{rows: short, past: some, queries: normal.times(1, 3)}},
		{"prefill", 3, attentionStyle{rows: span{60, 140}, past: span{0, 70}, queries: normal}},
		// The rows cross position 256, where the first run of pages ends.
		{"runs", 3, attentionStyle{rows: span{12, 40}, past: span{245, 255}, queries: normal.times(1, 3)}},
		{"deep", 2, attentionStyle{rows: span{1, 3}, past: span{500, 1600}, queries: normal}},
		{"extreme", 3, attentionStyle{rows: short, past: some, queries: normal.times(0, 1e-39, 30, 300)}},
		{"rounded", 4, attentionStyle{
			rows: short, past: span{0, 8}, queries: normal.times(0, 1), keys: varied, values: varied,
		}},
		{"offset", 2, attentionStyle{rows: short, past: some, queries: normal, keys: offset, values: normal}},
		{"spikes", 3, attentionStyle{rows: short, past: some, queries: spike, keys: spike, values: spike}},
		{"unmasked", 6, attentionStyle{rows: span{1, 70}, queries: normal.times(1, 3), unmasked: true}},
		{"unmasked-runs", 3, attentionStyle{
			rows: short, past: span{245, 600}, queries: normal, unmasked: true,
		}},
		{"non-finite", 6, attentionStyle{rows: short, past: some, queries: normal, poisoned: true}},
	}
}

// offset has the same large part in every head, as a bias gives.
func offset(d *draw, row int, values []float32) {
	gaussian(d, row, values)
	values[len(values)/2] += 60
}

// spike is zero but for one of its first values. Rotated, it has the largest level everywhere.
func spike(d *draw, _ int, values []float32) {
	clear(values)
	values[d.IntN(min(len(values), 3))] = 4 * d.sign()
}

func attentionKernels() []kernel {
	var kernels []kernel
	for _, cache := range prism.CacheTypes() {
		k := kernel{name: "attention-" + cache.String()}
		for _, c := range attentionCases() {
			build := func(d *draw) *problem {
				return &problem{run: newAttention(d, cache, c.attentionStyle).run}
			}
			k.generators = append(k.generators, generator{name: c.name, cases: c.cases, make: build})
		}
		kernels = append(kernels, k)
	}
	return kernels
}

type attention struct {
	attentionStyle
	cache             prism.Cache
	layer             int
	sequences         []attended
	query, key, value *operand // the rows of the step
	output            *operand
	expected          bool       // whether the output has its wishes
	limits            byteLimits // that those assume
}

// attended is a sequence: its rows of the step, and the keys and values of the positions before them.
type attended struct {
	rows         span
	keys, values *operand
}

func newAttention(d *draw, cache prism.CacheType, style attentionStyle) *attention {
	a := &attention{attentionStyle: style}
	a.cache = prism.Cache{Type: cache, Layers: pick(d, 1, 3), Heads: d.length("heads", 1, 2)}
	a.layer = d.IntN(a.cache.Layers)
	if style.unmasked {
		a.cache.HeadSize = inTurn(d, 32, 64, 72) // those of encoders
	} else {
		a.cache.HeadSize = d.length("size", 1, inTurn(d, 70, 140, 260))
	}
	heads, size := a.cache.Heads, a.cache.HeadSize
	work := heads * size * style.rows.to * (style.past.to + style.rows.to)
	sharing := d.length("sharing", 1, min(7, 4*caseWork/work))

	keys, values := style.keys, style.values
	if keys == nil {
		keys, values = exactBytes, exactBytes
	}
	spans, rows := sequenceRows(d, style.rows.from, style.rows.to)
	for _, own := range spans {
		past := d.length("position", style.past.from, style.past.to)
		a.sequences = append(a.sequences, attended{
			rows:   own,
			keys:   d.rows("past keys", past, heads, size, keys),
			values: d.rows("past values", past, heads, size, values),
		})
	}
	a.key = d.rows("keys", rows, heads, size, keys)
	a.value = d.rows("values", rows, heads, size, values)
	a.query = d.rows("queries", rows, heads*sharing, size, style.queries)
	a.output = d.output(a.query)
	if style.poisoned {
		a.spoil(d)
	}
	return a
}

// spoil puts a value that must not pass unnoticed into the first sequence.
func (a *attention) spoil(d *draw) {
	target := inTurn(d, a.query, a.key, a.value)
	rows := a.sequences[0].rows
	row := rows.from + d.index(rows.count())
	if d.number >= 3 && target != a.query && a.cache.Type != prism.CacheF32 {
		const tooLarge = 1e9 // for the cache, though finite
		target.values[row*target.heads*target.width+d.index(target.width)] = d.sign() * tooLarge
		return
	}
	d.poison(target, row)
}

func (a *attention) run(t *trial) error {
	a.expect(t.isa)
	calls := make([]prism.Sequence, len(a.sequences))
	for i, s := range a.sequences {
		for range (s.keys.count + s.rows.count() + prism.PageTokens - 1) / prism.PageTokens {
			calls[i].Pages = append(calls[i].Pages, t.junk(a.cache.PageBytes()))
		}
		calls[i].RowCount = s.keys.count
		a.store(t, calls[i:i+1], s.keys, s.values)
	}
	if t.batching == growing {
		// These positions once held something else, as after a rewind.
		a.place(calls, span{0, a.query.count})
		a.store(t, calls, a.value, a.key)
	}
	attend := func() { t.Attend(a.cache, a.layer, calls, t.rows(a.output), t.rows(a.query)) }
	for batch := range t.batches(a.query.count) {
		a.place(calls, batch)
		a.store(t, calls, a.key, a.value)
		if !a.unmasked {
			attend()
		}
	}
	if a.unmasked { // the queries must wait for the last keys
		for i, s := range a.sequences {
			calls[i].Visible = s.keys.count + s.rows.count()
		}
		for batch := range t.batches(a.query.count) {
			a.place(calls, batch)
			attend()
		}
	}
	return nil
}

// place gives each sequence those of its rows that lie in a batch.
func (a *attention) place(calls []prism.Sequence, batch span) {
	for i, s := range a.sequences {
		rows := s.rows.within(batch)
		calls[i].Position = s.keys.count + rows.from - s.rows.from
		calls[i].FirstRow = rows.from
		calls[i].RowCount = rows.count()
	}
}

// store then gives the other layers wrong contents, which must not show.
func (a *attention) store(t *trial, calls []prism.Sequence, keys, values *operand) {
	t.StoreKV(a.cache, a.layer, calls, t.rows(keys), t.rows(values))
	for other := 1; other < a.cache.Layers; other++ {
		t.StoreKV(a.cache, (a.layer+other)%a.cache.Layers, calls, t.rows(values), t.rows(keys))
	}
}

// A headReference is one head of a sequence in the cache. attend adds to want what a query makes of the first
// positions, and to bound what rounding may do to that.
type headReference interface {
	attend(query []float64, positions int, want, bound []float64)
}

// expect gives the output its wishes for a path, unless it has them.
func (a *attention) expect(isa prism.ISA) {
	var limits byteLimits
	if isInteger(a.cache.Type) {
		limits = byteLimitsOf(isa)
	}
	if a.expected && a.limits == limits {
		return
	}
	a.expected = true
	a.limits = limits
	clear(a.output.want)
	clear(a.output.bound)
	for _, sequence := range a.sequences {
		for head := range a.cache.Heads {
			a.expectHead(sequence, head)
		}
	}
	if a.poisoned {
		a.output.excuse(a.sequences[0].rows) // a tile of queries may meet a later value with a weight of zero
	}
}

func (a *attention) expectHead(s attended, head int) {
	keys := a.history(s.keys, a.key, s.rows, head)
	values := a.history(s.values, a.value, s.rows, head)
	var reference headReference
	if isInteger(a.cache.Type) {
		reference = newIntegerHead(a.cache.Type, keys, values, a.limits)
	} else {
		reference = newFloatHead(a.cache.Type, keys, values, a.keys == nil)
	}
	sharing := a.query.heads / a.cache.Heads
	for row := s.rows.from; row < s.rows.to; row++ {
		positions := s.keys.count + row - s.rows.from + 1
		if a.unmasked {
			positions = len(keys)
		}
		for queryHead := head * sharing; queryHead < (head+1)*sharing; queryHead++ {
			want, bound := a.output.expect(row, queryHead)
			reference.attend(a.query.at(row, queryHead), positions, want, bound)
		}
	}
}

// history returns one head of a sequence's keys or values, with NaN for what the cache cannot hold.
func (a *attention) history(past, step *operand, rows span, head int) [][]float64 {
	var all [][]float64
	for row := range past.count {
		all = append(all, past.at(row, head))
	}
	for row := rows.from; row < rows.to; row++ {
		all = append(all, step.at(row, head))
	}
	if a.cache.Type != prism.CacheF32 {
		for _, x := range all {
			poisonBeyondHalf(x)
		}
	}
	return all
}
