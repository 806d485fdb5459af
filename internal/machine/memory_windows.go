package machine

import "unsafe"

var globalMemoryStatusEx = kernel32.NewProc("GlobalMemoryStatusEx")

// FreeMemory returns the physical memory available.
func FreeMemory() int64 {
	var status struct { // MEMORYSTATUSEX
		length, load     uint32
		total, available uint64
		_                [5]uint64
	}
	status.length = uint32(unsafe.Sizeof(status))
	if ok, _, _ := globalMemoryStatusEx.Call(uintptr(unsafe.Pointer(&status))); ok == 0 {
		return unknownMemory
	}
	return int64(status.available)
}
