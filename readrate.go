package prism

import (
	"slices"
	"time"
)

// ReadRate measures how many bytes a second the pool's threads can read from memory, which is the limit of decoding.
// It is the median of five passes over a block of the given size, which should be many times the CPU's caches.
func (p *Pool) ReadRate(bytes int) (float64, error) {
	block, err := System.Alloc(bytes)
	if err != nil {
		return 0, err
	}
	defer System.Free(block)
	// Untouched pages all map to one page of zeros, which would stay in the cache.
	for i := 0; i < len(block); i += 4096 {
		block[i] = 1
	}
	k := p.NewRunner()
	if !k.begin() {
		return 0, k.err
	}
	defer k.end()
	k.args.list = lendList(&k.lent, block)
	var rates [5]float64
	for i := range rates {
		start := time.Now()
		k.run(opRead, lend(&k.lent, &k.args.list))
		rates[i] = float64(bytes) / time.Since(start).Seconds()
	}
	slices.Sort(rates[:])
	return rates[len(rates)/2], k.err
}
