package gguf

import (
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
)

// Write streams a file to w. For each tensor in turn it calls data, which must write exactly that tensor's
// Size bytes. Keys are written in sorted order, so equal input gives equal files.
func Write(w io.Writer, metadata Metadata, tensors []Tensor, data func(w io.Writer, t Tensor) error) error {
	header, alignment, err := encodeHeader(metadata, tensors)
	if err != nil {
		return err
	}
	if _, err := w.Write(header); err != nil {
		return err
	}
	padding := make([]byte, alignment)
	for _, t := range tensors {
		counted := countingWriter{w: w}
		if err := data(&counted, t); err != nil {
			return err
		}
		if counted.n != t.Size() {
			return fmt.Errorf("tensor %q was given %d bytes instead of %d", t.Name, counted.n, t.Size())
		}
		if _, err := w.Write(padding[:alignUp(counted.n, alignment)-counted.n]); err != nil {
			return err
		}
	}
	return nil
}

// Size returns the exact length of the file that Write makes: the padded header, which does not depend on the
// tensors' types, plus each tensor's Size rounded up to general.alignment (32 unless set).
func Size(metadata Metadata, tensors []Tensor) (int64, error) {
	header, alignment, err := encodeHeader(metadata, tensors)
	if err != nil {
		return 0, err
	}
	return int64(len(header)) + dataSize(tensors, alignment), nil
}

// Outline returns the file that Write makes when all data is zeros. It takes memory only for the header.
func Outline(metadata Metadata, tensors []Tensor) (*File, error) {
	header, alignment, err := encodeHeader(metadata, tensors)
	if err != nil {
		return nil, err
	}
	return Read(zeroPadded(header), int64(len(header))+dataSize(tensors, alignment))
}

func dataSize(tensors []Tensor, alignment int64) int64 {
	var size int64
	for _, t := range tensors {
		size += alignUp(t.Size(), alignment)
	}
	return size
}

// zeroPadded reads as its bytes, followed by endless zeros.
type zeroPadded []byte

func (b zeroPadded) ReadAt(p []byte, offset int64) (int, error) {
	n := copy(p, b[min(offset, int64(len(b))):])
	clear(p[n:])
	return len(p), nil
}

type countingWriter struct {
	w io.Writer
	n int64
}

func (c *countingWriter) Write(p []byte) (int, error) {
	n, err := c.w.Write(p)
	c.n += int64(n)
	return n, err
}

// encodeHeader returns everything before the data, padding included.
func encodeHeader(metadata Metadata, tensors []Tensor) (b []byte, alignment int64, err error) {
	alignment, err = metadata.alignment()
	if err != nil {
		return nil, 0, err
	}
	if _, err := indexTensors(tensors); err != nil {
		return nil, 0, err
	}
	b = le.AppendUint32([]byte(magic), version)
	b = le.AppendUint64(b, uint64(len(tensors)))
	b = le.AppendUint64(b, uint64(len(metadata)))
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		b = appendString(b, key)
		b, err = appendValue(b, metadata[key])
		if err != nil {
			return nil, 0, fmt.Errorf("metadata key %s: %w", key, err)
		}
	}
	var offset int64
	for _, t := range tensors {
		b = appendString(b, t.Name)
		b = le.AppendUint32(b, uint32(len(t.Shape)))
		for _, n := range t.Shape {
			b = le.AppendUint64(b, uint64(n))
		}
		b = le.AppendUint32(b, uint32(t.Type))
		b = le.AppendUint64(b, uint64(offset))
		offset += alignUp(t.Size(), alignment)
	}
	end := int64(len(b))
	return append(b, make([]byte, alignUp(end, alignment)-end)...), alignment, nil
}

func appendString(b []byte, s string) []byte {
	b = le.AppendUint64(b, uint64(len(s)))
	return append(b, s...)
}

var valueKinds = map[reflect.Type]uint32{
	reflect.TypeFor[uint8]():   kindUint8,
	reflect.TypeFor[int8]():    kindInt8,
	reflect.TypeFor[uint16]():  kindUint16,
	reflect.TypeFor[int16]():   kindInt16,
	reflect.TypeFor[uint32]():  kindUint32,
	reflect.TypeFor[int32]():   kindInt32,
	reflect.TypeFor[uint64]():  kindUint64,
	reflect.TypeFor[int64]():   kindInt64,
	reflect.TypeFor[float32](): kindFloat32,
	reflect.TypeFor[float64](): kindFloat64,
	reflect.TypeFor[bool]():    kindBool,
	reflect.TypeFor[string]():  kindString,
}

// appendKind writes a value's type and, for an array, its elements' type and its length.
func appendKind(b []byte, value any) ([]byte, error) {
	if kind, ok := valueKinds[reflect.TypeOf(value)]; ok {
		return le.AppendUint32(b, kind), nil
	}
	if slice := reflect.ValueOf(value); slice.Kind() == reflect.Slice {
		if kind, ok := valueKinds[slice.Type().Elem()]; ok {
			b = le.AppendUint32(b, kindArray)
			b = le.AppendUint32(b, kind)
			return le.AppendUint64(b, uint64(slice.Len())), nil
		}
	}
	return nil, fmt.Errorf("GGUF has no type for %T; numbers need a size, as in uint32", value)
}

func appendValue(b []byte, value any) ([]byte, error) {
	b, err := appendKind(b, value)
	if err != nil {
		return nil, err
	}
	switch value := value.(type) {
	case string:
		return appendString(b, value), nil
	case []string:
		for _, s := range value {
			b = appendString(b, s)
		}
		return b, nil
	}
	return binary.Append(b, le, value)
}
