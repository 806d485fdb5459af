//go:build !linux && !darwin && !windows

package machine

import "runtime"

func usableCores() int { return runtime.NumCPU() }

func interleave([]byte) {}
