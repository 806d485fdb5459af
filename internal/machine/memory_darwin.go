package machine

import "golang.org/x/sys/unix"

// FreeMemory returns three quarters of the machine's memory: macOS keeps little free, and compresses other
// programs to make room.
func FreeMemory() int64 {
	total, err := unix.SysctlUint64("hw.memsize")
	if err != nil {
		return unknownMemory
	}
	return int64(total / 4 * 3)
}
