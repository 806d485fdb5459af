package state

import "context"

// Withhold makes the pool smaller for good, so that something else can have the memory. It waits and fails as
// [Sequence.Prepare] does.
func (p *Pool) Withhold(ctx context.Context, bytes int64) error {
	// A sequence that needs one page of that size takes its turn among the calls.
	s := p.NewSequence(Options{Layout: &Layout{PageBytes: int(bytes)}})
	s.Acquire()
	defer s.Release()
	if _, err := s.Prepare(ctx, Goal{Length: 1}); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	s.reserve(0)
	p.limit -= bytes
	for p.allocated > p.limit {
		if len(p.spares) > 0 {
			p.freeOldestSpare()
		} else if !p.evictFromCache() {
			break
		}
	}
	return nil
}
