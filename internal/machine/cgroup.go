package machine

import (
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
)

// cgroupDirs lists the folders whose limits on a controller bind this process: its own group and every
// ancestor, under both versions of cgroups. root is the file system's root.
func cgroupDirs(root fs.FS, controller string) []string {
	var dirs []string
	for line := range strings.Lines(readText(root, "proc/self/cgroup")) {
		// A line is id:controllers:group, and in version 2 it names no controllers.
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) != 3 {
			continue
		}
		mount := "sys/fs/cgroup"
		if fields[1] != "" {
			if !slices.Contains(strings.Split(fields[1], ","), controller) {
				continue
			}
			mount = path.Join(mount, controller)
		}
		for group := path.Join("/", fields[2]); ; group = path.Dir(group) {
			dirs = append(dirs, path.Join(mount, group))
			if group == "/" {
				break
			}
		}
	}
	return dirs
}

// readText returns a small file without its surrounding space, or "" if it cannot be read.
func readText(root fs.FS, name string) string {
	data, _ := fs.ReadFile(root, name)
	return strings.TrimSpace(string(data))
}

// quotaCores returns the tightest CPU quota in whole cores, at least 1, or limit if that is lower.
func quotaCores(root fs.FS, limit int) int {
	for _, dir := range cgroupDirs(root, "cpu") {
		quotaText, periodText, found := strings.Cut(readText(root, dir+"/cpu.max"), " ")
		if !found { // version 1
			quotaText = readText(root, dir+"/cpu.cfs_quota_us")
			periodText = readText(root, dir+"/cpu.cfs_period_us")
		}
		// "max" and -1 mean no quota.
		quota, _ := strconv.Atoi(quotaText)
		period, _ := strconv.Atoi(periodText)
		if quota > 0 && period > 0 {
			limit = min(limit, max(1, quota/period))
		}
	}
	return limit
}
