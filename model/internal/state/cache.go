package state

import (
	"slices"

	"prism"
)

// maxPrefixes bounds the search, and the tokens that are kept beside the pool's blocks.
const maxPrefixes = 512

// A prefix is an entry of the prefix cache: a snapshot for later sequences to continue from.
//
// In a scope with cut points, nothing that happens to an entry may depend on a prompt that matches it only in
// part, or the entry's owner could learn about that prompt. So such entries never stand in for each other,
// and only a sequence that would store the same entry keeps one fresh.
type prefix struct {
	snapshot
	key    Key
	layout *Layout
	// history is what prompts are compared with. With cut points it runs on to the first of those at or after
	// the snapshot's end, since a prompt must match up to there to use any of it.
	history History
	// lasting says that later prompts are likely to depart here, so a longer prefix is no replacement.
	lasting bool
	// owner, if not nil, is a paused sequence, and the only one that may use the entry.
	owner *Sequence
	// offered says that the disk has seen the entry.
	offered bool
}

// usable returns how many of a prompt's positions the prefix saves computing.
func (e *prefix) usable(prompt History) int {
	n := min(e.history.Match(prompt, e.key.AtCutPoints), e.length)
	// Logits need the last position's final row, or else that position computed again.
	if n > 0 && n == prompt.Len() && (n < e.length || e.final == nil) {
		n--
	}
	if e.recurrent != nil && n < e.length {
		return 0
	}
	return n
}

// leadsTo reports whether a sequence with this key and history has passed the end of the prefix, and could
// have stored it there.
func (e *prefix) leadsTo(key Key, h History) bool {
	return e.key == key && e.owner == nil && h.Match(e.history, key.AtCutPoints) == e.history.Len()
}

// makesNeedless reports whether the cache, given e, loses nothing without other.
func (e *prefix) makesNeedless(other *prefix) bool {
	if e.owner != nil || !other.leadsTo(e.key, e.history) || e.length < other.length {
		return false
	}
	if e.key.AtCutPoints {
		// A recurrent state is of use only whole, so there the earlier cut points make no difference.
		sameCuts := e.recurrent != nil || slices.Equal(e.history.Cuts, other.history.Cuts)
		if !sameCuts || e.history.Len() != other.history.Len() {
			return false
		}
	}
	if e.length == other.length {
		return e.final != nil || other.final == nil
	}
	return e.recurrent == nil || e.key.AtCutPoints
}

// Share offers the state, which was computed from the start of h, to the prefix cache. lasting says that
// later prompts are likely to depart from its end.
func (s *Sequence) Share(h History, lasting bool) {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	if s.Shares {
		s.share(h, s.view(), lasting)
	}
}

func (s *Sequence) share(h History, view snapshot, lasting bool) {
	if view.length == 0 || len(h.Rows) > 0 { // the cache does not compare hidden rows
		return
	}
	end := view.length
	if s.Key.AtCutPoints {
		ahead := beyond(h.Cuts, end-1)
		if len(ahead) == 0 {
			return
		}
		end = ahead[0]
	}
	if s.Layout.Hybrid() && s.Layout.SnapshotBytes(view.length) > s.pool.cacheLimit {
		return // it would push out everything, and then itself
	}
	s.pool.insert(&prefix{
		snapshot: view,
		key:      s.Key,
		layout:   s.Layout,
		history:  h.Prefix(end).withoutFiles(),
		lasting:  lasting && s.Layout.Hybrid(),
	})
}

// setAside keeps the state of a sequence that is being paused, for as long as nobody needs the memory.
func (s *Sequence) setAside() {
	h := s.call.goal.History
	view := s.viewUpTo(h.Len())
	if view.length > 0 && len(h.Rows) == 0 {
		s.pool.add(&prefix{snapshot: view, history: h.Prefix(view.length), owner: s})
		s.pool.fitCache()
	}
}

