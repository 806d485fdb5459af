package prism

import (
	"fmt"
	"sync"
	"unsafe"

	"prism/internal/machine"
)

// Memory hands out blocks, aligned to 64 bytes, that the garbage collector does not manage.
type Memory interface {
	Alloc(bytes int) ([]byte, error)
	// Free takes a block exactly as Alloc returned it.
	Free(block []byte)
}

// System is the operating system's memory. Its blocks start as zeros, become resident only when touched, and
// use huge pages where they can.
var System Memory = systemMemory{}

type systemMemory struct{}

func (systemMemory) Alloc(bytes int) ([]byte, error) {
	if bytes == 0 {
		return nil, nil
	}
	block, err := machine.MapPages(bytes)
	if err != nil {
		return nil, fmt.Errorf("allocate %d bytes: %w", bytes, err)
	}
	return block, nil
}

func (systemMemory) Free(block []byte) {
	if len(block) > 0 {
		machine.UnmapPages(block)
	}
}

// Floats views a block as float32 values.
func Floats(block []byte) []float32 {
	return unsafe.Slice((*float32)(unsafe.Pointer(unsafe.SliceData(block))), len(block)/4)
}

const (
	minChunk   = 4 << 20
	maxChunk   = 256 << 20
	blockAlign = 64
)

// Arena is [Memory] for blocks that die together, such as a model's weights. It lays them end to end, so that
// small ones share huge pages, and spreads them over the NUMA nodes, since every thread reads them. The zero
// value is ready, and it is safe for concurrent use.
type Arena struct {
	mu     sync.Mutex
	chunks [][]byte
	used   int // of the last chunk
}

// Alloc returns a block with unspecified contents that lives until Close.
func (a *Arena) Alloc(bytes int) ([]byte, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	last := a.lastChunk()
	if bytes > len(last)-a.used {
		// Chunks double, so that a tiny model maps little and a large one needs few.
		chunk, err := System.Alloc(roundUp(max(bytes, min(2*len(last), maxChunk)), minChunk))
		if err != nil {
			return nil, err
		}
		machine.Interleave(chunk)
		a.chunks = append(a.chunks, chunk)
		a.used = 0
		last = chunk
	}
	block := last[a.used : a.used+bytes : a.used+bytes]
	a.used += roundUp(bytes, blockAlign)
	return block, nil
}

// Free reuses the block if it is the latest. Any other stays until Close.
func (a *Arena) Free(block []byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	start := a.used - roundUp(len(block), blockAlign)
	isLatest := len(block) > 0 && start >= 0 && &a.lastChunk()[start] == &block[0]
	if isLatest {
		a.used = start
	}
}

// Close frees every block.
func (a *Arena) Close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, chunk := range a.chunks {
		System.Free(chunk)
	}
	a.chunks = nil
	a.used = 0
}

func (a *Arena) lastChunk() []byte {
	if len(a.chunks) == 0 {
		return nil
	}
	return a.chunks[len(a.chunks)-1]
}

func roundUp(n, multiple int) int { return (n + multiple - 1) / multiple * multiple }
