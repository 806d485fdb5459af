package model

import (
	"fmt"
	"math"

	"prism/gguf"
)

// maxSize bounds every size read from metadata, so that the product of two cannot overflow.
const maxSize = 1 << 24

// keys reads the metadata under one prefix and remembers the first fault, so that callers check once.
type keys struct {
	metadata gguf.Metadata
	prefix   string
	err      error
}

func (k *keys) has(name string) bool {
	_, ok := k.metadata[k.prefix+name]
	return ok
}

func (k *keys) fail(err error) {
	if k.err == nil {
		k.err = err
	}
}

// check records a fault in the named key unless ok.
func (k *keys) check(ok bool, name, format string, args ...any) {
	if !ok {
		k.fail(fmt.Errorf("%s%s %s", k.prefix, name, fmt.Sprintf(format, args...)))
	}
}

func required[T gguf.Value](k *keys, name string) T {
	value, err := gguf.Get[T](k.metadata, k.prefix+name)
	k.fail(err)
	return value
}

func optional[T gguf.Value](k *keys, name string, fallback T) T {
	if !k.has(name) {
		return fallback
	}
	return required[T](k, name)
}

// size reads a count. It is at least 1 even after a fault, so it is safe to divide by.
func (k *keys) size(name string) int {
	n := required[int](k, name)
	k.check(n >= 1 && n <= maxSize, name, "is %d, not between 1 and %d", n, maxSize)
	return min(max(n, 1), maxSize)
}

func (k *keys) sizeOr(name string, fallback int) int {
	if !k.has(name) {
		return fallback
	}
	return k.size(name)
}

// positive returns the value read from the named key after checking it.
func (k *keys) positive(name string, value float64) float64 {
	k.check(value > 0 && value <= math.MaxFloat32, name, "is %v, not a positive number", value)
	return value
}
