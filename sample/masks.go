package sample

import "prism/sample/internal/grammar"

// maxMasks is how many masks a sampler keeps. A reply returns to few positions, such as inside a string.
const maxMasks = 16

// mask is the outcome of a walk of the vocabulary's trie from a position in a grammar.
type mask struct {
	from     *grammar.State
	limit    int    // on the nodes to visit
	finished bool   // within that limit
	tokens   bitset // those whose text can follow, if finished
	lastUse  uint64
}

// masks holds the masks that were used last.
type masks struct {
	recent [maxMasks]mask
	uses   uint64
	path   []*grammar.State // scratch: the position after each byte of a node's prefix
}

// get returns the mask at a position, valid until the next call.
func (c *masks) get(a *grammar.Automaton, v *Vocabulary, from *grammar.State, limit int) *mask {
	c.uses++
	oldest := &c.recent[0]
	for i := range c.recent {
		m := &c.recent[i]
		if m.from == from && m.limit == limit {
			m.lastUse = c.uses
			return m
		}
		if m.lastUse < oldest.lastUse {
			oldest = m
		}
	}
	*oldest = mask{from: from, limit: limit, tokens: oldest.tokens, lastUse: c.uses}
	c.walk(a, v, oldest)
	if a.Err() != nil {
		oldest.from = nil // the walk means nothing, so it must not be found again
	}
	return oldest
}

func (c *masks) walk(a *grammar.Automaton, v *Vocabulary, m *mask) {
	if m.tokens == nil {
		m.tokens = newBitset(v.size)
	}
	reach := plainReach(a, m.from)
	copy(m.tokens, v.trie().plain[reach])
	nodes := v.trie().nodes
	path := append(c.path[:0], m.from)
	at := 0
	for left := m.limit; left > 0 && at < len(nodes); left-- {
		node := &nodes[at]
		if node.plain <= reach { // all its tokens are in the mask already
			at = int(node.skip)
			continue
		}
		next := a.Step(path[node.depth], node.last)
		if next == grammar.Dead {
			at = int(node.skip)
			continue
		}
		if node.token != noToken {
			m.tokens.add(node.token)
		}
		path = append(path[:node.depth+1], next)
		at++
	}
	m.finished = at == len(nodes)
	c.path = path
}
