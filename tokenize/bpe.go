package tokenize

// shortPiece is the length up to which rescanning every pair beats a heap.
const shortPiece = 48

// apply appends the tokens of one piece. Like Hugging Face and llama.cpp, it drops a byte that the vocabulary lacks.
func (m *mergeTable) apply(ids []int32, piece string) []int32 {
	start := len(ids)
	for i := range len(piece) {
		if id := m.byteIDs[piece[i]]; id != noToken {
			ids = append(ids, id)
		}
	}
	symbols := ids[start:]
	switch {
	case len(symbols) < 2:
		return ids
	case len(symbols) <= shortPiece:
		return ids[:start+m.mergeShort(symbols)]
	default:
		return ids[:start+m.mergeLong(symbols)]
	}
}

// mergeShort merges symbols in place, lowest rank first and leftmost on a tie, and returns how many remain.
func (m *mergeTable) mergeShort(symbols []int32) int {
	var storage [shortPiece]merge
	pairs := storage[:len(symbols)-1]
	for i := range pairs {
		pairs[i] = m.find(symbols[i], symbols[i+1])
	}
	for {
		best, rank := 0, int32(noMerge)
		for i, pair := range pairs {
			if pair.rank < rank {
				best, rank = i, pair.rank
			}
		}
		if rank == noMerge {
			return len(pairs) + 1
		}
		symbols[best] = pairs[best].id
		for i := best + 1; i < len(pairs); i++ {
			symbols[i], pairs[i-1] = symbols[i+1], pairs[i]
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
func (m *mergeTable) mergeLong(symbols []int32) int {
	end := int32(len(symbols))
	links := make([]link, end)
	queue := make(pairQueue, 0, end)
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
		links[i].previous, links[i].next = i-1, i+1
		enqueue(i)
	}
	for len(queue) > 0 {
		rank, i := queue.pop()
		if links[i].rank != rank {
			continue // one of the pair has merged since
		}
		absorbed := &links[links[i].next]
		symbols[i], links[i].next, absorbed.rank = links[i].id, absorbed.next, noMerge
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
	for i := len(heap) - 1; i > 0 && heap[i] < heap[(i-1)/2]; i = (i - 1) / 2 {
		heap[i], heap[(i-1)/2] = heap[(i-1)/2], heap[i]
	}
	*q = heap
}

func (q *pairQueue) pop() (rank, position int32) {
	heap := *q
	top, last := heap[0], len(heap)-1
	i := 0
	for child := 1; child < last; i, child = child, 2*child+1 {
		if heap[child+1] < heap[child] {
			child++
		}
		if heap[last] <= heap[child] {
			break
		}
		heap[i] = heap[child]
	}
	heap[i] = heap[last]
	*q = heap[:last]
	return int32(top >> 32), int32(top)
}
