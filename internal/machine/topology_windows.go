package machine

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/windows"
)

var (
	kernel32                         = windows.NewLazySystemDLL("kernel32.dll")
	getLogicalProcessorInformationEx = kernel32.NewProc("GetLogicalProcessorInformationEx")
	getProcessAffinityMask           = kernel32.NewProc("GetProcessAffinityMask")
	getThreadGroupAffinity           = kernel32.NewProc("GetThreadGroupAffinity")
)

// usableCores is not capped by runtime.NumCPU, which counts one processor group.
func usableCores() int {
	const relationProcessorCore = 0
	var size uint32
	_, _, _ = getLogicalProcessorInformationEx.Call(relationProcessorCore, 0, uintptr(unsafe.Pointer(&size)))
	if size == 0 {
		return runtime.NumCPU()
	}
	records := make([]byte, size)
	ok, _, _ := getLogicalProcessorInformationEx.Call(relationProcessorCore,
		uintptr(unsafe.Pointer(&records[0])), uintptr(unsafe.Pointer(&size)))
	if ok == 0 {
		return runtime.NumCPU()
	}
	return countCoreRecords(records[:size], restriction())
}

// restriction returns the CPUs that the process was confined to, as by start /affinity, or nil.
func restriction() *groupAffinity {
	var process, system uint64
	ok, _, _ := getProcessAffinityMask.Call(uintptr(windows.CurrentProcess()),
		uintptr(unsafe.Pointer(&process)), uintptr(unsafe.Pointer(&system)))
	if ok == 0 || process == system { // both are 0 in a process that spans groups
		return nil
	}
	// The mask does not say which group it is of, but all threads of a confined process are in that one.
	var affinity groupAffinity
	_, _, _ = getThreadGroupAffinity.Call(uintptr(windows.CurrentThread()),
		uintptr(unsafe.Pointer(&affinity)))
	affinity.mask = process
	return &affinity
}

func interleave([]byte) {}
