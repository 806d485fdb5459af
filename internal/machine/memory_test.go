package machine

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestFreeMemory(t *testing.T) {
	const meminfo = "MemTotal: 16000 kB\nMemAvailable:    8000 kB\n"
	for name, c := range map[string]struct {
		files map[string]string
		want  int64
	}{
		"nothing to read": {nil, unknownMemory},
		"no limit": {map[string]string{
			"proc/meminfo": meminfo, "proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "max\n",
		}, 8000 << 10},
		"a parent's limit, less what is not page cache": {map[string]string{
			"proc/meminfo": meminfo, "proc/self/cgroup": "0::/a/b\n",
			"sys/fs/cgroup/a/b/memory.max":   "9000\n",
			"sys/fs/cgroup/a/memory.max":     "5000\n",
			"sys/fs/cgroup/a/memory.current": "4000\n",
			"sys/fs/cgroup/a/memory.stat":    "anon 1000\ninactive_file 2000\nactive_file 1000\n",
		}, 4000},
		"version 1 in a container, which sees its group as the root": {map[string]string{
			"proc/meminfo": meminfo, "proc/self/cgroup": "5:cpu:/x\n4:memory:/docker/1\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes": "3000\n",
			"sys/fs/cgroup/memory/memory.usage_in_bytes": "1000\n",
		}, 2000},
	} {
		assert.Equal(t, c.want, freeLinuxMemory(fileSystem(c.files)), name)
	}
	assert.Positive(t, FreeMemory())
}
