package tokenize

import (
	"slices"
	"unicode/utf8"
)

// shortPiece is the length up to which rescanning every pair beats a heap.
const shortPiece = 48

// mergeScratch is memory that one encoder uses again for each long piece.
type mergeScratch struct {
	text  []byte
	links []link
	queue pairQueue
}

// appendSymbols appends the tokens that merging begins with. Like Hugging Face and llama.cpp, it drops a byte
// that the vocabulary lacks.
func (m *mergeTable) appendSymbols(ids []int32, piece string) []int32 {
	for i := 0; i < len(piece); i++ {
		id := m.byteIDs[piece[i]]
		if m.characters != nil && piece[i] >= utf8.RuneSelf {
			_, size := utf8.DecodeRuneInString(piece[i:])
			if whole := m.characters.find(piece[i : i+size]); whole != noToken {
				id = whole
				i += size - 1
			}
		}
		if id != noToken {
			ids = append(ids, id)
		}
	}
	return ids
}

// apply appends the tokens of one piece.
func (m *mergeTable) apply(ids []int32, piece string, scratch *mergeScratch) []int32 {
	start := len(ids)
	ids = m.appendSymbols(ids, piece)
	symbols := ids[start:]
	switch {
	case len(symbols) < 2:
		return ids
	case len(symbols) <= shortPiece:
		return ids[:start+m.mergeShort(symbols)]
	default:
		return ids[:start+m.mergeLong(symbols, scratch)]
	}
}

// mergeShort merges symbols in place, lowest rank first and leftmost on a tie, and returns how many remain.
func (m *mergeTable) mergeShort(symbols []int32) int {
	var storage [shortPiece]merge
	pairs := storage[:len(symbols)-1] // pairs[i] joins symbols i and i+1
	for i := range pairs {
		pairs[i] = m.find(symbols[i], symbols[i+1])
	}
	for {
		best := 0
		bestRank := int32(noMerge)
		for i, pair := range pairs {
			if pair.rank < bestRank {
				best = i
				bestRank = pair.rank
			}
		}
		if bestRank == noMerge {
			return len(pairs) + 1
		}
		symbols[best] = pairs[best].id
		for i := best + 1; i < len(pairs); i++ { // close the gap
			symbols[i] = symbols[i+1]
			pairs[i-1] = pairs[i]
		}
		pairs = pairs[:len(pairs)-1]
		if best > 0 {
			pairs[best-1] = m.find(symbols[best-1], symbols[best])
		}
		if best < len(pairs) {
			pairs[best] = m.find(symbols[best], symbols[best+1])
		}
	}
}

// link chains the symbols that remain of a long piece, and holds a symbol's merge with the next.
type link struct {
	previous, next int32
	merge
}

// mergeLong does what mergeShort does in n log n time.
func (m *mergeTable) mergeLong(symbols []int32, scratch *mergeScratch) int {
	end := int32(len(symbols))
	scratch.links = slices.Grow(scratch.links[:0], len(symbols))
	links := scratch.links[:end]
	queue := &scratch.queue // left empty by the last call
	enqueue := func(i int32) {
		links[i].rank = noMerge
		if next := links[i].next; next < end {
			links[i].merge = m.find(symbols[i], symbols[next])
		}
		if links[i].rank != noMerge {
			queue.push(links[i].rank, i)
		}
	}
	for i := range end {
		links[i] = link{previous: i - 1, next: i + 1}
		enqueue(i)
	}
	for len(*queue) > 0 {
		rank, i := queue.pop()
		if links[i].rank != rank {
			continue // one of the pair has merged since
		}
		absorbed := &links[links[i].next]
		absorbed.rank = noMerge
		symbols[i] = links[i].id
		links[i].next = absorbed.next
		if absorbed.next < end {
			links[absorbed.next].previous = i
		}
		enqueue(i)
		if links[i].previous >= 0 {
			enqueue(links[i].previous)
		}
	}
	count := 0
	for i := int32(0); i < end; i = links[i].next {
		symbols[count] = symbols[i]
		count++
	}
	return count
}

// pairQueue is a binary min-heap of (rank, position). container/heap would allocate for every entry.
type pairQueue []uint64

func (q *pairQueue) push(rank, position int32) {
	heap := append(*q, uint64(rank)<<32|uint64(position))
	for i := len(heap) - 1; i > 0; {
		parent := (i - 1) / 2
		if heap[parent] <= heap[i] {
			break
		}
		heap[i], heap[parent] = heap[parent], heap[i]
		i = parent
	}
	*q = heap
}

func (q *pairQueue) pop() (rank, position int32) {
	heap := *q
	top := heap[0]
	// The last entry sinks from the top to where it belongs.
	last := len(heap) - 1
	hole := 0
	for child := 1; child < last; child = 2*hole + 1 {
		if heap[child+1] < heap[child] {
			child++
		}
		if heap[last] <= heap[child] {
			break
		}
		heap[hole] = heap[child]
		hole = child
	}
	heap[hole] = heap[last]
	*q = heap[:last]
	return int32(top >> 32), int32(top)
}
