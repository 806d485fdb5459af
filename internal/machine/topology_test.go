package machine

import (
	"encoding/binary"
	"fmt"
	"runtime"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
)

func fileSystem(files map[string]string) fstest.MapFS {
	root := fstest.MapFS{}
	for name, text := range files {
		root[name] = &fstest.MapFile{Data: []byte(text + "\n")}
	}
	return root
}

func TestQuotaRoundsDownOnA64CoreHost(t *testing.T) {
	const self, v2, v1 = "proc/self/cgroup", "sys/fs/cgroup/", "sys/fs/cgroup/cpu/"
	for name, test := range map[string]struct {
		files map[string]string
		want  int
	}{
		"no cgroups": {nil, 64},
		"no quota":   {map[string]string{self: "0::/", v2 + "cpu.max": "max 100000"}, 64},
		"four CPUs":  {map[string]string{self: "0::/", v2 + "cpu.max": "400000 100000"}, 4},
		"fraction":   {map[string]string{self: "0::/", v2 + "cpu.max": "250000 100000"}, 2},
		"under one":  {map[string]string{self: "0::/", v2 + "cpu.max": "50000 100000"}, 1},
		"tighter parent": {map[string]string{
			self: "0::/a/b", v2 + "a/cpu.max": "300000 100000", v2 + "a/b/cpu.max": "800000 100000",
		}, 3},
		"version 1": {map[string]string{
			self:                    "5:memory:/x\n4:cpu,cpuacct:/docker/x",
			v1 + "cpu.cfs_quota_us": "400000", v1 + "cpu.cfs_period_us": "100000",
		}, 4},
		"version 1, no quota": {map[string]string{
			self: "4:cpu:/", v1 + "cpu.cfs_quota_us": "-1", v1 + "cpu.cfs_period_us": "100000",
		}, 64},
	} {
		assert.Equal(t, test.want, quotaCores(fileSystem(test.files), 64), name)
	}
}

func TestHyperthreadsCountOnce(t *testing.T) {
	files := map[string]string{}
	for cpu := range 8 {
		name := fmt.Sprintf("sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu)
		files[name] = fmt.Sprintf("%d,%d", cpu%4, cpu%4+4)
	}
	assert.Equal(t, 4, physicalCores(fileSystem(files), []int{0, 1, 2, 3, 4, 5, 6, 7}))
	assert.Equal(t, 2, physicalCores(fileSystem(files), []int{0, 1, 4}))
	assert.Equal(t, 3, physicalCores(fileSystem(nil), []int{0, 1, 4}), "without topology every CPU counts")
}

func TestOnlyTheNodesOfAllowedCPUsCount(t *testing.T) {
	files := map[string]string{}
	for cpu, node := range []int{0, 0, 12, 12, 1} {
		files[fmt.Sprintf("sys/devices/system/cpu/cpu%d/node%d", cpu, node)] = ""
	}
	assert.Equal(t, []int{0, 1, 12}, numaNodes(fileSystem(files), []int{0, 1, 2, 3, 4}))
	assert.Equal(t, []int{12}, numaNodes(fileSystem(files), []int{2, 3}))
	assert.Empty(t, numaNodes(fileSystem(nil), []int{0, 1}))
}

func TestCoresOfEveryProcessorGroupCount(t *testing.T) {
	type coreRecord struct {
		_          uint32 // relationship
		size       uint32
		_          [22]uint8 // flags, efficiency class and reserved bytes
		groupCount uint16
		affinity   groupAffinity
	}
	var records []byte
	for core := range 96 { // with two logical CPUs each, in three groups
		record := coreRecord{
			size:       uint32(binary.Size(coreRecord{})),
			groupCount: 1,
			affinity:   groupAffinity{mask: 0b11 << (core % 32 * 2), group: uint16(core / 32)},
		}
		records, _ = binary.Append(records, binary.LittleEndian, record)
	}
	assert.Equal(t, 96, countCoreRecords(records, nil))
	assert.Equal(t, 2, countCoreRecords(records, &groupAffinity{mask: 0b0111, group: 1}))
}

func TestCoresFitTheMachine(t *testing.T) {
	assert.Positive(t, Cores())
	if runtime.GOOS != "windows" { // where NumCPU counts one processor group
		assert.LessOrEqual(t, Cores(), runtime.NumCPU())
	}
}
