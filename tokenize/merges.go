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
}

func newMergeTable(merges []string, tokens *tokenTable) (mergeTable, error) {
	m := mergeTable{slots: make([]mergeSlot, tableSize(len(merges))), multiplier: rand.Uint64() | 1}
	for b := range m.byteIDs {
		m.byteIDs[b] = tokens.find(string([]byte{byte(b)}))
	}
	rules, err := parseMerges(merges, tokens)
	for _, rule := range rules { // a loop of its own, so that its cache misses overlap
		if slot := m.probe(rule.pair); slot.pair == 0 {
			*slot = rule
		}
	}
	return m, err
}

// parseMerges returns the merges as ids, without those that involve a token cut from the vocabulary.
func parseMerges(merges []string, tokens *tokenTable) ([]mergeSlot, error) {
	rules := make([]mergeSlot, 0, len(merges))
	var joined []byte
	id := int32(noToken)
	for rank, line := range merges {
		leftText, rightText, ok := strings.Cut(line, " ")
		if !ok {
			return nil, fmt.Errorf("merge %d of the vocabulary, %.40q, is not two tokens", rank, line)
		}
		joined = appendBytes(joined[:0], leftText)
		cut := len(joined)
		joined = appendBytes(joined, rightText)
		text := string(joined)
		if id++; !tokens.is(id, text) { // training numbers most tokens in the order of their merges
			id = tokens.find(text)
		}
		if left, right := tokens.find(text[:cut]), tokens.find(text[cut:]); min(left, right, id) != noToken {
			rules = append(rules, mergeSlot{pairKey(left, right), merge{int32(rank), id}})
		}
	}
	return rules, nil
}

func pairKey(left, right int32) uint64 { return uint64(left+1)<<32 | uint64(right) }

// probe returns the slot that holds the pair, or the free one where it belongs.
func (m *mergeTable) probe(pair uint64) *mergeSlot {
	high, low := bits.Mul64(pair*0x9e3779b97f4a7c15, m.multiplier)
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
