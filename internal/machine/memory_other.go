//go:build !darwin && !windows

package machine

import "os"

// FreeMemory returns the memory available without swapping, within any cgroup limit.
func FreeMemory() int64 { return freeLinuxMemory(os.DirFS("/")) }
