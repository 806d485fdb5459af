package abi

import "unsafe"

// Loans holds the Go memory whose addresses C has been given as integers. Holding it makes it escape to the
// heap, where it does not move, and keeps it alive. runtime.Pinner would do, but it allocates for more than
// five objects.
type Loans struct{ held []unsafe.Pointer }

// End takes back everything lent.
func (l *Loans) End() {
	clear(l.held)
	l.held = l.held[:0]
}

// Lend returns an address that C may use until the loans end.
func Lend[T any](l *Loans, value *T) uintptr {
	l.held = append(l.held, unsafe.Pointer(value))
	return uintptr(unsafe.Pointer(value))
}

// LendSlice is [Lend] for a slice's elements. An empty slice is a null pointer.
func LendSlice[T any](l *Loans, values []T) uintptr {
	if len(values) == 0 {
		return 0
	}
	return Lend(l, &values[0])
}

// LendList is [LendSlice] with the slice's length.
func LendList[T any](l *Loans, values []T) List {
	return List{Items: LendSlice(l, values), Count: len(values)}
}
