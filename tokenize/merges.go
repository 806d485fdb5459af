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
	var joined []byte
	for rank, line := range merges {
		left, right, ok := strings.Cut(line, " ")
		if !ok {
			return mergeTable{}, fmt.Errorf("merge %d of the vocabulary, %.40q, is not two tokens", rank, line)
		}
		joined = appendBytes(joined[:0], left)
		cut := len(joined)
		joined = appendBytes(joined, right)
		text := string(joined)
		m.add(tokens.find(text[:cut]), tokens.find(text[cut:]), merge{int32(rank), tokens.find(text)})
	}
	return m, nil
}

// add records a merge, unless the pair has one already or it involves a token that was cut from the vocabulary.
func (m *mergeTable) add(left, right int32, result merge) {
	if left == noToken || right == noToken || result.id == noToken {
		return
	}
	if slot, pair := m.probe(left, right); slot.pair == 0 {
		*slot = mergeSlot{pair, result}
	}
}

// probe returns the slot that holds the pair, or the free one where it belongs.
func (m *mergeTable) probe(left, right int32) (*mergeSlot, uint64) {
	pair := uint64(left+1)<<32 | uint64(right)
	high, low := bits.Mul64(pair*0x9e3779b97f4a7c15, m.multiplier)
	for i := high ^ low; ; i++ {
		if slot := &m.slots[i&uint64(len(m.slots)-1)]; slot.pair == pair || slot.pair == 0 {
			return slot, pair
		}
	}
}

func (m *mergeTable) find(left, right int32) merge {
	if slot, _ := m.probe(left, right); slot.pair != 0 {
		return slot.merge
	}
	return merge{rank: noMerge}
}
