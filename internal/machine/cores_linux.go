package machine

import (
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

func usableCores() int {
	root := os.DirFS("/")
	var allowed unix.CPUSet
	if unix.SchedGetaffinity(0, &allowed) != nil {
		return quotaCores(root, runtime.NumCPU())
	}
	var cpus []int
	for cpu := 0; len(cpus) < allowed.Count(); cpu++ {
		if allowed.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return quotaCores(root, physicalCores(root, cpus))
}
