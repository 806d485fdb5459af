package prism

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"prism/internal/abi"
)

// PageTokens is the number of positions in a page of the attention cache.
const PageTokens = 64

// CacheType is how a cache stores keys and values, and so how attention multiplies them.
type CacheType int

// The cache types. All but the first are in the order of prism_cache_type.
const (
	// CacheDefault leaves the choice to prism. In a [Cache] it means CacheInt8.
	CacheDefault CacheType = iota
	// CacheF16 holds half-precision floats.
	CacheF16
	// CacheF32 holds keys and values as they are.
	CacheF32
	// CacheQ8 holds bytes, with a scale for every 32 values of a head, and multiplies them as floats.
	CacheQ8
	// CacheInt8 holds each head as rotated bytes, and multiplies them as integers.
	CacheInt8
	// CacheQ4 is like CacheInt8 with four bits for each value: half the memory, at a cost in accuracy.
	CacheQ4
)

var cacheTypeNames = []string{
	CacheDefault: "default",
	CacheF16:     "f16",
	CacheF32:     "f32",
	CacheQ8:      "q8",
	CacheInt8:    "int8",
	CacheQ4:      "q4",
}

// CacheTypes lists every cache type but [CacheDefault].
func CacheTypes() []CacheType {
	return []CacheType{CacheF16, CacheF32, CacheQ8, CacheInt8, CacheQ4}
}

// Valid reports whether t is one of the constants, [CacheDefault] included.
func (t CacheType) Valid() bool { return t >= 0 && int(t) < len(cacheTypeNames) }

// String returns the name that --kv takes.
func (t CacheType) String() string {
	if !t.Valid() {
		return fmt.Sprintf("CacheType(%d)", int(t))
	}
	return cacheTypeNames[t]
}

// ParseCacheType is the inverse of [CacheType.String], in any letter case.
func ParseCacheType(name string) (CacheType, error) {
	index := slices.Index(cacheTypeNames, strings.ToLower(strings.TrimSpace(name)))
	if index < 0 {
		return 0, fmt.Errorf("unknown cache type %q: use one of %s", name, strings.Join(cacheTypeNames, ", "))
	}
	return CacheType(index), nil
}

// inC returns the type's prism_cache_type.
func (t CacheType) inC() int { return int(cmp.Or(t, CacheInt8) - CacheF16) }

// Cache describes the pages of an attention cache. One page holds [PageTokens] positions of every layer. What
// it holds past a sequence's last position never affects a result, so pages need no clearing and a sequence
// can be cut short by forgetting its end. Pages of [CacheInt8] and [CacheQ4] are only for the [ISA] that
// wrote them; the other types have one layout everywhere.
type Cache struct {
	Type CacheType
	// Layers counts only the layers that attend.
	Layers, Heads, HeadSize int
}

// PageBytes returns the size of a page, or 0 if the description is invalid or the kernels cannot be loaded.
func (c Cache) PageBytes() int {
	const maxSize = 1 << 16
	inRange := min(c.Layers, c.Heads, c.HeadSize) >= 1 && max(c.Layers, c.Heads, c.HeadSize) <= maxSize
	if !inRange || !c.Type.Valid() || abi.Ready() != nil {
		return 0
	}
	return c.Layers * c.Heads * abi.CacheHeadBytes(c.Type.inC(), c.HeadSize)
}

// Sequence says that RowCount rows of a step, from FirstRow on, are one sequence's positions from Position
// on.
type Sequence struct {
	// Pages covers the sequence from its start to the last of these positions.
	Pages                        [][]byte
	Position, FirstRow, RowCount int
	// Visible, if not 0, lifts the causal mask: every query attends to the first Visible positions, which
	// Pages must cover too.
	Visible int
}

// StoreKV writes keys and values, split into heads, to one layer of each sequence's pages. The positions
// before them must be stored already. A value that the cache's type cannot hold makes the attention that
// reads it non-finite.
func (k *Runner) StoreKV(cache Cache, layer int, sequences []Sequence, keys, values Rows) {
	if keys.heads != cache.Heads || keys.width != cache.HeadSize || values.shape() != keys.shape() {
		k.refuse("StoreKV of keys %s and values %s in %d heads of %d",
			keys.shape(), values.shape(), cache.Heads, cache.HeadSize)
	}
	k.checkCache(cache, layer, sequences, keys)
	if !k.begin() {
		return
	}
	defer k.end()
	k.args.store = abi.Store{
		Cache:  k.cache(cache, layer, sequences),
		Keys:   k.rows(keys),
		Values: k.rows(values),
	}
	k.run(abi.OpStore, abi.Lend(&k.lent, &k.args.store))
}

