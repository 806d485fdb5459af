package model

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"slices"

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

func (a arithmetic) String() string {
	kv := map[prism.CacheType]string{prism.CacheF16: "f16", prism.CacheF32: "f32", prism.CacheQ8: "q8"}[prism.CacheType(a.KV)]
	text := fmt.Sprintf("%v kernels, %s cache, layers %d to %d", prism.ISA(a.ISA), kv, a.From, a.To)
	if a.Exact {
		text += ", exact"
	}
	if a.Chunkwise {
		text += ", chunkwise"
	}
	return text
}

// accept says why state made under another identity cannot be used under this one.
func (id identity) accept(other identity) error {
	switch {
	case other.Model != id.Model:
		return fmt.Errorf("%w: it was computed by another model", ErrMismatch)
	case other.Adapters != id.Adapters:
		return fmt.Errorf("%w: it was computed with other adapters or scales", ErrMismatch)
	case other.Arithmetic != id.Arithmetic:
		return fmt.Errorf("%w: it was computed with %v, not %v", ErrMismatch, other.Arithmetic, id.Arithmetic)
	}
	return nil
}

// hashWeights tells models apart by their configuration and every weight, from checksums taken while loading.
func (m *Model) hashWeights() [sha256.Size]byte {
	w, digest := m.weights, sha256.New()
	_, _ = fmt.Fprintln(digest, m.info.Config, w.embedding.tensor.Type, digestOf(w.embedding.checksums))
	for _, key := range rotationKeys {
		_, _ = fmt.Fprintln(digest, m.file.Metadata[rotationPrefix+key])
	}
	for _, name := range slices.Sorted(maps.Keys(w.linears)) {
		_, _ = fmt.Fprintln(digest, name, w.linears[name].tensor.Type, w.linears[name].digest)
	}
	for _, v := range w.vectors {
		_, _ = fmt.Fprintln(digest, v.tensor.Name, digestOf(v.values))
	}
	return [sha256.Size]byte(digest.Sum(nil))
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
