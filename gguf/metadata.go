package gguf

import (
	"errors"
	"fmt"
	"math"
	"reflect"
)

// ErrMissingKey is wrapped by the error that Get returns for an absent key.
var ErrMissingKey = errors.New("missing metadata key")

// Metadata holds a file's keys. Each value has the Go type that matches its type in the file:
// a sized integer such as uint32, float32, float64, bool or string, or a slice of one of those.
type Metadata map[string]any

// Value lists the types that Get can return. Files disagree on the widths of numbers,
// so any integer that fits reads as an integer type, and any number as a float type.
type Value interface {
	int | int32 | float32 | float64 | bool | string | []int | []int32 | []float32 | []bool | []string
}

// Get returns the value of key. The error wraps ErrMissingKey if it is absent; any other error means a value
// of the wrong type. A slice may share memory with m.
func Get[T Value](m Metadata, key string) (T, error) {
	var result T
	stored, ok := m[key]
	if !ok {
		return result, fmt.Errorf("%w %s", ErrMissingKey, key)
	}
	if exact, ok := stored.(T); ok {
		return exact, nil
	}
	var converted T
	if !assign(reflect.ValueOf(&converted).Elem(), reflect.ValueOf(stored)) {
		return result, fmt.Errorf("metadata key %s holds a %T that cannot be read as %T", key, stored, result)
	}
	return converted, nil
}

// GetOr is like Get but returns fallback when key is absent. A value of the wrong type is still an error.
func GetOr[T Value](m Metadata, key string, fallback T) (T, error) {
	if _, ok := m[key]; !ok {
		return fallback, nil
	}
	return Get[T](m, key)
}

// assign stores a number, or a slice of numbers, in dst and reports whether it fits.
func assign(dst, src reflect.Value) bool {
	switch {
	case dst.Kind() == reflect.Slice && src.Kind() == reflect.Slice:
		dst.Set(reflect.MakeSlice(dst.Type(), src.Len(), src.Len()))
		for i := range src.Len() {
			if !assign(dst.Index(i), src.Index(i)) {
				return false
			}
		}
	case dst.CanFloat() && (src.CanFloat() || src.CanInt() || src.CanUint()):
		dst.Set(src.Convert(dst.Type()))
	case dst.CanInt() && src.CanInt() && !dst.OverflowInt(src.Int()):
		dst.SetInt(src.Int())
	case dst.CanInt() && src.CanUint() && src.Uint() <= math.MaxInt64 && !dst.OverflowInt(int64(src.Uint())):
		dst.SetInt(int64(src.Uint()))
	default:
		return false
	}
	return true
}

// alignment returns the boundary on which tensor data starts.
func (m Metadata) alignment() (int64, error) {
	n, err := GetOr(m, "general.alignment", 32)
	if err != nil {
		return 0, err
	}
	if n < 1 || n > maxAlignment || n&(n-1) != 0 {
		return 0, fmt.Errorf("general.alignment is %d, not a power of two up to %d", n, maxAlignment)
	}
	return int64(n), nil
}

// alignUp needs an alignment that is a power of two.
func alignUp(n, alignment int64) int64 { return (n + alignment - 1) &^ (alignment - 1) }