// Attend writes, for each head of each sequence's queries, softmax(q·k/√size)·v over the positions up to and
// including its own, or over the visible ones, which [Runner.StoreKV] has stored. Neighbouring query heads
// share a head of the cache. Rows outside every sequence are left alone. output may be queries.
func (k *Runner) Attend(cache Cache, layer int, sequences []Sequence, output, queries Rows) {
	sharesEvenly := cache.Heads >= 1 && queries.heads%cache.Heads == 0
	if output.shape() != queries.shape() || queries.width != cache.HeadSize || !sharesEvenly {
		k.refuse("Attend of %s into %s over %d heads of %d",
			queries.shape(), output.shape(), cache.Heads, cache.HeadSize)
	}
	k.checkCache(cache, layer, sequences, queries)
	if !k.begin() {
		return
	}
	defer k.end()
	k.args.attend = abi.Attend{
		Cache:   k.cache(cache, layer, sequences),
		Output:  k.rows(output),
		Queries: k.rows(queries),
	}
	k.run(abi.OpAttend, abi.Lend(&k.lent, &k.args.attend))
}

// AttendWithin replaces each head of queries by softmax(q·k/√size)·v over all the rows of its own text. The
// texts lie end to end and have the given lengths. It needs no cache, and computes in float32.
func (k *Runner) AttendWithin(queries, keys, values Rows, lengths []int) {
	if keys.shape() != queries.shape() || values.shape() != queries.shape() {
		k.refuse("AttendWithin of %s to keys %s and values %s", queries.shape(), keys.shape(), values.shape())
	}
	first := 0
	for _, length := range lengths {
		if !holds(queries, first, length) {
			k.refuse("AttendWithin of %d rows from %d of %s", length, first, queries.shape())
		}
		first += length
	}
	if !k.begin() {
		return
	}
	defer k.end()
	k.args.within = abi.AttendWithin{
		Queries: k.rows(queries),
		Keys:    k.rows(keys),
		Values:  k.rows(values),
		Lengths: abi.LendList(&k.lent, lengths),
	}
	k.run(abi.OpAttendWithin, abi.Lend(&k.lent, &k.args.within))
}

// checkCache refuses whatever would lead a kernel outside the rows or the pages.
func (k *Runner) checkCache(cache Cache, layer int, sequences []Sequence, rows Rows) {
	if cache != k.lastCache { // asking for the size is a call into C
		k.lastCache = cache
		k.pageBytes = cache.PageBytes()
	}
	if k.pageBytes == 0 || layer < 0 || layer >= cache.Layers {
		k.refuse("layer %d of cache %+v", layer, cache)
	}
	short := func(page []byte) bool { return len(page) < k.pageBytes }
	for _, s := range sequences {
		inPages := s.Position >= 0 && s.Position <= len(s.Pages)*PageTokens-s.RowCount
		if !holds(rows, s.FirstRow, s.RowCount) || !inPages || slices.ContainsFunc(s.Pages, short) {
			k.refuse("%d rows from %d of %s at position %d in %d pages of %d bytes",
				s.RowCount, s.FirstRow, rows.shape(), s.Position, len(s.Pages), k.pageBytes)
		}
		if s.Visible < 0 || s.Visible > len(s.Pages)*PageTokens {
			k.refuse("%d visible positions in %d pages", s.Visible, len(s.Pages))
		}
	}
}

// cache lends the sequences and their pages to C.
func (k *Runner) cache(cache Cache, layer int, sequences []Sequence) abi.Cache {
	// The list of pages is finished first, since appending may move it.
	k.pages = k.pages[:0]
	for _, s := range sequences {
		for _, page := range s.Pages {
			k.pages = append(k.pages, abi.LendSlice(&k.lent, page))
		}
	}
	k.sequences = k.sequences[:0]
	pages := k.pages
	for _, s := range sequences {
		k.sequences = append(k.sequences, abi.Sequence{
			Pages:    abi.LendSlice(&k.lent, pages),
			Position: s.Position,
			FirstRow: s.FirstRow,
			RowCount: s.RowCount,
			Visible:  s.Visible,
		})
		pages = pages[len(s.Pages):]
	}
	return abi.Cache{
		Sequences: abi.LendList(&k.lent, k.sequences),
		Type:      cache.Type.inC(),
		Heads:     cache.Heads,
		HeadSize:  cache.HeadSize,
		Layer:     layer,
	}
}
