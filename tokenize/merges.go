package tokenize

import (
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"
	"strings"
)

// noMerge is the rank of a pair that does not merge.
const noMerge = math.MaxInt32

// merge is what becomes of a pair of tokens. Lower ranks merge first.
type merge struct{ rank, id int32 }

type mergeSlot struct {
	pair uint64 // zero when the slot is free
	merge
}

// mergeTable finds the merge of two tokens.
type mergeTable struct {
	byteIDs    [256]int32
	slots      []mergeSlot // open addressing; a power of two long
	multiplier uint64      // random, so that no file can be made to collide
	characters *tokenTable // if set, merging begins with the characters that are tokens
}

func newMergeTable(rules []mergeSlot, tokens *tokenTable) mergeTable {
	m := mergeTable{slots: make([]mergeSlot, tableSize(len(rules))), multiplier: rand.Uint64() | 1}
	for b := range m.byteIDs {
		m.byteIDs[b] = tokens.find(string([]byte{byte(b)}))
	}
	for _, rule := range rules { // a loop of its own, so that its cache misses overlap
		if slot := m.probe(rule.pair); slot.pair == 0 { // The first of two equal merges counts.
			*slot = rule
		}
	}
	return m
}

// newCharacterMerges is newMergeTable for merges that begin with characters.
func newCharacterMerges(rules []mergeSlot, tokens *tokenTable) mergeTable {
	m := newMergeTable(rules, tokens)
	m.characters = tokens
	return m
}

// parseMerges returns the merges as ids, without those that involve a token cut from the vocabulary.
func parseMerges(v *vocabulary, tokens *tokenTable) ([]mergeSlot, error) {
	rules := make([]mergeSlot, 0, len(v.merges))
	var joined []byte
	id := int32(noToken)
	for rank, line := range v.merges {
		leftText, rightText, ok := strings.Cut(line, " ")
		if !ok {
			return nil, fmt.Errorf("merge %d of the vocabulary, %.40q, is not two tokens", rank, line)
		}
		joined = v.scheme.appendToken(joined[:0], leftText)
		cut := len(joined)
		joined = v.scheme.appendToken(joined, rightText)
		text := string(joined)
		// Training numbers most tokens in the order of their merges, which saves a look-up.
		id++
		if !tokens.is(id, text) {
			id = tokens.find(text)
		}
		left := tokens.find(text[:cut])
		right := tokens.find(text[cut:])
		if left != noToken && right != noToken && id != noToken {
			result := merge{rank: int32(rank), id: id}
			rules = append(rules, mergeSlot{pair: pairKey(left, right), merge: result})
		}
	}
	return rules, nil
}

// pairKey is never zero.
func pairKey(left, right int32) uint64 { return uint64(left+1)<<32 | uint64(right) }

// probe returns the slot that holds the pair, or the free one where it belongs.
func (m *mergeTable) probe(pair uint64) *mergeSlot {
	const goldenRatio = 0x9e3779b97f4a7c15 // spreads small ids over all 64 bits
	high, low := bits.Mul64(pair*goldenRatio, m.multiplier)
	for i := high ^ low; ; i++ {
		if slot := &m.slots[i&uint64(len(m.slots)-1)]; slot.pair == pair || slot.pair == 0 {
			return slot
		}
	}
}

func (m *mergeTable) find(left, right int32) merge {
	if slot := m.probe(pairKey(left, right)); slot.pair != 0 {
		return slot.merge
	}
	return merge{rank: noMerge}
}
