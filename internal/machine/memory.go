package machine

import (
	"io/fs"
	"math"
	"strconv"
	"strings"
)

// unknownMemory stands for the free memory of a system that does not say.
const unknownMemory = math.MaxInt64

// cgroupMemoryFiles has the names in each version of cgroups.
var cgroupMemoryFiles = []struct{ limit, usage, statPrefix string }{
	{"/memory.max", "/memory.current", ""},
	{"/memory.limit_in_bytes", "/memory.usage_in_bytes", "total_"},
}

// freeLinuxMemory returns the least of the machine's available memory and the room in each enclosing cgroup.
func freeLinuxMemory(root fs.FS) int64 {
	free := int64(unknownMemory)
	if kibibytes, ok := readNumber(root, "proc/meminfo", "MemAvailable:"); ok {
		free = kibibytes << 10
	}
	for _, dir := range cgroupDirs(root, "memory") {
		for _, names := range cgroupMemoryFiles {
			limit, limited := readNumber(root, dir+names.limit, "")
			if !limited {
				continue
			}
			// Usage counts the page cache, which the kernel gives up on demand.
			usage, _ := readNumber(root, dir+names.usage, "")
			active, _ := readNumber(root, dir+"/memory.stat", names.statPrefix+"active_file ")
			inactive, _ := readNumber(root, dir+"/memory.stat", names.statPrefix+"inactive_file ")
			free = min(free, limit-max(usage-active-inactive, 0))
		}
	}
	return max(free, 0)
}

// readNumber reads the integer after label on the first line that starts with it.
func readNumber(root fs.FS, name, label string) (int64, bool) {
	for line := range strings.Lines(readText(root, name)) {
		if rest, ok := strings.CutPrefix(line, label); ok {
			digits, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
			n, err := strconv.ParseInt(digits, 10, 64)
			return n, err == nil
		}
	}
	return 0, false
}
