package model

import (
	"sync"

	"prism"
)

// mostSpares is how many unused blocks are kept to save the page faults of fresh memory.
const mostSpares = 6

// A holder is a kind of owner with a budget of its own. A block that both kinds hold counts for both.
type holder int

const (
	bySession holder = iota // or by a checkpoint
	byCache
)

// A block is a page of the attention cache, a recurrent state or a log, shared by counting its holders.
type block struct {
	data    []byte
	holders [2]int
	// filled is how many of a page's positions have been written. Whoever has got that far may write on in place.
	filled int
}

// A store hands out the blocks of a model's sessions and keeps their accounts.
type store struct {
	budget int64 // for what sessions hold and reserve
	limit  int64 // for all blocks: spares get what sessions and the prefix cache leave of their budgets

	mu        sync.Mutex
	held      [2]int64
	reserved  int64
	allocated int64
	spares    []*block
	all       map[*block]struct{} // nil once closed
}

// reserve adds bytes to a caller's reservation, on which take then draws.
func (s *store) reserve(reservation *int64, bytes int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if room := s.budget - s.held[bySession] - s.reserved; bytes > 0 && bytes > room {
		return &MemoryError{What: "the request's state", Needed: bytes, Available: room}
	}
	s.reserved += bytes
	*reservation += bytes
	return nil
}

func (s *store) cancel(reservation *int64) { _ = s.reserve(reservation, -*reservation) }

// take returns a block with unspecified contents, held by the calling session.
func (s *store) take(reservation *int64, size int) (*block, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := s.takeSpare(size)
	if b == nil {
		for len(s.spares) > 0 && s.allocated+int64(size) > s.limit {
			s.freeOldestSpare()
		}
		data, err := prism.System.Alloc(size)
		if err != nil {
			return nil, err
		}
		b = &block{data: data}
		s.all[b] = struct{}{}
		s.allocated += int64(size)
	}
	drawn := min(*reservation, int64(size))
	*reservation -= drawn
	s.reserved -= drawn
	s.held[bySession] += int64(size)
	b.holders[bySession], b.filled = 1, 0
	return b, nil
}

func (s *store) takeSpare(size int) *block {
	for i, b := range s.spares {
		if len(b.data) == size {
			s.spares = append(s.spares[:i], s.spares[i+1:]...)
			return b
		}
	}
	return nil
}

// retain and release ignore nil blocks.
func (s *store) retain(by holder, blocks ...*block) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range blocks {
		if b == nil {
			continue
		}
		if b.holders[by]++; b.holders[by] == 1 {
			s.held[by] += int64(len(b.data))
		}
	}
}

func (s *store) release(by holder, blocks ...*block) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range blocks {
		if b == nil || s.all == nil {
			continue
		}
		if b.holders[by]--; b.holders[by] == 0 {
			s.held[by] -= int64(len(b.data))
		}
		if b.holders == [2]int{} {
			s.spare(b)
		}
	}
}

func (s *store) spare(b *block) {
	if len(s.spares) == mostSpares {
		s.freeOldestSpare()
	}
	s.spares = append(s.spares, b)
}

func (s *store) freeOldestSpare() {
	oldest := s.takeSpare(len(s.spares[0].data))
	delete(s.all, oldest)
	s.allocated -= int64(len(oldest.data))
	prism.System.Free(oldest.data)
}

// exclusive reports whether the caller is a block's only holder, and so may overwrite it.
func (s *store) exclusive(b *block) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return b != nil && b.holders == [2]int{bySession: 1}
}

func (s *store) usage() MemoryUsage {
	s.mu.Lock()
	defer s.mu.Unlock()
	return MemoryUsage{State: s.held[bySession], Reserved: s.reserved, Cache: s.held[byCache]}
}

// close frees every block, held or not.
func (s *store) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for b := range s.all {
		prism.System.Free(b.data)
	}
	s.all, s.spares, s.held = nil, nil, [2]int64{}
}
