package machine

import (
	"unsafe"

	"golang.org/x/sys/windows"
)

// MapPages returns a block of zeros that the garbage collector does not manage.
func MapPages(bytes int) ([]byte, error) {
	const allocation = windows.MEM_RESERVE | windows.MEM_COMMIT
	address, err := windows.VirtualAlloc(0, uintptr(bytes), allocation, windows.PAGE_READWRITE)
	if err != nil {
		return nil, err
	}
	return unsafe.Slice((*byte)(unsafe.Add(nil, address)), bytes), nil
}

// UnmapPages frees a block exactly as [MapPages] returned it.
func UnmapPages(block []byte) {
	_ = windows.VirtualFree(uintptr(unsafe.Pointer(&block[0])), 0, windows.MEM_RELEASE)
}
