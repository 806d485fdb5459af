package model

import (
	"slices"
	"sync"

	"prism"
)

// mostPrefixes bounds the search, and the tokens kept beside the budgeted blocks.
const mostPrefixes = 512

// A prefixCache keeps snapshots for any of a model's sessions to continue from.
type prefixCache struct {
	store  *store
	budget int64

	mu       sync.Mutex
	prefixes []*prefix // least recently used first
}

type prefix struct {
	*snapshot
	identity cacheKey
	cuts     []int
	tokens   []int32
	marked   bool // worth keeping even when a longer prefix continues it
}

// usable returns how many of tokens the prefix saves computing. It never claims the last without its logits.
func (p *prefix) usable(tokens []int32) int {
	common := commonPrefix(p.tokens, tokens)
	if p.identity.AtCutPoints {
		common = min(lastCut(p.cuts, common), p.length)
	}
	if common == len(tokens) && (common < p.length || p.final == nil) {
		common--
	}
	if p.recurrent != nil && common < p.length {
		return 0
	}
	return common
}

// head returns the first n positions. Only a snapshot with no recurrent state can be shortened.
func (s *snapshot) head(n int) *snapshot {
	if n == s.length {
		return s
	}
	return &snapshot{length: n, pages: s.pages[:min(divideUp(n, prism.PageTokens), len(s.pages))]}
}

// find returns the longest snapshot for the start of tokens if it is longer than atLeast. The caller must release it.
func (c *prefixCache) find(id cacheKey, tokens []int32, atLeast int) *snapshot {
	c.mu.Lock()
	defer c.mu.Unlock()
	var shortest, longest *prefix
	length := 0
	for _, p := range c.prefixes {
		if p.identity != id {
			continue
		}
		n := p.usable(tokens)
		if n > length {
			longest, length = p, n
		}
		if n == p.length && (shortest == nil || n < shortest.length) {
			shortest = p
		}
	}
	c.touch(shortest) // typically the system prompt, which other conversations will want
	c.touch(longest)
	if length <= atLeast {
		return nil
	}
	return longest.head(length).retain(c.store, bySession)
}

func (c *prefixCache) touch(p *prefix) {
	if i := slices.Index(c.prefixes, p); i >= 0 {
		c.prefixes = append(slices.Delete(c.prefixes, i, i+1), p)
	}
}

// add keeps as much of a snapshot of the start of tokens as the budget allows. The snapshot stays the caller's.
func (c *prefixCache) add(id cacheKey, l *layout, h history, from *snapshot, marked bool) {
	pages := (c.budget - int64(l.recurrentBytes)) / int64(max(l.pageBytes, 1))
	if pages < int64(len(from.pages)) {
		if l.hybrid() || pages <= 0 {
			return
		}
		from = from.head(int(pages) * prism.PageTokens)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !id.AtCutPoints {
		h = h.prefix(from.length)
	} else if i, _ := slices.BinarySearch(h.cuts, from.length); i < len(h.cuts) {
		h = h.prefix(h.cuts[i])
	}
	added := &prefix{from, id, h.cuts, h.tokens, marked && l.hybrid()}
	if i := slices.IndexFunc(c.prefixes, func(p *prefix) bool { return p.covers(added) }); i >= 0 {
		c.prefixes[i].marked = c.prefixes[i].marked || added.marked
		c.touch(c.prefixes[i])
		return
	}
	// The next prompt may well depart at the last mark, so what merely follows that must not push it out.
	if mark := c.lastMarkBefore(added); mark != nil && !added.marked {
		apart := len(mark.pages) - commonPrefix(mark.pages, added.pages)
		if l.snapshotBytes(added.length)+int64(l.recurrentBytes)+int64(apart)*int64(l.pageBytes) > c.budget {
			return
		}
		c.touch(mark)
	}
	added.retain(c.store, byCache)
	c.prefixes = append(slices.DeleteFunc(c.prefixes, func(p *prefix) bool {
		superseded := added.continues(p) && (!p.marked || p.length == added.length)
		superseded = superseded && !id.AtCutPoints
		if superseded {
			added.marked = added.marked || p.marked
			p.release(c.store, byCache)
		}
		return superseded
	}), added)
	for len(c.prefixes) > mostPrefixes || c.store.usage().Cache > c.budget {
		c.prefixes[0].release(c.store, byCache)
		c.prefixes = slices.Delete(c.prefixes, 0, 1)
	}
}

func (c *prefixCache) lastMarkBefore(end *prefix) (last *prefix) {
	for _, p := range c.prefixes {
		if p.marked && p.length < end.length && (last == nil || p.length > last.length) && end.continues(p) {
			last = p
		}
	}
	return last
}

func (p *prefix) continues(other *prefix) bool {
	return p.identity == other.identity && p.length >= other.length && commonPrefix(p.tokens, other.tokens) == len(other.tokens)
}

// covers reports whether other would add nothing to p.
func (p *prefix) covers(other *prefix) bool {
	if p.identity.AtCutPoints && !slices.Equal(p.cuts, other.cuts) {
		return false
	}
	if p.length == other.length {
		return (p.final != nil || other.final == nil) && p.continues(other)
	}
	return p.recurrent == nil && p.continues(other)
}
