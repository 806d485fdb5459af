package machine

import (
	"os"
	"runtime"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// allowedCPUs lists the logical CPUs that the process may run on, or none if the system does not say.
func allowedCPUs() []int {
	var allowed unix.CPUSet
	if unix.SchedGetaffinity(os.Getpid(), &allowed) != nil {
		return nil
	}
	var cpus []int
	for cpu := 0; len(cpus) < allowed.Count(); cpu++ {
		if allowed.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
}

func usableCores() int {
	root := os.DirFS("/")
	cores := runtime.NumCPU()
	if cpus := allowedCPUs(); len(cpus) > 0 {
		cores = min(cores, physicalCores(root, cpus))
	}
	return quotaCores(root, cores)
}

// Memory policies, from linux/mempolicy.h.
const (
	policyDefault    = 0
	policyInterleave = 3
)

// interleavedNodes is empty if the user has chosen a policy, as numactl does.
var interleavedNodes = sync.OnceValue(func() []int {
	var policy int32
	_, _, errno := unix.Syscall6(unix.SYS_GET_MEMPOLICY, uintptr(unsafe.Pointer(&policy)), 0, 0, 0, 0, 0)
	if errno != 0 || policy != policyDefault {
		return nil
	}
	return numaNodes(os.DirFS("/"), allowedCPUs())
})

func interleave(block []byte) {
	if nodes := interleavedNodes(); len(nodes) > 1 {
		_ = interleaveOver(block, nodes) // containers may forbid it
	}
}

func interleaveOver(block []byte, nodes []int) error {
	var mask unix.CPUSet // a node mask has the same form
	for _, node := range nodes {
		mask.Set(node)
	}
	maskBits := 8*unsafe.Sizeof(mask) + 1 // the kernel reads one bit fewer than it is told
	_, _, errno := unix.Syscall6(unix.SYS_MBIND, uintptr(unsafe.Pointer(&block[0])), uintptr(len(block)),
		policyInterleave, uintptr(unsafe.Pointer(&mask)), maskBits, 0)
	if errno != 0 {
		return errno
	}
	return nil
}
