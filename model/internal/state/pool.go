// Package state keeps what sequences have computed: attention pages, recurrent states and final hidden rows.
// It knows sizes, not weights.
//
// A [Pool] holds the memory of all of a model's sequences and of its prefix cache. State is only ever a cache
// of a [History], so the pool may take it away from a sequence that is not using it, which then computes it
// again.
//
// One lock, the pool's, guards everything here but a [Disk]. Exported methods take it, and the others
// expect it.
package state

import (
	"slices"
	"sync"

	"prism"
)

// maxSpares is how many unused blocks are kept to save the page faults of fresh memory.
const maxSpares = 6

// A holder is a kind of owner. A block that both kinds hold counts for both.
type holder int

const (
	bySequence holder = iota // or by a checkpoint; such a block is pinned
	byCache                  // what only the cache holds is evicted on demand
	holderKinds
)

// A block is a page of the attention cache, a recurrent state or a replay log, shared by counting holders.
type block struct {
	data    []byte
	holders [holderKinds]int
	// filled is how many of a page's positions are written. Whoever has got that far may write on in place.
	filled int
}

func (b *block) pinned() bool { return b.holders[bySequence] > 0 }

// exclusive reports whether the caller is the block's only holder, and so may overwrite it.
func (b *block) exclusive() bool {
	return b != nil && b.holders[bySequence] == 1 && b.holders[byCache] == 0
}

// Pool is the memory of a model's sequences and its prefix cache. It is safe for concurrent use.
//
// What is pinned and what is reserved together stay within the limit. So a block that was reserved can always
// be had, by evicting from the cache.
type Pool struct {
	limit      int64
	cacheLimit int64

	mu        sync.Mutex
	blocks    map[*block]struct{} // nil once closed
	spares    []*block            // oldest first
	allocated int64               // the size of blocks
	held      [holderKinds]int64
	reserved  int64

	prefixes []*prefix // the cache, least recently used first
	disk     *Disk     // nil if prefixes are kept only here

	sequences map[*Sequence]struct{} // those that are in a call or hold memory
	waiters   []*Sequence
	changed   chan struct{} // closed to wake the waiters; nil if none is asleep
	clock     uint64        // orders calls
}

// NewPool returns a pool of limit bytes, of which the prefix cache may hold cacheLimit.
func NewPool(limit, cacheLimit int64) *Pool {
	return &Pool{
		limit:      limit,
		cacheLimit: cacheLimit,
		blocks:     map[*block]struct{}{},
		sequences:  map[*Sequence]struct{}{},
	}
}

// Usage is the use of a pool at one moment, in bytes.
type Usage struct {
	Pinned   int64 // held by sequences and checkpoints
	Reserved int64
	Cached   int64 // held by the cache, pinned or not
}

// Usage reports what is in use.
func (p *Pool) Usage() Usage {
	p.mu.Lock()
	defer p.mu.Unlock()
	return Usage{Pinned: p.held[bySequence], Reserved: p.reserved, Cached: p.held[byCache]}
}

// Close frees every block, held or not. Afterwards sequences and snapshots may only be closed.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for b := range p.blocks {
		prism.System.Free(b.data)
	}
	p.blocks = nil
	p.spares = nil
	p.prefixes = nil
	p.held = [holderKinds]int64{}
}

// room returns what is neither pinned nor reserved.
func (p *Pool) room() int64 { return p.limit - p.held[bySequence] - p.reserved }

// take returns a pinned block with unspecified contents.
func (p *Pool) take(size int) (*block, error) {
	b, err := p.unusedBlock(size)
	if err != nil {
		return nil, err
	}
	b.filled = 0
	p.retain(bySequence, b)
	return b, nil
}

func (p *Pool) unusedBlock(size int) (*block, error) {
	fits := func(b *block) bool { return len(b.data) == size }
	for {
		if i := slices.IndexFunc(p.spares, fits); i >= 0 {
			return p.removeSpare(i), nil
		}
		if p.allocated+int64(size) <= p.limit {
			return p.allocate(size)
		}
		if len(p.spares) > 0 {
			p.freeOldestSpare()
		} else if !p.evictFromCache() {
			return nil, &ShortError{Needed: int64(size), Available: p.limit - p.allocated}
		}
	}
}

func (p *Pool) allocate(size int) (*block, error) {
	data, err := prism.System.Alloc(size)
	if err != nil {
		return nil, err
	}
	b := &block{data: data}
	p.blocks[b] = struct{}{}
	p.allocated += int64(size)
	return b, nil
}

// retain adds a hold on each block that is not nil.
func (p *Pool) retain(by holder, blocks ...*block) {
	for _, b := range blocks {
		if b == nil {
			continue
		}
		if b.holders[by] == 0 {
			p.held[by] += int64(len(b.data))
		}
		b.holders[by]++
	}
}

// release undoes retain.
func (p *Pool) release(by holder, blocks ...*block) {
	if p.blocks == nil {
		return
	}
	for _, b := range blocks {
		if b == nil {
			continue
		}
		b.holders[by]--
		if b.holders[by] == 0 {
			p.held[by] -= int64(len(b.data))
		}
		if b.holders == [holderKinds]int{} {
			p.addSpare(b)
		}
	}
}

func (p *Pool) addSpare(b *block) {
	if len(p.spares) == maxSpares {
		p.freeOldestSpare()
	}
	p.spares = append(p.spares, b)
}

func (p *Pool) removeSpare(i int) *block {
	b := p.spares[i]
	p.spares = slices.Delete(p.spares, i, i+1)
	return b
}

func (p *Pool) freeOldestSpare() {
	b := p.removeSpare(0)
	delete(p.blocks, b)
	p.allocated -= int64(len(b.data))
	prism.System.Free(b.data)
}
