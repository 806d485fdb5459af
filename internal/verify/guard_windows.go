package verify

import (
	"unsafe"

	"golang.org/x/sys/windows"

	"prism"
)

// mapGuarded returns size usable bytes followed by guard bytes that fault.
func mapGuarded(size, guard int) ([]byte, error) {
	region, err := prism.System.Alloc(size + guard)
	if err != nil {
		return nil, err
	}
	var previous uint32
	address := uintptr(unsafe.Pointer(&region[size])) // outside Go's heap, so it cannot move
	if err := windows.VirtualProtect(address, uintptr(guard), windows.PAGE_NOACCESS, &previous); err != nil {
		unmapGuarded(region)
		return nil, err
	}
	return region, nil
}

func unmapGuarded(region []byte) { prism.System.Free(region) }
