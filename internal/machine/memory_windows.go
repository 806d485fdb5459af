package machine

import (
	"sync"
	"unsafe"
)

var globalMemoryStatusEx = kernel32.NewProc("GlobalMemoryStatusEx")

// statusCalls makes callers take turns. Wine has reported no memory at all to one of several at once.
var statusCalls sync.Mutex

// FreeMemory returns the physical memory available.
func FreeMemory() int64 {
	var status struct { // MEMORYSTATUSEX
		length, load     uint32
		total, available uint64
		_                [5]uint64
	}
	status.length = uint32(unsafe.Sizeof(status))
	statusCalls.Lock()
	defer statusCalls.Unlock()
	if ok, _, _ := globalMemoryStatusEx.Call(uintptr(unsafe.Pointer(&status))); ok == 0 {
		return unknownMemory
	}
	return int64(status.available)
}
