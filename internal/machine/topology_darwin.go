package machine

import (
	"runtime"

	"golang.org/x/sys/unix"
)

func usableCores() int {
	cores, err := unix.SysctlUint32("hw.physicalcpu")
	if err != nil {
		return runtime.NumCPU()
	}
	return int(cores)
}

func interleave([]byte) {}
