package verify

import (
	"bytes"
	"cmp"
	"fmt"
	"math/bits"
	"os"
	"unsafe"
)

const (
	blockAlign = 64
	// marginBytes before a block, and any that alignment leaves after it, must keep their junk.
	marginBytes = 256
)

// guardedMemory is a [prism.Memory] whose blocks start as junk and end at a page that faults.
// It keeps freed regions for reuse, since mapping one costs more than most cases do.
type guardedMemory struct {
	junk   byte
	live   map[*byte]guardedBlock
	spare  map[int][][]byte // regions, by their size without the guard page
	damage error
}

type guardedBlock struct {
	region     []byte
	start, end int
	junk       byte
}

func (b guardedBlock) size() int { return len(b.region) - os.Getpagesize() }

func (b guardedBlock) damage() error {
	for _, margin := range [][]byte{b.region[b.start-marginBytes : b.start], b.region[b.end:b.size()]} {
		if bytes.Count(margin, []byte{b.junk}) != len(margin) {
			return fmt.Errorf("memory next to a block of %d bytes was overwritten", b.end-b.start)
		}
	}
	return nil
}

func (m *guardedMemory) Alloc(bytes int) ([]byte, error) { return m.alloc(bytes, blockAlign) }

func (m *guardedMemory) alloc(bytes, align int) ([]byte, error) {
	if bytes == 0 {
		return []byte{}, nil
	}
	if m.live == nil {
		m.live = map[*byte]guardedBlock{}
		m.spare = map[int][][]byte{}
	}
	// Sizes are powers of two, so that a spare region often fits.
	size := max(1<<bits.Len(uint(bytes+blockAlign+marginBytes)), os.Getpagesize())
	region, err := m.region(size)
	if err != nil {
		return nil, setupError{fmt.Errorf("allocate %d guarded bytes: %w", size, err)}
	}
	start := (size - bytes) / align * align // as near the guard page as can be
	fillBytes(region[start-marginBytes:size], m.junk)
	m.live[&region[start]] = guardedBlock{region: region, start: start, end: start + bytes, junk: m.junk}
	return region[start : start+bytes : start+bytes], nil
}

func (m *guardedMemory) region(size int) ([]byte, error) {
	spare := m.spare[size]
	if len(spare) == 0 {
		return mapGuarded(size, os.Getpagesize())
	}
	m.spare[size] = spare[:len(spare)-1]
	return spare[len(spare)-1], nil
}

func (m *guardedMemory) Free(block []byte) {
	if len(block) == 0 {
		return
	}
	b := m.live[&block[0]]
	delete(m.live, &block[0])
	m.damage = cmp.Or(m.damage, b.damage())
	m.spare[b.size()] = append(m.spare[b.size()], b.region)
}

// inspect reports a write to the margin of any block since the last freeAll.
func (m *guardedMemory) inspect() error {
	for _, b := range m.live {
		m.damage = cmp.Or(m.damage, b.damage())
	}
	return m.damage
}

func (m *guardedMemory) freeAll() {
	for _, b := range m.live {
		m.Free(b.region[b.start:b.end])
	}
	m.damage = nil
}

func (m *guardedMemory) close() {
	m.freeAll()
	for _, regions := range m.spare {
		for _, region := range regions {
			unmapGuarded(region)
		}
	}
	m.live = nil
	m.spare = nil
}

// fillBytes copies what it has filled so far, which is much faster than a loop over bytes.
func fillBytes(block []byte, value byte) {
	block[0] = value
	for done := 1; done < len(block); {
		done += copy(block[done:], block[:min(done, 16<<10)])
	}
}

func asBytes[T float32 | int32](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), 4*len(values))
}

// guardedInts copies values into guarded memory.
func (t *trial) guardedInts(values []int32) []int32 {
	if values == nil {
		return nil
	}
	block := t.junk(4 * len(values))
	copy(block, asBytes(values))
	return unsafe.Slice((*int32)(unsafe.Pointer(&block[0])), len(values))
}
