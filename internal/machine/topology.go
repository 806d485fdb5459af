// Package machine reports how much of this machine the process may use, and maps its memory.
//
// What can be decided from a system's answers alone is in files for every system, so that it is tested
// wherever the tests run. The files for one system only ask the questions.
package machine

import (
	"encoding/binary"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Cores returns how many threads can compute at once: the physical cores that the process may run on, capped
// by its CPU quota. Extra threads would only fight over the same vector units, or be throttled in the middle
// of a step.
var Cores = sync.OnceValue(func() int { return max(1, usableCores()) })

// Interleave asks that a block from [MapPages], not yet touched, be dealt out over the NUMA nodes that the
// process runs on. It suits memory that every thread reads: on the node of the thread that happened to fill
// it, one memory controller would serve them all. It is only advice, and only Linux takes it.
func Interleave(block []byte) {
	if len(block) > 0 {
		interleave(block)
	}
}

// cpuFolder is where Linux describes a logical CPU, from the file system's root.
func cpuFolder(cpu int) string { return fmt.Sprint("sys/devices/system/cpu/cpu", cpu) }

// physicalCores counts the cores behind a list of Linux's logical CPUs.
func physicalCores(root fs.FS, cpus []int) int {
	cores := map[string]bool{}
	for _, cpu := range cpus {
		siblings := readText(root, cpuFolder(cpu)+"/topology/thread_siblings_list")
		if siblings == "" {
			return len(cpus)
		}
		cores[siblings] = true
	}
	return len(cores)
}

// numaNodes lists the nodes of some of Linux's logical CPUs, in order. A kernel without NUMA has none.
func numaNodes(root fs.FS, cpus []int) []int {
	var nodes []int
	for _, cpu := range cpus {
		links, _ := fs.Glob(root, cpuFolder(cpu)+"/node[0-9]*")
		for _, link := range links {
			if node, err := strconv.Atoi(strings.TrimPrefix(path.Base(link), "node")); err == nil {
				nodes = append(nodes, node)
			}
		}
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// groupAffinity is Windows' GROUP_AFFINITY: some of the up to 64 logical CPUs of one processor group.
type groupAffinity struct {
	mask  uint64
	group uint16
	_     [3]uint16
}

// countCoreRecords counts the cores in an answer of GetLogicalProcessorInformationEx: those of every
// processor group, or, if within is not nil, those that have a CPU in it.
func countCoreRecords(records []byte, within *groupAffinity) int {
	// Offsets in a SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX. A core lies in exactly one group.
	const (
		sizeAt  = 4
		maskAt  = 32
		groupAt = 40
		minSize = 48
	)
	cores := 0
	for len(records) >= minSize {
		size := int(binary.LittleEndian.Uint32(records[sizeAt:]))
		mask := binary.LittleEndian.Uint64(records[maskAt:])
		group := binary.LittleEndian.Uint16(records[groupAt:])
		if within == nil || (group == within.group && mask&within.mask != 0) {
			cores++
		}
		records = records[min(max(size, minSize), len(records)):]
	}
	return cores
}
