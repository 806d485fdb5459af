package gguf

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"unsafe"
)

const (
	magic   = "GGUF"
	version = 3

	maxHeaderBytes = 256 << 20
	maxKeys        = 1 << 16
	maxTensors     = 1 << 16
	maxNameBytes   = 1 << 10
	maxRank        = 4
	maxWeights     = 1 << 40
	maxOffset      = 1 << 60
	maxAlignment   = 1 << 20

	windowBytes = 256 << 10
)

// The types of metadata values, as numbered in files.
const (
	kindUint8 uint32 = iota
	kindInt8
	kindUint16
	kindInt16
	kindUint32
	kindInt32
	kindFloat32
	kindBool
	kindString
	kindArray
	kindUint64
	kindInt64
	kindFloat64
)

// checkMagic names the things that people commonly end up with in place of a model.
func checkMagic(source io.ReaderAt) error {
	start := make([]byte, 64)
	n, err := source.ReadAt(start, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	start = start[:n]
	var cause string
	switch {
	case bytes.HasPrefix(start, []byte(magic)):
		return nil
	case n == 0:
		return fmt.Errorf("%w: it is empty; download it again", ErrTruncated)
	case bytes.Contains(start, []byte("version https://git-lfs")):
		cause = "it is a Git LFS pointer; run `git lfs pull`, or download the file itself"
	case n > 9 && string(start[4:10]) == "\x00\x00\x00\x00{\"": // a 64-bit length, then JSON
		cause = "it holds safetensors; name the folder that has it and its config.json"
	case bytes.HasPrefix(bytes.TrimLeft(start, "\ufeff \t\r\n"), []byte("<")):
		cause = "it is an HTML page; download from the file's /resolve/ link, or use `prism pull`"
	default:
		cause = fmt.Sprintf("it starts with %q", start[:min(n, 8)])
	}
	return fmt.Errorf("%w: %s", ErrNotGGUF, cause)
}

// A headerReader parses the front of a file through windows that are never written twice, so that strings
// can point into them. After its first error it returns zeros, and err tells why.
type headerReader struct {
	source io.ReaderAt
	size   int64
	offset int64 // of the next byte, which is window[used]
	window []byte
	used   int // Counting spares the write barrier that reslicing window would meet for each string.
	err    error
}

func (r *headerReader) fail(format string, args ...any) {
	if r.err == nil {
		r.err = fmt.Errorf(format, args...)
	}
	r.window = nil
	r.used = 0
}

// holds reports whether count more items of the given size can exist. It guards every allocation.
func (r *headerReader) holds(count, size uint64) bool {
	switch {
	case count > uint64(r.size-r.offset)/size:
		r.fail("%w: its header runs past its %d bytes; download it again", ErrTruncated, r.size)
	case count > uint64(maxHeaderBytes-r.offset)/size:
		r.fail("the header is over the limit of %d MiB", maxHeaderBytes>>20)
	}
	return r.err == nil
}

// take returns the next n bytes, or nil after an error.
func (r *headerReader) take(n uint64) []byte {
	if n > uint64(len(r.window)-r.used) && !r.refill(n) {
		return nil
	}
	taken := r.window[r.used:][:n]
	r.used += int(n)
	r.offset += int64(n)
	return taken
}

// refill starts a new window that has at least the next n bytes.
func (r *headerReader) refill(n uint64) bool {
	if !r.holds(n, 1) {
		return false
	}
	left := min(r.size, maxHeaderBytes) - r.offset
	r.window = make([]byte, min(int64(n)+windowBytes, left))
	r.used = 0
	if _, err := io.ReadFull(io.NewSectionReader(r.source, r.offset, r.size), r.window); err != nil {
		r.fail("%w", err)
	}
	return r.err == nil
}

func (r *headerReader) uint32() uint32 {
	if b := r.take(4); b != nil {
		return le.Uint32(b)
	}
	return 0
}

func (r *headerReader) uint64() uint64 {
	if b := r.take(8); b != nil {
		return le.Uint64(b)
	}
	return 0
}

func (r *headerReader) string() string {
	b := r.take(r.uint64())
	return unsafe.String(unsafe.SliceData(b), len(b))
}

// count reads a number of entries and checks it against a limit.
func (r *headerReader) count(what string, limit uint64) int {
	n := r.uint64()
	if n > limit {
		r.fail("the header claims %d %s; the limit is %d", n, what, limit)
		return 0
	}
	return int(n)
}

// read parses everything before the data. Tensor offsets are still relative to the data.
func (r *headerReader) read() (Metadata, []Tensor, error) {
	r.take(uint64(len(magic)))
	switch v := r.uint32(); v {
	case 2, version: // The two have the same layout.
	case 2 << 24, version << 24:
		r.fail("the file is big-endian; use a little-endian one")
	default:
		r.fail("GGUF version %d is not supported, only 2 and 3", v)
	}
	tensorCount := r.count("tensors", maxTensors)
	keyCount := r.count("keys", maxKeys)
	metadata := Metadata{}
	for i := 0; i < keyCount && r.err == nil; i++ {
		key := r.string()
		if _, ok := metadata[key]; ok {
			r.fail("metadata key %.80q appears twice", key)
		}
		metadata[key] = r.value(key)
	}
	var tensors []Tensor
	for i := 0; i < tensorCount && r.err == nil; i++ {
		tensors = append(tensors, r.tensor())
	}
	return metadata, tensors, r.err
}

func (r *headerReader) tensor() Tensor {
	t := Tensor{Name: strings.Clone(r.string())} // A name alone should not keep each part's window alive.
	rank := r.uint32()
	if rank > maxRank {
		r.fail("tensor %.80q has %d dimensions, not 1 to %d", t.Name, rank, maxRank)
		return t
	}
	t.Shape = make([]int, rank)
	for i := range t.Shape {
		t.Shape[i] = int(r.uint64())
	}
	t.Type = Type(r.uint32())
	if t.Type == i2sType {
		t.Type = PQ2_0
		t.fromI2S = true
	}
	offset := r.uint64()
	if offset > maxOffset {
		r.fail("tensor %.80q has the impossible offset %d", t.Name, offset)
	}
	t.Offset = int64(offset)
	return t
}

func (r *headerReader) value(key string) any {
	kind := r.uint32()
	count := uint64(1)
	array := kind == kindArray
	if array {
		kind = r.uint32()
		count = r.uint64()
	}
	read, ok := valueReaders[kind]
	if !ok {
		r.fail("metadata key %.80q has values of the unsupported type %d", key, kind)
		return nil
	}
	return read(r, count, array)
}

// valueReaders read count values and return the slice if array is set, else the one value.
var valueReaders = map[uint32]func(r *headerReader, count uint64, array bool) any{
	kindUint8:   readFixed[uint8],
	kindUint16:  readFixed[uint16],
	kindUint32:  readFixed[uint32],
	kindUint64:  readFixed[uint64],
	kindInt8:    readFixed[int8],
	kindInt16:   readFixed[int16],
	kindInt32:   readFixed[int32],
	kindInt64:   readFixed[int64],
	kindFloat32: readFixed[float32],
	kindFloat64: readFixed[float64],
	kindBool:    readFixed[bool],
	kindString:  readStrings,
}

func readFixed[T any](r *headerReader, count uint64, array bool) any {
	size := uint64(binary.Size(new(T)))
	if !r.holds(count, size) {
		return nil
	}
	values := make([]T, count)
	if _, err := binary.Decode(r.take(count*size), le, values); err != nil {
		r.fail("%w", err)
	}
	if array {
		return values
	}
	return values[0]
}

func readStrings(r *headerReader, count uint64, array bool) any {
	if !array {
		return r.string()
	}
	if !r.holds(count, 8) {
		return nil
	}
	values := make([]string, count)
	for i := 0; i < len(values) && r.err == nil; i++ {
		values[i] = r.string()
	}
	return values
}