// insert adds an entry unless the cache has as good a one, and removes those that it replaces.
func (p *Pool) insert(added *prefix) {
	for _, e := range p.prefixes {
		if e.makesNeedless(added) {
			e.lasting = e.lasting || added.lasting
			p.touch(e)
			return
		}
	}
	p.add(added)
	var departure *prefix // the last lasting prefix on the way to the new one
	for _, e := range slices.Clone(p.prefixes) {
		switch {
		case e == added || !e.leadsTo(added.key, added.history):
		case added.makesNeedless(e), !e.lasting && !e.key.AtCutPoints && e.length < added.length:
			added.lasting = added.lasting || e.lasting
			p.remove(e)
		case e.lasting && (departure == nil || e.length > departure.length):
			departure = e
		}
	}
	// The next prompt may well depart there, so what merely follows it must be evicted first.
	if departure != nil && !added.lasting {
		p.touch(departure)
	}
	p.fitCache()
}

// add holds the entry's snapshot, which was a view.
func (p *Pool) add(e *prefix) {
	e.snapshot = p.hold(byCache, e.snapshot)
	p.prefixes = append(p.prefixes, e)
}

func (p *Pool) remove(e *prefix) {
	p.drop(byCache, e.snapshot)
	i := slices.Index(p.prefixes, e)
	p.prefixes = slices.Delete(p.prefixes, i, i+1)
}

func (p *Pool) touch(e *prefix) {
	i := slices.Index(p.prefixes, e)
	p.prefixes = append(slices.Delete(p.prefixes, i, i+1), e)
}

// forget removes what was set aside for a sequence.
func (p *Pool) forget(owner *Sequence) {
	for i := len(p.prefixes) - 1; i >= 0; i-- {
		if p.prefixes[i].owner == owner {
			p.remove(p.prefixes[i])
		}
	}
}

func (p *Pool) fitCache() {
	for len(p.prefixes) > maxPrefixes {
		p.remove(p.prefixes[0])
	}
	for p.held[byCache] > p.cacheLimit {
		p.shrink(p.prefixes[0])
	}
}

// shrink takes a page off an entry's end. One with a recurrent state is of use only whole, and goes whole.
func (p *Pool) shrink(e *prefix) {
	keep := len(e.pages) - 1
	if e.recurrent != nil || keep <= 0 {
		p.remove(e)
		return
	}
	p.release(byCache, e.pages[keep])
	e.snapshot = e.head(keep * prism.PageTokens)
	if !e.key.AtCutPoints {
		e.history = e.history.Prefix(e.length)
	}
}

// evictFromCache takes one step towards freeing a block, and reports whether the cache had any to give.
func (p *Pool) evictFromCache() bool {
	// An entry whose end is pinned is what a sequence continues from. Evicting it would free next to nothing.
	for _, e := range p.prefixes {
		end := e.recurrent
		if end == nil && len(e.pages) > 0 {
			end = e.pages[len(e.pages)-1]
		}
		if end != nil && !end.pinned() {
			p.shrink(e)
			return true
		}
	}
	for _, e := range p.prefixes {
		if slices.ContainsFunc(e.pages, func(page *block) bool { return !page.pinned() }) {
			p.shrink(e)
			return true
		}
	}
	return false
}

// findPrefix returns a view of the longest state in the cache from which a sequence can reach its goal.
func (p *Pool) findPrefix(s *Sequence) snapshot {
	h := s.call.goal.History
	var longest snapshot
	var first *prefix
	for _, e := range p.prefixes {
		shared := s.Shares && e.owner == nil && e.key == s.Key
		if !shared && e.owner != s {
			continue
		}
		n := e.usable(h)
		if n > longest.length {
			longest = e.head(n)
		}
		if n > 0 && e.lasting && (first == nil || n < first.length) && e.leadsTo(s.Key, h) {
			first = e
		}
	}
	if first != nil {
		p.touch(first) // typically the system prompt, which other conversations will want
	}
	return longest
}
