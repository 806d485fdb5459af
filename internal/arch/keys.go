package arch

import (
	"fmt"
	"math"

	"prism/gguf"
)

// maxSize bounds every size read from metadata, so that the product of two cannot overflow.
const maxSize = 1 << 24

// Keys reads the metadata under one prefix and remembers the first fault, so that callers check once.
type Keys struct {
	Metadata gguf.Metadata
	Prefix   string // with its final dot
	Err      error
}

// Has reports whether the file has the key.
func (k *Keys) Has(name string) bool {
	_, ok := k.Metadata[k.Prefix+name]
	return ok
}

// Fail records err, which may be nil, unless there was an earlier fault.
func (k *Keys) Fail(err error) {
	if k.Err == nil {
		k.Err = err
	}
}

// Check records a fault in the named key unless ok. The message continues a sentence begun by the key.
func (k *Keys) Check(ok bool, name, format string, args ...any) {
	if !ok {
		k.Fail(fmt.Errorf("%s%s %s", k.Prefix, name, fmt.Sprintf(format, args...)))
	}
}

// Required reads a key whose absence is a fault.
func Required[T gguf.Value](k *Keys, name string) T {
	value, err := gguf.Get[T](k.Metadata, k.Prefix+name)
	k.Fail(err)
	return value
}

// Optional reads a key, or returns fallback if it is absent.
func Optional[T gguf.Value](k *Keys, name string, fallback T) T {
	if !k.Has(name) {
		return fallback
	}
	return Required[T](k, name)
}

// Size reads a count. It is at least 1 even after a fault, so it is safe to divide by.
func (k *Keys) Size(name string) int {
	n := Required[int](k, name)
	k.checkRange(name, n, maxSize)
	return min(max(n, 1), maxSize)
}

func (k *Keys) sizeOr(name string, fallback int) int {
	if !k.Has(name) {
		return fallback
	}
	return k.Size(name)
}

func (k *Keys) checkRange(name string, value, limit int) {
	k.Check(value >= 1 && value <= limit, name, "is %d, not between 1 and %d", value, limit)
}

func (k *Keys) checkPositive(name string, value float64) {
	k.Check(value > 0 && value <= math.MaxFloat32, name, "is %v, not a positive number", value)
}
