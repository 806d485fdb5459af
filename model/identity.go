package model

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"

	"prism"
	"prism/gguf"
)

// An identity covers everything but the input that the bits of a state depend on. It is written to saved sessions.
type identity struct {
	Model, Adapters [sha256.Size]byte
	Arithmetic      arithmetic
}

type arithmetic struct {
	ISA, KV          uint8
	Exact, Chunkwise bool
	From, To         uint16
}

// arithmeticRevision rises whenever a change to the kernels or the pass changes a bit of any state.
const arithmeticRevision = 2

// The numbers that files hold for kernels and cache types. Add to these, and never change one.
var (
	isaNumbers = map[string]uint8{
		"scalar": 1, "avx2": 2, "avxvnni": 3, "avx512vnni": 4, "avx512": 5, "neon": 6, "i8mm": 7,
	}
	cacheNumbers = map[prism.CacheType]uint8{
		prism.CacheF16: 0, prism.CacheF32: 1, prism.CacheQ8: 2, prism.CacheInt8: 3, prism.CacheQ4: 4,
	}
)

// accept says why state made under another identity cannot be used under this one.
func (id identity) accept(other identity) error {
	switch {
	case other.Model != id.Model:
		return fmt.Errorf("%w: it was computed by another model", ErrMismatch)
	case other.Adapters != id.Adapters:
		return fmt.Errorf("%w: it was computed with other adapters or scales", ErrMismatch)
	case other.Arithmetic.From != id.Arithmetic.From || other.Arithmetic.To != id.Arithmetic.To:
		return fmt.Errorf("%w: it was computed by another range of layers", ErrMismatch)
	}
	return nil
}

func digestOf[T uint32 | float32](values []T) [sha256.Size]byte {
	data, _ := binary.Append(nil, binary.LittleEndian, values) // fails only for other types
	return sha256.Sum256(data)
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A rowSummer notes the checksum of each row of a tensor that is read through it, while the bytes are in the CPU's
// cache anyway. Reads must be of whole rows.
type rowSummer struct {
	data      io.ReaderAt
	rowBytes  int
	checksums []uint32
}

func sumRows(t gguf.Tensor, data io.ReaderAt) rowSummer {
	return rowSummer{data, t.RowBytes(), make([]uint32, t.Rows())}
}

func (r rowSummer) ReadAt(p []byte, offset int64) (int, error) {
	n, err := r.data.ReadAt(p, offset)
	checksums := r.checksums[offset/int64(r.rowBytes):]
	for i := range n / r.rowBytes {
		checksums[i] = crc32.Checksum(p[i*r.rowBytes:][:r.rowBytes], castagnoli)
	}
	return n, err
}
