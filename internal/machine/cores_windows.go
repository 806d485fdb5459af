package machine

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/windows"
)

// processorInformation is SYSTEM_LOGICAL_PROCESSOR_INFORMATION.
type processorInformation struct {
	mask         uintptr
	relationship uint32
	_            [2]uint64
}

const relationProcessorCore = 0

func usableCores() int {
	entries := make([]processorInformation, 1024)
	entryBytes := uint32(unsafe.Sizeof(entries[0]))
	bytes := uint32(len(entries)) * entryBytes
	query := windows.NewLazySystemDLL("kernel32.dll").NewProc("GetLogicalProcessorInformation")
	if ok, _, _ := query.Call(uintptr(unsafe.Pointer(&entries[0])), uintptr(unsafe.Pointer(&bytes))); ok == 0 {
		return runtime.NumCPU()
	}
	cores := 0
	for _, entry := range entries[:bytes/entryBytes] {
		if entry.relationship == relationProcessorCore {
			cores++
		}
	}
	return cores
}
